dnl phpize and PIE expect a C extension. This lets them drive cargo instead.

PHP_ARG_ENABLE([windwalker_pool],
  [whether to build windwalker_pool],
  [AS_HELP_STRING([--enable-windwalker-pool], [Build the windwalker_pool connection pool])],
  [yes])

if test "$PHP_WINDWALKER_POOL" != "no"; then
  WINDWALKER_POOL_ROOT=$(cd "$abs_srcdir/../.." && pwd)
  WINDWALKER_POOL_PHP=$("$PHP_CONFIG" --php-binary)
  WINDWALKER_POOL_PHP_CONFIG=$(command -v "$PHP_CONFIG")

  AC_MSG_CHECKING([for cargo and libclang])
  if problem=$(PHP="$WINDWALKER_POOL_PHP" PHP_CONFIG="$WINDWALKER_POOL_PHP_CONFIG" \
      bash "$WINDWALKER_POOL_ROOT/scripts/prerequisites" --check build 2>&1); then
    AC_MSG_RESULT([yes])
  else
    AC_MSG_RESULT([no])
    AC_MSG_ERROR([$problem])
  fi

  PHP_SUBST([WINDWALKER_POOL_ROOT])
  PHP_SUBST([WINDWALKER_POOL_PHP])
  PHP_SUBST([WINDWALKER_POOL_PHP_CONFIG])
  PHP_ADD_MAKEFILE_FRAGMENT([$abs_srcdir/Makefile.frag], [$abs_srcdir], [.])
fi
