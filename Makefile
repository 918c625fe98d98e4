# PHP=/path/to/php picks another PHP. See scripts/php for the settings that tests and examples take.
PHP ?= php
export PHP

VERSION := $(shell sed -n 's/^version = "\(.*\)"/\1/p' Cargo.toml)
# PHPUnit 9.6 itself raises deprecations on PHP 8.4 and later. The scripts that tests start report them all.
RUN_PHPUNIT = scripts/php -d 'error_reporting=E_ALL & ~E_DEPRECATED' "$$(command -v phpunit)"
PHPUNIT = $(RUN_PHPUNIT) $(ARGS)
VALGRIND = USE_ZEND_ALLOC=0 ZEND_DONT_UNLOAD_MODULES=1 SEEDS=$(or $(SEEDS),25) SWOOLE_EXTENSION= \
	VALGRIND_OPTS='--leak-check=full --show-leak-kinds=definite --errors-for-leak-kinds=definite' \
	RUNNER='valgrind --quiet --error-exitcode=99 --max-stackframe=65536 --suppressions=$(CURDIR)/tests/valgrind.supp'
FIND_LIBRARY = bash -c '. scripts/php.sh && echo "$$library"'
GENERAL = $(or $(CARGO_TARGET_DIR),$(CURDIR)/target)/no-warm-path
CHECKS = $(foreach crate,windwalker_pool windwalker_pool_core,$(foreach check,overflow-checks debug-assertions,\
	--config profile.release.package.$(crate).$(check)=true))
LAST_RELEASE = fdb3724
RELEASED = $(or $(CARGO_TARGET_DIR),$(CURDIR)/target)/released

.PHONY: build showcase test test-php test-long test-paths test-upgrade test-arm test-integration test-memory test-packaging bench
.PHONY: bench-outage bench-host bench-sessions bench-reuse lint lint-project install uninstall dist package clean

build:
	@scripts/prerequisites build
	scripts/cargo build --release --locked

showcase:
	@scripts/prerequisites build examples
	@$(MAKE) --no-print-directory build
	scripts/php examples/showcase.php

test:
	@scripts/prerequisites build examples tests
	@$(MAKE) --no-print-directory build
	scripts/cargo test --lib --release --locked --quiet $(CHECKS)
	$(PHPUNIT)

test-php: build
	@scripts/prerequisites examples tests
	$(PHPUNIT)

# What CI leaves out as repetition: every mode of opcache, a thousand faults of workers, aarch64, and all tests under valgrind.
test-long: test test-upgrade test-arm
	OPCACHE=on $(MAKE) test-php
	OPCACHE=jit $(MAKE) test-php
	ROUNDS=50 $(MAKE) test-integration
	$(MAKE) test-memory

# The suite without the warm path and with overflow checks and debug assertions, and seeded programs compared with it and without.
test-paths: build
	@scripts/prerequisites examples tests
	CARGO_TARGET_DIR=$(GENERAL) scripts/cargo build --lib --release --locked --features no-warm-path $(CHECKS)
	OTHER_PATH_LIBRARY=$$($(FIND_LIBRARY)) LIBRARY=$$(CARGO_TARGET_DIR=$(GENERAL) $(FIND_LIBRARY)) $(PHPUNIT)

# Workers of the last release beside those of this one. It needs the git history.
test-upgrade: build
	@scripts/prerequisites examples tests servers
	mkdir -p $(RELEASED)
	git archive $(LAST_RELEASE) | tar -x -C $(RELEASED)
	cd $(RELEASED) && CARGO_TARGET_DIR=$(RELEASED)/target scripts/cargo build --release --locked
	RELEASED_LIBRARY=$$(CARGO_TARGET_DIR=$(RELEASED)/target $(FIND_LIBRARY)) $(PHPUNIT) \
		--testsuite unit,integration --filter EarlierReleaseTest

test-arm:
	@scripts/prerequisites build examples tests
	SEEDS=$(or $(SEEDS),20) scripts/test-arm $(ARGS)

test-integration: build
	@scripts/prerequisites tests servers
	$(PHPUNIT) --testsuite integration

# valgrind cannot follow Swoole's coroutines, and is too slow for every seed.
test-memory: build
	@scripts/prerequisites examples tests memory
	$(RUN_PHPUNIT) --testsuite growth
	$(VALGRIND) $(PHPUNIT)

test-packaging: build
	@scripts/prerequisites examples tests deb packaging
	$(PHPUNIT) --testsuite packaging

bench: build
	@scripts/prerequisites examples bench
	scripts/php benches/run.php $(ARGS)

bench-outage bench-host bench-sessions bench-reuse: bench-%: build
	@scripts/prerequisites bench servers
	scripts/php benches/$*.php $(ARGS)

lint:
	@scripts/prerequisites build lint
	cargo fmt --all --check
	scripts/cargo clippy --all-targets --release --locked -- -D warnings
	phpcs

# These three tools are on conda-forge.
lint-project:
	cargo deny --locked check licenses
	actionlint .github/workflows/*.yml
	shellcheck --severity=warning --external-sources --source-path=scripts .ci/run scripts/*

install: build
	scripts/install install

uninstall:
	scripts/install uninstall

# Of the last commit.
dist:
	mkdir -p dist
	git archive --prefix=windwalker_pool-$(VERSION)/ --output=dist/windwalker_pool-$(VERSION).tar.gz HEAD

# The .deb, and PIE's two archives. That of the source is of the last commit.
package: PIE_SOURCE = php_windwalker_pool-$(VERSION)-src
package: build
	@scripts/prerequisites deb
	scripts/package-deb dist
	scripts/package-pie dist
ifeq ($(wildcard .git),)
	@echo "PIE's source archive is left out: this is not a git checkout."
else
	mkdir -p dist
	git archive --prefix=$(PIE_SOURCE)/ --output=dist/$(PIE_SOURCE).tgz HEAD
endif

clean:
	rm -rf target dist
