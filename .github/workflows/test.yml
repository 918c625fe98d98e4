# This workflow has been linted, but has not run yet.
name: Test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    name: PHP ${{ matrix.php }}, ${{ matrix.threads }}
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        php: ['8.2', '8.3', '8.4', '8.5']
        threads: [nts]
        include:
          - php: '8.4'
            threads: ts
    env:
      SEEDS: 200
    steps:
      - uses: actions/checkout@v4
      - uses: shivammathur/setup-php@v2
        with:
          php-version: ${{ matrix.php }}
          extensions: pcntl, posix, pdo_sqlite, pdo_pgsql, pgsql, pdo_mysql, mysqli, redis, swoole
          tools: composer, phpunit:9.6
          coverage: none
        env:
          phpts: ${{ matrix.threads }}
          fail-fast: true
      - uses: dtolnay/rust-toolchain@1.95
      - uses: Swatinem/rust-cache@v2
        with:
          key: ${{ matrix.php }}-${{ matrix.threads }}
      - name: Install Revolt
        run: |
          mkdir "$RUNNER_TEMP/revolt"
          composer --working-dir="$RUNNER_TEMP/revolt" require revolt/event-loop
          echo "REVOLT_DIR=$RUNNER_TEMP/revolt/vendor/revolt/event-loop" >> "$GITHUB_ENV"
      - run: make test
      - run: make test-integration
