# shellcheck shell=bash
# PHPUnit, which brings PHP, and Composer.
system_package phpunit phpunit
system_package composer composer
