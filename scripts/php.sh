# shellcheck shell=bash disable=SC2034
# Sourced by the other scripts: finds the chosen PHP, its headers, and the library built for it.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)

fail() {
    echo "$*" >&2
    exit 1
}

PHP=$(command -v "${PHP:-php}") || fail "PHP was not found. Install PHP 8.2 to 8.5, or name one with PHP=/path/to/php."

is_debians_php() { dpkg-query --search "$("$PHP" -n -r 'echo PHP_BINARY;')" >/dev/null 2>&1; }

# php8.4 goes with php-config8.4, in the same folder.
if [ -z "${PHP_CONFIG:-}" ]; then
    binary=$("$PHP" -n -r 'echo PHP_BINARY;')
    name=$(basename "$binary")
    PHP_CONFIG=$(dirname "$binary")/php-config${name#php}
fi
export PHP PHP_CONFIG

flavour=$("$PHP" -n -r 'echo PHP_VERSION, PHP_ZTS ? "-zts" : "", PHP_DEBUG ? "-debug" : "";')
target=${CARGO_TARGET_DIR:-$root/target}/php-$flavour
export CARGO_TARGET_DIR=$target

command=$target/release/windwalker-pool
library=$target/release/libwindwalker_pool.so
[ "$(uname)" != Darwin ] || library=${library%.so}.dylib

version=$(sed -n 's/^version = "\(.*\)"/\1/p' "$root/Cargo.toml")
