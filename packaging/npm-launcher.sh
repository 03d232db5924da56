#!/bin/sh
# The npm package's command. It becomes greenlit: with Node left in between, Ctrl-C or a kill would end Node, and leave a run going.
# shellcheck disable=SC2016
program=$(node -e '
const paths = [require("fs").realpathSync(process.argv[1])];
const name = `greenlit-${process.platform}-${process.arch}`;
try {
  console.log(require.resolve(`${name}/greenlit`, { paths }));
} catch {
  console.error(`${name} is not installed. Install greenlit with its optional dependencies, on macOS or on Linux with glibc.`);
  process.exit(2);
}' "$0") || exit
exec "$program" "$@"
