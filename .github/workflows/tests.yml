name: Tests

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  quick:
    name: make test, Python ${{ matrix.python }}
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        python: ["3.11", "3.14"]
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
      - run: make demo test

  # Without FEEDLINE_CORPUS, the tests that read real files are skipped.
  debian:
    name: make ${{ matrix.target }}
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    container:
      image: debian:12
      # The tests kill processes, which something must reap, and PyTorch's workers share memory.
      options: --init --shm-size=2g
    strategy:
      fail-fast: false
      matrix:
        include:
          - target: lint
          - target: test-install
          - target: test-native
            packages: clang libclang-rt-dev
          - target: test-peers
            packages: bart pocl-opencl-icd
          - target: test-vision
    env:
      DEBIAN_FRONTEND: noninteractive
      PIP_NO_CACHE_DIR: "1"
    steps:
      # Git comes first: without it, the checkout is an archive, and test-install needs a commit.
      - run: |
          apt-get update -qq
          apt-get install -qq -y ca-certificates ccache git libdeflate0 make ${{ matrix.packages }}
          git config --global --add safe.directory '*'
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - run: make ${{ matrix.target }}

  workflows:
    name: actionlint
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - run: |
          conda create -q -y --override-channels -c conda-forge -p build/actionlint actionlint
          build/actionlint/bin/actionlint
