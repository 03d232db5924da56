# shellcheck shell=bash
# The .NET SDK, which brings VSTest.
once .tools/dotnet conda_package dotnet-sdk=10.0.401
