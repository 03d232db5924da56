# Publishing a draft release sends its wheels to PyPI, which must trust this workflow, and its packages to npm.
name: publish

on:
  release:
    types: [published]

permissions:
  contents: read

env:
  GH_REPO: ${{ github.repository }}
  TAG: ${{ github.event.release.tag_name }}

jobs:
  pypi:
    runs-on: ubuntu-24.04
    permissions:
      contents: read
      id-token: write
    steps:
      - run: gh release download "$TAG" --pattern '*.whl' --dir dist
        env:
          GH_TOKEN: ${{ github.token }}
      - uses: pypa/gh-action-pypi-publish@release/v1

  npm:
    runs-on: ubuntu-24.04
    steps:
      - run: gh release download "$TAG" --pattern '*.tgz'
        env:
          GH_TOKEN: ${{ github.token }}
      # The package that picks among the others goes last, so that nobody installs it without its binary.
      - run: |
          registry=$(npm config get registry)
          npm config set "${registry#https:}:_authToken" "$NPM_TOKEN"
          for package in ./greenlit-{darwin,linux}-*.tgz "./greenlit-${TAG#v}.tgz"; do
            npm publish "$package"
          done
        env:
          NPM_TOKEN: ${{ secrets.NPM_TOKEN }}
