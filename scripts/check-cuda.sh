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
  # racecheck does not see what wgmma reads, so half of the cases run the code of sm_80.
  "${sweep[@]}" --devices cuda,cuda:sm_80 --cases "${4:-0-199}" \
    --under "compute-sanitizer --tool $tool --error-exitcode 1"
done
if "$1/bin/attn-gen" | "$1/bin/attn-run" - --device cuda | grep "kernels on sm_90" >/dev/null; then
  ATTN_BUILD=$1 "$2" "$(dirname "$0")/../test/wgmma_races.py"
fi
