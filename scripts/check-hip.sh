#!/usr/bin/env bash
# Runs the examples and a slice of the random sweep on the GPU, and verifies each against ref.
# usage: check-hip.sh BIN [CASES]
set -uo pipefail

bin=$1 cases=${2:-100}
examples=$(dirname "$0")/../examples
passed=0 failed=0

tally() { if "$@"; then passed=$((passed + 1)); else failed=$((failed + 1)); fi; }

run_example() {
  echo "$1"
  "$bin/attn-run" "$1" --device hip --verify --repeats 20
}

run_case() {
  local report
  report=$("$bin/attn-gen" --sweep "$1" | "$bin/attn-run" - --device hip --verify --seed "$1" 2>&1) &&
    return
  echo "failed: attn-gen --sweep $1 | attn-run - --device hip --verify --seed $1"
  echo "$report"
  return 1
}

# Without the library or a GPU, say so once.
"$bin/attn-run" "$examples/sliding-window.mlir" --device hip >/dev/null || exit 1
for example in "$examples"/*.mlir; do tally run_example "$example"; done
for ((number = 0; number < cases; number++)); do tally run_case "$number"; done
echo "$passed passed, $failed failed"
[ "$failed" = 0 ]
