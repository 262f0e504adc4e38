# shellcheck shell=bash
# The commands of ./dev that build for other platforms.

# test_preset NAME CTEST_OPTION…
test_preset() {
  local jobs=${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}
  want_dataset
  install_missing
  cmake --build --preset "$1" --parallel "$jobs" >&2
  ctest --preset "$1" --parallel "$jobs" "${@:2}"
}

# Unpacks Debian's zlib and asmjit for arm64. apt keeps its lists in the folder too, so the system gains no second
# architecture.
unpack_arm_libraries() (
  mkdir -p build-arm/libraries/lists/partial
  cd build-arm/libraries
  local apt=(apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o Dir::State::Lists="$PWD/lists"
    -o Dir::State::Status=/dev/null -o Dir::Cache="$PWD")
  "${apt[@]}" update || true
  "${apt[@]}" download zlib1g zlib1g-dev libasmjit-dev || return
  for package in ./*.deb; do dpkg-deb --extract "$package" . || return; done
  # Debian 12 puts zlib in /lib, and links to it by its absolute path.
  [[ ! -d lib ]] || cp -a lib usr
  ln -sf libz.so.1 usr/lib/aarch64-linux-gnu/libz.so
  rm -rf lib lists ./*.deb
)

# CMake would clone the libraries that MinGW lacks. Debian's serve too: most are only headers, and asmjit has a source
# package. apt keeps its lists in the folder, so the system's sources stay as they are.
unpack_windows_libraries() (
  mkdir -p build-windows/libraries/{include,lists/partial,sources}
  cd build-windows/libraries
  cp -r /usr/include/{CLI,doctest,fast_float,fmt,nlohmann,protozero} include || return
  cp /usr/share/doc/libfmt-dev/copyright LICENSE
  for list in /etc/apt/sources.list /etc/apt/sources.list.d/*.{list,sources}; do
    [[ ! -f $list ]] || sed -E 's/^(Types: )?deb( |$)/\1deb-src\2/' "$list" >"sources/${list##*/}"
  done
  local apt=(apt-get -qq -o Dir::Etc::SourceList=/dev/null -o Dir::Etc::SourceParts="$PWD/sources"
    -o Dir::State::Lists="$PWD/lists" -o Dir::Cache="$PWD")
  "${apt[@]}" update || true
  "${apt[@]}" source --download-only asmjit || return
  mkdir asmjit && tar -xf asmjit_*.orig.tar.* -C asmjit --strip-components=1
)

configure_windows() {
  want_toolchain
  want_program x86_64-w64-mingw32-g++-posix g++-mingw-w64-x86-64-posix
  [[ -e /usr/x86_64-w64-mingw32/include/zlib.h ]] || missing+=(libz-mingw-w64-dev)
  command -v wine >/dev/null || missing+=(wine wine64)
  install_missing
  local libraries=$PWD/build-windows/libraries sources=() name
  if [[ -d $libraries/asmjit ]] || unpack_windows_libraries >&2; then
    for name in CLI11 FAST_FLOAT FMT JSON PROTOZERO; do sources+=("$name=$libraries"); done
    sources+=("ASMJIT=$libraries/asmjit" "DOCTEST=$libraries/include" EIGEN=/usr/include/eigen3)
  else
    echo "dev: apt has no sources of asmjit, so CMake will fetch every library" >&2
  fi
  cmake --preset windows --log-level=WARNING "${sources[@]/#/-DFETCHCONTENT_SOURCE_DIR_SPOOL_}" "$@" >/dev/null
}

arm() {
  want_toolchain
  want_program aarch64-linux-gnu-g++ g++-aarch64-linux-gnu
  want_qemu aarch64
  install_missing
  [[ -e build-arm/libraries/usr/include/zlib.h ]] || unpack_arm_libraries >&2 ||
    echo "dev: apt has no zlib or asmjit for arm64, so CMake will fetch their sources" >&2
  cmake --preset arm --log-level=WARNING >/dev/null
  test_preset arm "$@"
}

windows() {
  configure_windows -DBUILD_SHARED_LIBS=OFF
  # Wine sets itself up on its first run, which two tests must not both attempt.
  cmake/windows/wine.sh cmd /c exit >/dev/null 2>&1
  test_preset windows "$@"
}

# The package has the DLL. That changes none of the library's objects, so the same folder serves.
package_windows() {
  configure_windows -DBUILD_SHARED_LIBS=ON
  cmake --build --preset windows --target spool_installed >&2
  rm -rf build-windows/packages
  cpack --config build-windows/CPackConfig.cmake >&2
  ls build-windows/packages/*.zip
}

# Installing libc++'s development packages would remove libunwind-dev, which Ceres needs. The preset finds them here.
unpack_libcxx() (
  mkdir -p build-libcxx/libraries
  cd build-libcxx/libraries
  apt-get -qq download libc++-19-dev libc++abi-19-dev libunwind-19-dev libc++1-19 libc++abi1-19 libunwind-19
  for package in ./*.deb; do dpkg-deb --extract "$package" .; done
  rm ./*.deb
)

libcxx() {
  want_toolchain
  want_program clang++-19 clang-19
  [[ -e /usr/lib/llvm-19/lib/libc++.so.1 ]] || missing+=(libc++1-19)
  install_missing
  [[ -d build-libcxx/libraries/usr || -d /usr/lib/llvm-19/include/c++/v1 ]] || unpack_libcxx >&2
  cmake --preset libcxx --log-level=WARNING >/dev/null
  test_preset libcxx "$@"
}

platforms() {
  windows
  libcxx
  arm
  build spool_cli test_portable
  onnx_cases
  tests/platforms/check.sh build build-{windows,libcxx,arm}
}
