#!/usr/bin/env bash
# Installs a build, moves the tree, and uses it from there as another project would.
# usage: check-install.sh BUILD
set -euo pipefail

examples=$(cd "$(dirname "$0")/../examples" && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

cmake --install "$1" --prefix "$scratch/installed" >/dev/null
tree="$scratch/moved here"
mv "$scratch/installed" "$tree"

"$tree/bin/attn-run" "$examples/sliding-window.mlir" --device sim:gfx942 --verify
mlir-opt --load-dialect-plugin="$tree/lib/libAttnPlugin.so" "$examples/sliding-window.mlir" >/dev/null
if ldd "$tree/lib/libAttnRuntime.so" | grep -E 'LLVM|MLIR|stdc\+\+'; then
  echo "error: libAttnRuntime must need only the C library" >&2
  exit 1
fi

cmake -S "$examples/c-api" -B "$scratch/build" -G Ninja -DCMAKE_PREFIX_PATH="$tree" >/dev/null
cmake --build "$scratch/build"
"$scratch/build/decode"
"$scratch/build/passes"
