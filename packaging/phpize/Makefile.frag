
# Only `all` runs cargo. `install`, which may run under sudo, copies what is in modules/.
all: windwalker-pool-library

.PHONY: windwalker-pool-library
windwalker-pool-library:
	mkdir -p modules
	PHP="$(WINDWALKER_POOL_PHP)" PHP_CONFIG="$(WINDWALKER_POOL_PHP_CONFIG)" \
		bash "$(WINDWALKER_POOL_ROOT)/scripts/build-module" modules/windwalker_pool.so
