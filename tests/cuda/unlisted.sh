#!/usr/bin/env bash
# usage: unlisted.sh PROGRAM
# Runs a program as on a machine where the loader has not been told of the CUDA toolkit's folder.
set -euo pipefail
loader=$(ldd "$1" | awk '$1 ~ "^/.*/ld-" { print $1 }')
exec env -u LD_LIBRARY_PATH "$loader" --inhibit-cache "$1"
