name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  ci:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    container:
      image: debian:12
      # An init reaps the processes that tests kill, and PoCL and MPI need the shared memory.
      options: --init --shm-size 1g
    steps:
      - name: Install what the next steps need
        run: apt-get update -qq && apt-get install -y -qq --no-install-recommends ca-certificates git make
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
        with:
          micromamba-binary-path: /usr/local/bin/micromamba
          init-shell: none
      - name: Test and lint
        run: |
          git config --global --add safe.directory "$GITHUB_WORKSPACE"
          .ci/run
