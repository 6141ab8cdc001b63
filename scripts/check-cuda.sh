#!/usr/bin/env bash
# Runs the random sweep on an NVIDIA GPU, and then its first cases under compute-sanitizer.
# usage: check-cuda.sh BUILD PYTHON [CASES [SANITIZED_CASES]]
set -euo pipefail
sweep=("$2" "$(dirname "$0")/../test/sweep.py" --build "$1")

"${sweep[@]}" --devices cuda --cases "${3:-0-999}"
if ! command -v compute-sanitizer >/dev/null; then
  echo "check-cuda: the rest needs compute-sanitizer, from the CUDA toolkit, on PATH" >&2
  exit 1
fi
for tool in memcheck racecheck; do
  echo "$tool:"
  "${sweep[@]}" --devices cuda --cases "${4:-0-99}" \
    --under "compute-sanitizer --tool $tool --error-exitcode 1"
done
