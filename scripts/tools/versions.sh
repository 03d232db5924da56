# shellcheck shell=bash
# A version manager, whose choice the sandbox must keep.
once .tools/mise conda_package mise=2026.4.3
