# shellcheck shell=bash
# JavaScript's other runners, its assertion libraries and measures of coverage, both lines of yarn, and Bun.
once .tools/javascript npm_packages mocha@12.0.3 ava@8.6.0 tap@21.8.0 tape@5.12.0 chai@6.3.0 should@13.2.3 c8@12.0.0 \
    nyc@18.0.0 yarn@1.22.22
once .tools/yarn-berry npm_packages @yarnpkg/cli-dist@4.19.0
once .tools/bun conda_package bun=1.3.11
