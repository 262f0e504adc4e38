# shellcheck shell=bash
# Finds and installs what the commands of ./dev need.

# The want_* functions collect the Debian packages that are missing, and install_missing gets them in one go.
missing=()

want_program() { command -v "$1" >/dev/null || missing+=("$2"); }

want_header() {
  local prefix prefixes
  IFS=: read -ra prefixes <<<"/usr:/usr/local:${CMAKE_PREFIX_PATH:-}"
  for prefix in "${prefixes[@]}"; do
    [[ -e $prefix/include/$1 ]] && return
  done
  missing+=("$2")
}

want_toolchain() {
  want_program "${CXX:-c++}" g++
  want_program cmake cmake
  want_program ninja ninja-build
  ! command -v apt-get >/dev/null || want_program ccache ccache # Elsewhere the build does without it.
  want_header eigen3/Eigen/Core libeigen3-dev
  want_header fmt/format.h libfmt-dev
  want_header nlohmann/json.hpp nlohmann-json3-dev
  want_header doctest/doctest.h doctest-dev
  want_header protozero/pbf_reader.hpp libprotozero-dev
  want_header fast_float/fast_float.h libfast-float-dev
  want_header zlib.h zlib1g-dev
  want_header asmjit/core.h libasmjit-dev
  want_header CLI/CLI.hpp libcli11-dev
}

want_dataset() { [[ -d $debian_data ]] || missing+=(dataset-fashion-mnist); }

want_mpi() { command -v mpirun >/dev/null && command -v mpicxx >/dev/null || missing+=(libopenmpi-dev openmpi-bin); }

want_cortex_m() {
  want_program arm-none-eabi-gcc gcc-arm-none-eabi
  [[ -d /usr/include/newlib ]] || missing+=(libnewlib-dev)
}

# What the tests of interop and of locales run beside.
want_hosts() {
  want_header ceres/ceres.h libceres-dev
  want_header dlpack/dlpack.h libdlpack-dev
  ! command -v localedef >/dev/null || [[ -d /usr/share/i18n/locales ]] || missing+=(locales)
}

# Ceres is timed on the BLAS that its users would choose.
want_openblas() { /sbin/ldconfig -p | grep libopenblas >/dev/null || missing+=(libopenblas0-serial); }

# Later versions keep their headers in coin-or/.
want_ipopt() { pkg-config --exists ipopt 2>/dev/null || want_header coin/IpTNLP.hpp coinor-libipopt-dev; }

want_qemu() { [[ $OSTYPE != linux* ]] || want_program "qemu-$1" qemu-user; }

want_venv() { python3 -c 'import ensurepip' 2>/dev/null || missing+=(python3-venv); }

want_sanitizers() {
  want_program clang++ clang
  want_program ld.lld lld
  [[ -d $(clang++ -print-runtime-dir 2>/dev/null) ]] || missing+=(libclang-rt-dev)
  want_program llvm-symbolizer llvm
}

# tools/tidy.py builds a plugin with the headers that lie beside clang-tidy.
want_tidy_headers() {
  command -v apt-get >/dev/null || return 0
  local include
  include=$(dirname "$(realpath -m "$(command -v clang-tidy || echo clang-tidy)")")/../include
  [[ -d $include/clang/AST && -d $include/llvm/ADT ]] || missing+=(libclang-dev llvm-dev)
}

want_linters() {
  want_program clang-format clang-format
  want_program clang-tidy clang-tidy
  want_tidy_headers
  want_program shellcheck shellcheck
  want_venv
}

install_missing() {
  ((${#missing[@]})) || return 0
  echo "dev: missing ${missing[*]}" >&2
  local apt=(env DEBIAN_FRONTEND=noninteractive apt-get)
  ((EUID == 0)) || apt=(sudo "${apt[@]}")
  if command -v apt-get >/dev/null && command -v "${apt[0]}" >/dev/null; then
    # One unreachable source fails the update, though the packages may still be there to install.
    "${apt[@]}" update -qq >&2 || true
    "${apt[@]}" install -y -qq --no-install-recommends "${missing[@]}" >&2 && return
  fi
  echo "dev: could not install them. Get these Debian packages, or your system's equivalents:" >&2
  echo "  apt-get install ${missing[*]}" >&2
  exit 1
}

# python_tools FOLDER PACKAGE==VERSION… keeps those in a virtual environment.
python_tools() {
  [[ $(cat "$1/pinned" 2>/dev/null) != "${*:2}" ]] || return 0
  want_venv
  install_missing
  echo "dev: missing ${*:2}; installing them in $1" >&2
  python3 -m venv "$1"
  "$1/bin/pip" install --quiet --disable-pip-version-check "${@:2}"
  echo "${*:2}" >"$1/pinned"
}
