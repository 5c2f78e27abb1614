name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: bash .ci/run
        env:
          # Submissions made since this commit get their results from the publishing workflow.
          NEWSCAP_BASE_REVISION: ${{ github.event_name == 'pull_request' && 'HEAD^1' || github.event.before }}
