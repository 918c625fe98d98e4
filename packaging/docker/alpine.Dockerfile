# From the project's root: docker build -f packaging/docker/alpine.Dockerfile -t php-windwalker-pool .
# docs/installing.md says which of these steps have been tried.
ARG PHP_SERIES=8.4

FROM rust:1.95-alpine AS rust

FROM php:${PHP_SERIES}-alpine AS build
# clang-dev has the shared libclang, which bindgen loads as it runs.
RUN apk add --no-cache bash build-base clang clang-dev
ENV RUSTUP_HOME=/usr/local/rustup CARGO_HOME=/usr/local/cargo PATH=/usr/local/cargo/bin:$PATH
COPY --from=rust /usr/local/rustup /usr/local/rustup
COPY --from=rust /usr/local/cargo /usr/local/cargo
WORKDIR /source
COPY . .
RUN make install DESTDIR=/staged

FROM php:${PHP_SERIES}-alpine
# Rust unwinds through libgcc_s when musl is linked dynamically.
RUN apk add --no-cache libgcc
COPY --from=build /staged/ /
RUN php --ri windwalker_pool
