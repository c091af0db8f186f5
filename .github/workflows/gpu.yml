# Runs on your own machine, so no pull request may start it. docs/regressions.md says how to set the runner up.
name: GPU

on:
  push:
    branches: [main]
  workflow_dispatch:
    inputs:
      save:
        description: Replace the baselines with this run's timings
        type: boolean
        default: false

permissions:
  contents: read

# Two runs on one GPU would slow each other.
concurrency: gpu

jobs:
  test:
    # Without a runner the job would wait for a day, and then fail.
    if: vars.GPU_RUNNER == 'true'
    runs-on: [self-hosted, linux, gpu]
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: actions/setup-go@v6
        with:
          go-version-file: go.mod
          cache: false # the runner keeps its own
      - run: make peers
      - run: make test-gpu
      - name: Regression gate
        shell: bash
        env:
          SAVE: ${{ inputs.save }}
          WORKLOADS: ${{ vars.GPU_WORKLOADS }}
        run: .ci/gate | tee -a "$GITHUB_STEP_SUMMARY"
