#!/usr/bin/env bash
# usage: check_installed.sh BUILD_FOLDER|PACKAGE.tar.gz|PACKAGE.deb FASHION_MNIST_FOLDER
#
# Installs or unpacks spool, moves it, and then uses it as an application would: by find_package and by pkg-config.
set -euo pipefail

from=$(realpath "$1")
data=$(realpath "$2")
# shellcheck source=tests/package/consumer.sh
source "$(dirname "${BASH_SOURCE[0]}")/consumer.sh"

mkdir unpacked
case $from in
  *.tar.gz) tar -xzf "$from" -C unpacked ;;
  *.deb) dpkg-deb --extract "$from" unpacked ;;
  *) cmake --install "$from" --prefix unpacked/spool >/dev/null ;;
esac
prefix=$work/moved
mv unpacked/* "$prefix"
if grep -rIlF -e "$root/" -e "$work" "$prefix"; then
  echo "these files name the checkout or the first prefix" >&2
  exit 1
fi

cmake -S source -B build -G Ninja -DCMAKE_PREFIX_PATH="$prefix" --log-level=WARNING
grep -qF "spool_DIR:PATH=$prefix/" build/CMakeCache.txt
cmake --build build
build/readme | diff expected.txt -
build/jacobian
build/cluster
build/fashion_mnist "$data" model.json | tee training.txt
grep -Eq '^test accuracy: (8[7-9]|9[0-9])\.' training.txt
[[ ! -e $prefix/bin/spool ]] || "$prefix/bin/spool" show model.json >/dev/null

PKG_CONFIG_PATH=$(dirname "$(find "$prefix" -name spool.pc)")
export PKG_CONFIG_PATH
read -ra flags < <(pkg-config --cflags --libs spool)
read -ra own_flags <<<"${CXXFLAGS:-}"
"${CXX:-c++}" "${own_flags[@]}" -std=c++20 -Wall -Wextra -Werror source/readme.cpp "${flags[@]}" -o readme
LD_LIBRARY_PATH=$(pkg-config --variable=libdir spool) ./readme | diff expected.txt -

if [[ -e $PKG_CONFIG_PATH/spool-ipopt.pc ]]; then
  build/constrained | diff constrained.txt -
  read -ra ipopt_flags < <(pkg-config --libs spool-ipopt)
  "${CXX:-c++}" build/CMakeFiles/constrained.dir/constrained.cpp.o "${ipopt_flags[@]}" -o constrained
  LD_LIBRARY_PATH=$(pkg-config --variable=libdir spool) ./constrained | diff constrained.txt -
fi

# The same two routes for a program in C, whose project has no C++ at all.
cp -r "$root/tests/package/c_consumer" c_source
cp "$root"/examples/c_interface/decay.{c,json} c_source
cmake -S c_source -B c_build -G Ninja -DCMAKE_PREFIX_PATH="$prefix" --log-level=WARNING
cmake --build c_build
c_build/decay c_source/decay.json trained.json
"${CC:-cc}" -std=c99 -Wall -Wextra -Werror -pedantic c_source/decay.c "${flags[@]}" -lm -o decay
LD_LIBRARY_PATH=$(pkg-config --variable=libdir spool) ./decay c_source/decay.json trained.json
