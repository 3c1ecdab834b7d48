name: Docs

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
  # The code of the pages and docstrings runs in the Tests workflow.
  site:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    container: debian:12 # Its Chromium and chromedriver always match.
    steps:
      - run: |
          apt-get update -qq
          apt-get install -qq -y ca-certificates chromium chromium-driver make
        env:
          DEBIAN_FRONTEND: noninteractive
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - run: make test-docs
      - uses: actions/upload-artifact@v6
        with:
          name: site
          path: build/docs
          if-no-files-found: error
      - uses: actions/upload-artifact@v6
        if: ${{ !cancelled() }}
        with:
          name: screenshots
          path: build/screenshots
