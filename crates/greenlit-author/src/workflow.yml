# Judges each pull request with greenlit. The job is read from the base branch, and no secret is needed.
name: greenlit

on:
  pull_request:
    types: [opened, synchronize, reopened, labeled]

permissions:
  contents: read

env:
  # The git address that greenlit is built from.
  SOURCE: @SOURCE@

jobs:
  gate:
    runs-on: ubuntu-latest
    timeout-minutes: 120
    steps:
      # greenlit is installed before the checkout, so that no file of the pull request can steer its build.
      - name: Find greenlit's newest commit
        id: source
        run: |
          : "${SOURCE:?set the repository variable GREENLIT_SOURCE to the git address of greenlit}"
          commit=$(git ls-remote --exit-code "$SOURCE" HEAD)
          echo "commit=${commit%%[[:space:]]*}" >>"$GITHUB_OUTPUT"
      - uses: actions/cache@v4
        id: cache
        with:
          path: ${{ runner.temp }}/greenlit
          key: greenlit-${{ runner.os }}-${{ runner.arch }}-${{ steps.source.outputs.commit }}
      - name: Build greenlit
        if: steps.cache.outputs.cache-hit != 'true'
        env:
          COMMIT: ${{ steps.source.outputs.commit }}
        run: |
          rustup toolchain install stable --profile minimal --no-self-update
          cargo +stable install --locked --root "$RUNNER_TEMP/greenlit" --git "$SOURCE" --rev "$COMMIT" greenlit
      - name: Install the sandbox
        run: |
          sudo apt-get update -qq
          sudo apt-get install -qq -y bubblewrap
          sudo sysctl --ignore --write kernel.apparmor_restrict_unprivileged_userns=0

      # Install here the toolchains that the job needs and the runner lacks. A step below the checkout would run the
      # pull request's code outside the sandbox.

      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
          persist-credentials: false
@CHECKOUT@      - name: Judge the pull request
        env:
          JOB: @JOB@
          # Adding this label allows the changes to protected files. That lapses with the next push.
          APPROVER: >-
            ${{ github.event.action == 'labeled' && github.event.label.name == 'greenlit-approved'
            && github.event.sender.login != github.event.pull_request.user.login && github.event.sender.login || '' }}
        run: |
          "$RUNNER_TEMP/greenlit/bin/greenlit" gate --base "refs/remotes/origin/$GITHUB_BASE_REF" ${APPROVER:+"--approve=$APPROVER"} @FLAGS@-- "$JOB" HEAD
