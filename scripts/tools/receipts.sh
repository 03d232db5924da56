# shellcheck shell=bash
# What others check a receipt with.
once .tools/cosign conda_package cosign=3.0.4
