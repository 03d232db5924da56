# The tests that need only git, a shell and the sandbox. `.ci/run` has the rest, for Linux.
name: test

on:
  pull_request:
  merge_group:
  push:
    branches: [main]

permissions:
  contents: read

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-24.04, macos-15]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: scripts/prepare-runner
      - run: cargo test --locked --no-fail-fast
