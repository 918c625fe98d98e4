# From the project's root: docker build -f packaging/docker/debian.Dockerfile -t php-windwalker-pool .
# docs/installing.md says which of these steps have been tried.
ARG PHP_SERIES=8.4

FROM rust:1.95-slim AS rust

FROM php:${PHP_SERIES}-fpm AS build
RUN apt-get update && apt-get install -y --no-install-recommends libclang-dev libpq-dev
RUN docker-php-ext-install pdo_pgsql pdo_mysql mysqli
ENV RUSTUP_HOME=/usr/local/rustup CARGO_HOME=/usr/local/cargo PATH=/usr/local/cargo/bin:$PATH
COPY --from=rust /usr/local/rustup /usr/local/rustup
COPY --from=rust /usr/local/cargo /usr/local/cargo
WORKDIR /source
COPY . .
RUN make install

FROM php:${PHP_SERIES}-fpm
RUN apt-get update && apt-get install -y --no-install-recommends libpq5 && rm -rf /var/lib/apt/lists/*
COPY --from=build /usr/local/lib/php/extensions /usr/local/lib/php/extensions
COPY --from=build /usr/local/etc/php/conf.d /usr/local/etc/php/conf.d
COPY --from=build /usr/local/bin/windwalker-pool /usr/local/bin/
RUN php -d windwalker_pool.reuse=on --ri windwalker_pool | grep 'Reuse for pgsql => on'
