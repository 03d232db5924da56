name: Install greenlit
description: Puts a release of greenlit on PATH, once its files have matched a checksum that you have pinned.

inputs:
  version:
    description: The release, such as 0.1.0.
    required: true
  checksum:
    description: The SHA-256 of that release's SHA256SUMS file, which its notes give.
    required: true
  files:
    description: The address of a folder that has the release's files, where that is not this repository's release.
    required: false

runs:
  using: composite
  steps:
    - shell: bash
      env:
        VERSION: ${{ inputs.version }}
        GREENLIT_CHECKSUM: ${{ inputs.checksum }}
        GREENLIT_FILES: ${{ inputs.files }}
        REPOSITORY: ${{ github.action_repository || github.repository }}
      run: sh "$GITHUB_ACTION_PATH/packaging/action.sh"
