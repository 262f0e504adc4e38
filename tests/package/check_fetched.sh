#!/usr/bin/env bash
# Builds an application that gets the checkout's last commit through FetchContent.
set -euo pipefail
# shellcheck source=tests/package/consumer.sh
source "$(dirname "${BASH_SOURCE[0]}")/consumer.sh"

git init --quiet --bare spool.git
git -C "$root" push --quiet "$work/spool.git" HEAD:refs/heads/main
cmake -S source -B build -G Ninja -DSPOOL_URL="file://$work/spool.git" --log-level=WARNING
cmake --build build --parallel "$(nproc)" --target readme jacobian >/dev/null
build/readme | diff expected.txt -
build/jacobian
