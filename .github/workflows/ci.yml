name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ci-${{ github.ref }}
  cancel-in-progress: true

jobs:
  test:
    runs-on: ubuntu-latest
    # .ci/run needs Debian's browsers. Ubuntu has them only as snaps.
    container: node:22-bookworm
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
      - run: apt-get update -qq && apt-get install -y -qq python3-venv cmake
      - uses: mamba-org/setup-micromamba@v2
        with:
          micromamba-binary-path: /usr/local/bin/micromamba
          init-shell: none
      - uses: actions/cache@v4
        with:
          path: ~/.cache/ggufscope
          key: references-${{ hashFiles('.ci/*', 'tests/support/real_files.py') }}
          restore-keys: references-
      - run: .ci/run
