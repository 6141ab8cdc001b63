#!/usr/bin/env bash
# Verifies and times the examples on the GPU, and then runs a slice of the random sweep there.
# usage: check-hip.sh BUILD PYTHON [CASES]
set -euo pipefail
root=$(dirname "$0")/..

for example in "$root"/examples/*.mlir; do
  echo "$(basename "$example"):"
  "$1/bin/attn-run" "$example" --device hip --verify --repeats 20
done
"$2" "$root/test/sweep.py" --build "$1" --devices hip --cases "${3:-0-199}"
