#!/usr/bin/env bash
# Makes a Python environment with vLLM, which borrows PyTorch and Transformers from another.
set -euo pipefail
directory=${1:?usage: vllm-env.sh DIRECTORY TORCH_DIRECTORY}
lender=$(realpath "${2:?usage: vllm-env.sh DIRECTORY TORCH_DIRECTORY}")/bin/python
packages() { "$1" -c 'import sysconfig; print(sysconfig.get_path("purelib"))'; }

echo "Installing vLLM into $directory"
"$lender" -m venv --clear --without-pip "$directory"
packages "$lender" >"$(packages "$directory/bin/python")/torch-env.pth"
"$directory/bin/python" -m pip install --quiet --disable-pip-version-check --no-deps --no-compile \
  -r "$(dirname "$0")/../test/vllm/requirements.txt"
