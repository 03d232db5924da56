#!/bin/sh
# Succeeds if February has 29 days in this year.
is_leap() {
    [ $(($1 % 4 == 0)) = 1 ]
}
