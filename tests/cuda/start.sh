#!/usr/bin/env bash
# usage: start.sh SPOOL SIMULATOR_FOLDER TOOLKIT_LIBRARY_FOLDER
# The program starts without NVIDIA's libraries, and says why whenever it cannot use a GPU.
set -euo pipefail
here=$(dirname "${BASH_SOURCE[0]}")
spool=$1
simulated=LD_LIBRARY_PATH=$2
stub=$3/stubs/libcuda.so
folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT
failures=0

# expect STATUS PATTERN DEVICE [VARIABLE=VALUE…]
expect() {
  local output status=0
  output=$(env "${@:4}" "$spool" run "$here/square.json" --inputs "$here/square_inputs.json" --eager --device "$3" 2>&1) ||
    status=$?
  if [[ $status != "$1" || ! $output =~ $2 ]]; then
    echo "on $3 with ${*:4}: expected status $1 and /$2/, but got $status and: $output"
    failures=$((failures + 1))
  fi
}

linked=$(ldd "$spool")
if grep -E '^\s*lib(cuda|cublas|cudnn|nv)' <<<"$linked"; then
  echo "the program links NVIDIA's libraries"
  failures=$((failures + 1))
fi

squares='\[9.0, 49.0\]'
expect 0 "$squares" cpu CUDA_VISIBLE_DEVICES=
expect 1 'cuda:0 cannot be used: .*NVIDIA driver' cuda CUDA_VISIBLE_DEVICES=

# Work on the CPU never loads the driver, so not even a broken one matters.
echo "not a library" >"$folder/libcuda.so.1"
expect 0 "$squares" cpu LD_LIBRARY_PATH="$folder"
expect 1 "cannot load the NVIDIA driver: $folder/libcuda.so.1" cuda LD_LIBRARY_PATH="$folder"
ln -sf "$(awk '/libm[.]so/ { print $3 }' <<<"$linked")" "$folder/libcuda.so.1"
expect 1 'has no function cuDriverGetVersion' cuda LD_LIBRARY_PATH="$folder"
if [[ -e $stub ]]; then
  ln -sf "$stub" "$folder/libcuda.so.1"
  expect 1 "the CUDA toolkit's stub" cuda LD_LIBRARY_PATH="$folder"
fi

expect 0 "$squares" cuda "$simulated"
expect 0 "$squares" cuda:1 "$simulated"
expect 1 'cuda:1 cannot be used: the NVIDIA driver finds 1 GPU$' cuda:1 "$simulated" SPOOL_SIMULATOR_DEVICES=1
expect 1 'finds no GPU' cuda "$simulated" SPOOL_SIMULATOR_DEVICES=0
expect 1 'too old: it is for CUDA 12.8, and spool needs 13.0' cuda "$simulated" SPOOL_SIMULATOR_DRIVER=12080
expect 1 'does not start: .*DRIVER_MISMATCH' cuda "$simulated" SPOOL_SIMULATOR_FAIL=cuInit:803
expect 1 'compute capability is 6.1' cuda "$simulated" SPOOL_SIMULATOR_ARCHITECTURE=61
expect 1 'none was compiled for its architecture' cuda "$simulated" SPOOL_SIMULATOR_FAIL=cuModuleLoadData:209
expect 1 'sm_90, and the NVIDIA driver is older .* with 90 in SPOOL_CUDA_ARCHITECTURES, or update the driver' cuda \
  "$simulated" SPOOL_SIMULATOR_FAIL=cuModuleLoadData:222
expect 1 'without its PTX compiler' cuda "$simulated" SPOOL_SIMULATOR_FAIL=cuModuleLoadData:221
expect 1 'CUDA_DISABLE_PTX_JIT' cuda "$simulated" SPOOL_SIMULATOR_FAIL=cuModuleLoadData:223
expect 1 'no stream-ordered memory pools' cuda "$simulated" SPOOL_SIMULATOR_POOLS=0
expect 1 'could not start: .*DEVICE_UNAVAILABLE' cuda "$simulated" SPOOL_SIMULATOR_FAIL=cuDevicePrimaryCtxRetain:46
expect 1 'cuda:0 is out of memory' cuda "$simulated" SPOOL_SIMULATOR_MEMORY=1
expect 1 'Mul.*could not launch a kernel' cuda "$simulated" SPOOL_SIMULATOR_FAIL=cuLaunchKernel:701
expect 1 'cuda:0 has failed' cuda "$simulated" SPOOL_SIMULATOR_FAIL=kernel:700

((failures == 0))
