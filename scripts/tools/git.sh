# shellcheck shell=bash
# The git of Ubuntu 22.04, which is too old.
once .tools/old-git conda_package git=2.34.1
