# usage: write-manifests.sh BIN DIRECTORY. The fuzzer's seeds.
set -e
for case in 0 1 2 3 4 5 6 7; do
  "$1/attn-gen" --case $case |
    "$1/attn-compile" - --chip gfx942 -o /dev/null --manifest "$2/case-$case.json"
done
