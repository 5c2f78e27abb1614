name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - name: Find the last commit at which the results were current
        # Submissions made since then get their results from the publishing workflow.
        env:
          BEFORE: ${{ github.event_name == 'pull_request' && 'HEAD^1' || github.event.before }}
        run: |
          # BEFORE is forty zeros on a first push, and may be gone after a force push.
          start=$(git merge-base "$BEFORE" HEAD 2>/dev/null) || start=HEAD
          # An earlier merge may still be waiting for its results, so step back past submissions.
          base=$(git rev-list -1 --first-parent "$start" -- leaderboards ':!leaderboards/*/submissions/*')
          echo "NEWSCAP_BASE_REVISION=$base" >> "$GITHUB_ENV"
      - run: bash .ci/run

  oldest:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.10"
      - run: bash .ci/run oldest

  wheels:
    runs-on: ubuntu-latest
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - run: make wheels

  quick:
    strategy:
      fail-fast: false
      matrix:
        system: [ubuntu-latest, macos-latest, windows-latest]
    runs-on: ${{ matrix.system }}
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.14"
      # Windows has no make, so these are the steps of `make quick` without the linters.
      - run: python -m pip install --only-binary ":all:" ".[test]"
      - run: python -m pytest --numprocesses auto @tests/quick.txt
        env:
          PYTHONUTF8: "1"
