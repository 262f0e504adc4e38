# shellcheck shell=bash
# Goes to a new folder outside the checkout, and lays out an application in its source/.

root=$(realpath "$(dirname "${BASH_SOURCE[0]}")/../..")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work" || exit

first_block() { awk -v fence="\`\`\`$1" '$0 == fence { on = 1; next } on && /^```/ { exit } on' "$root/$2"; }

cp -r "$root/tests/package/consumer" source
cp -r "$root/examples/fashion_mnist" source
first_block cpp README.md >source/readme.cpp
first_block text README.md >expected.txt
first_block cpp docs/constraints.md >source/constrained.cpp
first_block text docs/constraints.md >constrained.txt
cat >source/cluster.cpp <<'CPP'
#include <spool/cluster.hpp>
int main() { return spool::mpi_cluster() ? 1 : 0; }
CPP
