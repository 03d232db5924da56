# shellcheck shell=bash
# Compilers, CMake with ctest, and GoogleTest.
system_package c++ g++
system_package ctest cmake
[ -e /usr/include/gtest/gtest.h ] || system_package gtest libgtest-dev
