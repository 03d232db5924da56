# A tag such as v0.1.0 becomes a draft release, and `publish.yml` goes on from there. Windows means WSL2, which takes the Linux build.
name: release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  build:
    strategy:
      fail-fast: false
      matrix:
        include:
          - { os: ubuntu-24.04, target: x86_64-unknown-linux-gnu }
          - { os: ubuntu-24.04-arm, target: aarch64-unknown-linux-gnu }
          - { os: macos-15, target: aarch64-apple-darwin }
          - { os: macos-15-intel, target: x86_64-apple-darwin }
    runs-on: ${{ matrix.os }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: scripts/prepare-runner
      - run: scripts/build-release
      - run: scripts/archive target/released/greenlit "$TARGET" dist && cp target/wheels/*.whl dist
        env:
          TARGET: ${{ matrix.target }}
      - uses: actions/upload-artifact@v6
        with:
          name: ${{ matrix.target }}
          path: dist
      - name: Make a release of this archive alone
        id: alone
        working-directory: dist
        run: |
          shasum -a 256 greenlit-*.tar.gz >SHA256SUMS
          echo "checksum=$(shasum -a 256 SHA256SUMS | cut -d ' ' -f 1)" >>"$GITHUB_OUTPUT"
      # This also shows that the tag is the version.
      - uses: ./
        with:
          version: ${{ github.ref_name }}
          checksum: ${{ steps.alone.outputs.checksum }}
          files: file://${{ github.workspace }}/dist
      - run: greenlit demo
      - name: The gate's tests
        run: |
          cargo test --locked --package greenlit-ecosystem --package greenlit-gate --package greenlit-git --package greenlit-sandbox
          cargo test --locked --package greenlit --test cli -- kinds:: review:: receipts:: results:: commit_gate::

  install:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: scripts/prepare-runner
      - run: scripts/check-install

  draft:
    needs: [build, install]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/download-artifact@v7
        with:
          path: dist
          merge-multiple: true
      - run: scripts/prepare-runner
      - run: cargo install --locked --debug --root .tools/cargo-npm cargo-npm@0.1.4
      - run: scripts/npm-packages dist
      - run: scripts/release-files dist "${GITHUB_REF_NAME#v}" "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" >notes.md
      - run: gh release create "$GITHUB_REF_NAME" --draft --verify-tag --generate-notes --notes "$(cat notes.md)" dist/*
        env:
          GH_TOKEN: ${{ github.token }}
