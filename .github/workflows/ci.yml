# Runs .ci/run on each push. A release calls it with `full`.
name: CI

on:
  push:
    branches: ["**"]
  workflow_call:
    inputs:
      full:
        description: Also run the slow tests, and those that need other programs
        type: boolean
        default: false

permissions:
  contents: read

jobs:
  run:
    runs-on: ubuntu-24.04
    timeout-minutes: ${{ inputs.full && 240 || 60 }}
    env:
      RUSTUP_TOOLCHAIN: "1.95"
      # A fresh checkout gains little from it, and it would swell the cache.
      CARGO_INCREMENTAL: "0"
    steps:
      - uses: actions/checkout@v4
        with: {persist-credentials: false}
      - uses: mamba-org/setup-micromamba@v2
        with:
          micromamba-binary-path: ${{ runner.temp }}/bin/micromamba
          init-shell: none
      - name: Install Rust, and put micromamba on PATH
        run: |
          rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --component clippy,rustfmt
          echo "$RUNNER_TEMP/bin" >> "$GITHUB_PATH"
      # The target folder, the linters and the control plane.
      - uses: actions/cache@v4
        with:
          path: |
            ~/.cache/fleetwright
            ~/.cargo/registry
          key: ci-${{ runner.arch }}-${{ env.RUSTUP_TOOLCHAIN }}-${{ hashFiles('.ci/tools.sh') }}-${{ hashFiles('Cargo.lock', 'Cargo.toml') }}
          restore-keys: ci-${{ runner.arch }}-${{ env.RUSTUP_TOOLCHAIN }}-${{ hashFiles('.ci/tools.sh') }}-
      - name: Allow the user namespaces with which Chromium confines itself
        if: inputs.full
        run: sudo sysctl --write kernel.apparmor_restrict_unprivileged_userns=0
      - name: Ask for the long tests and the image's build too
        if: inputs.full
        run: printf '%s\n' FLEETWRIGHT_LONG=1 "IMAGE_TARGET_DIR=$RUNNER_TEMP/image" >> "$GITHUB_ENV"
      - run: .ci/run ${{ inputs.full && '--full' || '' }}
