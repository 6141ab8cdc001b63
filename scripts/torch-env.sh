#!/usr/bin/env bash
# Makes a Python environment with PyTorch, torch-mlir and Transformers in the given directory.
set -euo pipefail
directory=$(realpath -m "${1:?usage: torch-env.sh DIRECTORY}")
torch=2.14.1
packages=(-r "$(dirname "$0")/../test/models/requirements.txt")

echo "Installing PyTorch $torch, torch-mlir and Transformers into $directory"
# PyPI's PyTorch for Linux brings gigabytes of CUDA libraries. conda-forge has a build without.
if command -v micromamba >/dev/null; then
  [ -d "$directory/conda-meta" ] && verb=install || verb=create
  micromamba $verb --yes --quiet --prefix "$directory" --channel conda-forge \
    python=3.13 pip "pytorch-cpu=$torch"
else
  python3 -m venv "$directory"
  packages+=("torch==$torch")
fi
"$directory/bin/python" -m pip install --quiet --disable-pip-version-check "${packages[@]}"
