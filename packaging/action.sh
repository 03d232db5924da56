#!/bin/sh
# The step of the GitHub Action in action.yml.
set -eu

# GitHub does not enforce an Action's required inputs.
: "${VERSION:?give the input \`version\`}" "${GREENLIT_CHECKSUM:?give the input \`checksum\`}"
VERSION=${VERSION#v}
GREENLIT_PREFIX=$(mktemp -d "$RUNNER_TEMP/greenlit.XXXXXX")
export GREENLIT_PREFIX GREENLIT_FILES="${GREENLIT_FILES:-https://github.com/$REPOSITORY/releases/download/v$VERSION}"
sh "$(dirname "$0")/install.sh" >/dev/null

found=$("$GREENLIT_PREFIX/bin/greenlit" --version)
if [ "$found" != "greenlit $VERSION" ]; then
    echo "greenlit $VERSION was asked for, and that checksum is of $found" >&2
    exit 1
fi
echo "$GREENLIT_PREFIX/bin" >>"$GITHUB_PATH"
echo "Installed $found."
