# Judges each pull request with greenlit. The job is read from the base branch, and no secret is needed.
name: greenlit
# A later run knows by this name which commit the label was added to.
run-name: >-
  ${{ github.event.action == 'labeled' && github.event.label.name == 'greenlit-approved'
  && format('greenlit-approved on #{0}', github.event.number)
  || format('greenlit: {0}', github.event.pull_request.title || github.ref_name) }}

on:
  pull_request:
    types: [opened, synchronize, reopened, labeled, unlabeled]
  merge_group:
@PUSH@

permissions:
  actions: read
  contents: read
  pull-requests: read

jobs:
  gate:
@NAME@
    runs-on: ubuntu-latest
    timeout-minutes: 120
    steps:
      # greenlit is installed before the checkout, so that no file of the pull request can steer that.
@INSTALL@
      - name: Install the sandbox
@UNLESS_PUSHED@
        run: |
          sudo apt-get update -qq
          sudo apt-get install -qq -y bubblewrap
          sudo sysctl --ignore --write kernel.apparmor_restrict_unprivileged_userns=0
      - name: Find who has approved this commit
@UNLESS_PUSHED@
        id: approval
        env:
          TOKEN: ${{ github.token }}
        run: |
@APPROVAL@

      # Install here the toolchains that the job needs and the runner lacks. A step below the checkout would run the
      # pull request's code outside the sandbox.

      - uses: actions/checkout@v5
@UNLESS_PUSHED@
        with:
          fetch-depth: 0
          persist-credentials: false
@CHECKOUT@
      - name: Judge the pull request
@UNLESS_PUSHED@
        env:
          JOB: @JOB@
          BASE: ${{ github.event.merge_group.base_sha || format('refs/remotes/origin/{0}', github.base_ref) }}
          APPROVER: ${{ steps.approval.outputs.by }}
        run: |
          greenlit gate --base "$BASE" ${APPROVER:+"--approve=$APPROVER"} @FLAGS@-- "$JOB" HEAD
