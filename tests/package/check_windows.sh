#!/usr/bin/env bash
# usage: check_windows.sh PACKAGE.zip
#
# Builds an application in C++ and one in C against the package, and runs them under Wine with only its DLLs.
set -euo pipefail
package=$(realpath "$1")
# shellcheck source=tests/package/consumer.sh
source "$(dirname "${BASH_SOURCE[0]}")/consumer.sh"

mkdir unpacked
(cd unpacked && cmake -E tar xf "$package")
mv unpacked/* moved
export WINEPATH=$work/moved/bin WINEDEBUG=-all
build() {
  cmake -S "$1" -B "$2" -G Ninja --toolchain "$root/cmake/windows/x86_64-w64-mingw32.cmake" \
    -DCMAKE_FIND_ROOT_PATH="$work/moved" --log-level=WARNING
  cmake --build "$2" --target "${@:3}"
}

build source build readme jacobian
wine build/readme.exe | diff --strip-trailing-cr expected.txt -
wine build/jacobian.exe

cp -r "$root/tests/package/c_consumer" c_source
cp "$root"/examples/c_interface/decay.{c,json} c_source
build c_source c_build decay
wine c_build/decay.exe c_source/decay.json trained.json
wine moved/bin/spool.exe show trained.json
