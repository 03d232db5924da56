# shellcheck shell=bash
# Bundler, rake, RSpec and Minitest, as gems that a Gemfile can find.
system_package bundle bundler
system_package rake rake
system_package rspec ruby-rspec
gem list --installed --exact minitest >/dev/null || system_package minitest ruby-minitest
