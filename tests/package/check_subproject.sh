#!/usr/bin/env bash
# usage: check_subproject.sh [CMAKE_OPTION…]
#
# Configures a host that calls add_subdirectory(spool), and reads what its build would do.
set -euo pipefail

host=$(realpath "$(dirname "${BASH_SOURCE[0]}")/subproject")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

fail() {
  echo "as a subproject, spool $1" >&2
  exit 1
}

unset CXXFLAGS CMAKE_BUILD_TYPE
cmake -S "$host" -B . -G Ninja --log-level=WARNING "$@"
ninja -t commands all >commands.txt

[[ $(grep -v -- ' -c ' commands.txt | grep -Eo -- '(-o|qc) [^ ]+' | xargs) == "qc spool/libspool.a -o host" ]] ||
  fail "builds more than its library"
if grep -- ' -o spool/.* -c ' commands.txt | grep -v -- ' -O[23s]'; then fail "is not optimised"; fi
if grep -- ' -c .*/host.cpp$' commands.txt | sed 's/ -DFMT_HEADER_ONLY=1//' | grep -E -- ' -[DOWfm]'; then
  fail "adds flags to the host's sources"
fi
ctest -N | grep -x 'Total Tests: 0' || fail "adds tests"
cmake --install . --prefix installed
[[ ! -e installed ]] || fail "installs files"
