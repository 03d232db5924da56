# shellcheck shell=bash
# What makes the wheel and the npm packages.
crate() { # FOLDER CRATE
    env -u RUSTC_WORKSPACE_WRAPPER cargo install --quiet --locked --debug --root "$1" "$2"
}
once .tools/maturin python_environment maturin==1.17.3 uv==0.14.0
once .tools/cargo-npm crate cargo-npm@0.1.4
