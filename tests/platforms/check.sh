#!/usr/bin/env bash
# usage: check.sh BUILD_FOLDER…
#
# Checks that builds for several platforms write the same files, that each resumes the others' checkpoints, and that
# their programs work alike.
set -euo pipefail

cases=$PWD/build/onnx-tools/cases
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# run BUILD PROGRAM ARGUMENT… goes through the build's emulator, if it has one.
run() { "$1/bin/run" "$1/bin/$2" "${@:3}"; }

check_program() (
  local build=$1 folder="$work/${1##*/} é模"
  mkdir "$folder" && cd "$folder"
  printf 'x,y\n0,1\n1,3\n2,5\n' >данные.csv
  cat >line.json <<'JSON'
{"format": "spool-graph", "version": 1,
 "inputs": [{"name": "x", "dtype": "float64", "shape": ["n"]}, {"name": "y", "dtype": "float64", "shape": ["n"]}],
 "parameters": [{"name": "σ", "dtype": "float64", "shape": [], "data": [0]}],
 "nodes": [{"op": "Mul", "inputs": ["σ", "x"], "outputs": ["p"]}, {"op": "Sub", "inputs": ["p", "y"], "outputs": ["r"]},
           {"op": "Square", "inputs": ["r"], "outputs": ["loss"]}],
 "outputs": ["loss"]}
JSON
  echo '{"x": [2], "y": [1]}' | run "$build" spool grad line.json --wrt σ --inputs - | cat >gradient.txt
  grep -qx '  "σ_grad": {"dtype": "float64", "shape": \[\], "data": \[-4.0\]}' gradient.txt
  run "$build" spool fit line.json --data данные.csv --residuals r -o 直線.json 2>/dev/null | grep -q '"converged": true'
  run "$build" spool show 直線.json >shown.txt
  if run "$build" spool show нет.json 2>error.txt; then exit 1; fi
  grep -q 'cannot read нет.json' error.txt

  # A script's background job ignores Ctrl-C unless it is told not to.
  local train=(train line.json --data данные.csv --checkpoint-every 50 --quiet -o out.json)
  env --default-signal=INT "$build/bin/run" "$build/bin/spool" "${train[@]}" --epochs 1000000000 2>stopped.txt &
  until [[ -e out.checkpoint.json ]]; do
    kill -0 $! && sleep 0.1
  done
  kill -INT $!
  if wait $!; then exit 1; fi
  grep -q 'interrupted: the checkpoint' stopped.txt
)

builds=()
for build in "$@"; do builds+=("$(realpath "$build")"); done
for build in "${builds[@]}"; do
  echo "${build##*/}: writing, and running the program"
  run "$build" test_portable write "$work/${build##*/}" "$cases"
  diff -rq "$work/${builds[0]##*/}/same" "$work/${build##*/}/same"
  check_program "$build"
done
for writer in "${builds[@]}"; do
  for reader in "${builds[@]}"; do run "$reader" test_portable resume "$work/${writer##*/}"; done
done
echo "$# platforms wrote the same $(find "$work/${builds[0]##*/}/same" -type f | wc -l) files, and resume each other's checkpoints"
