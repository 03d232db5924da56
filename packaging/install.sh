#!/bin/sh
# Installs a release of greenlit under GREENLIT_PREFIX, by default ~/.local. On Windows, run it in WSL2.
# With GREENLIT_CHECKSUM, the release's SHA256SUMS must have that SHA-256.
set -eu

# `scripts/release-files` puts the address of the release's files here.
files=${GREENLIT_FILES:-@FILES@}
prefix=${GREENLIT_PREFIX:-$HOME/.local}

fail() {
    echo "greenlit was not installed: $1" >&2
    exit 1
}

sum_of() {
    if command -v sha256sum >/dev/null; then sum=$(sha256sum <"$1"); else sum=$(shasum -a 256 <"$1"); fi
    echo "${sum%% *}"
}

# In a function, so that a download of this script that breaks off runs none of it.
main() {
    case $(uname -s)-$(uname -m) in
    Linux-x86_64) target=x86_64-unknown-linux-gnu ;;
    Linux-aarch64 | Linux-arm64) target=aarch64-unknown-linux-gnu ;;
    Darwin-x86_64) target=x86_64-apple-darwin ;;
    Darwin-arm64) target=aarch64-apple-darwin ;;
    *) fail "there is no build for $(uname -s) on $(uname -m); use cargo install, or on Windows, WSL2" ;;
    esac
    archive=greenlit-$target.tar.gz
    work=$(mktemp -d)
    trap 'rm -rf "$work"' EXIT
    for file in "$archive" SHA256SUMS; do
        curl --fail --silent --show-error --location --retry 3 --proto '=https,file' --output "$work/$file" "$files/$file" ||
            fail "$file could not be downloaded"
    done
    [ -z "${GREENLIT_CHECKSUM-}" ] || [ "$(sum_of "$work/SHA256SUMS")" = "$GREENLIT_CHECKSUM" ] ||
        fail "the release's SHA256SUMS does not have the checksum that was pinned"
    grep -qxF "$(sum_of "$work/$archive")  $archive" "$work/SHA256SUMS" || fail "$archive does not have the checksum that the release gives"
    mkdir "$work/files"
    tar -xzf "$work/$archive" -C "$work/files"
    version=$("$work/files/bin/greenlit" --version) || fail "it does not run on this system; use cargo install"
    mkdir -p "$prefix/bin"
    cp -R "$work/files/share" "$prefix"
    # Renamed into place, because a program that is running cannot be written to.
    cp "$work/files/bin/greenlit" "$prefix/bin/.greenlit.new"
    mv "$prefix/bin/.greenlit.new" "$prefix/bin/greenlit"
    echo "Installed $version as $prefix/bin/greenlit."
    case :$PATH: in *:"$prefix/bin":*) ;; *) echo "Add $prefix/bin to your PATH." ;; esac
    echo "Next: greenlit doctor"
}

main
