"""Exports modules with torch-mlir, raises them, runs them, and compares with PyTorch."""

import json
import os
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
import torch
from models import CASES, kernelbench
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch_mlir import fx

TOOLS = Path(os.environ.get("ATTN_BUILD", Path(__file__).parents[2] / "build")) / "bin"
DEVICE = "sim:gfx942"

# The pretrained models are large, and torch-mlir has no TOSA for dynamic sizes.
EXPORTS = [(name, "linalg-on-tensors") for name in CASES] + [
    (name, "tosa") for name in CASES if not name.startswith("distil") and name != "sdpa-dynamic"
]


def run_tool(name, *arguments):
    done = subprocess.run([TOOLS / name, *map(str, arguments)], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")  # A remark would tell of a near miss.
    return done.stdout


def export(case, dialect, path):
    # PyTorch's fused CPU kernel gives strides that its own decomposition then contradicts.
    with torch.no_grad(), sdpa_kernel(SDPBackend.MATH):
        module = fx.export_and_import(
            case.module.eval(),
            *case.inputs,
            output_type=dialect,
            dynamic_shapes=case.dynamic_shapes,
        )
    with path.open("wb") as file:
        module.operation.print(file=file, binary=True)
    return path


def clauses_of(op):
    """The clauses that say what structure was found, and `gqa` if k has fewer heads than q."""
    clauses = re.findall(r"\b(mask|bias|causal|window_\w+\(\d+\)|softcap|score)[( ]", op)
    q, k = re.search(r" : tensor<(\S+)>, tensor<(\S+)>,", op).groups()
    head = 2 if "layout(bshd)" in op else 1
    is_grouped = q.count("x") == 4 and q.split("x")[head] != k.split("x")[head]
    return " ".join(clauses + ["gqa"] * is_grouped)


def to_numpy(tensor):
    return (tensor.float() if tensor.dtype == torch.bfloat16 else tensor).numpy()


@pytest.mark.parametrize(("name", "dialect"), EXPORTS)
def test_is_raised_and_matches_pytorch(name, dialect, tmp_path):
    torch.manual_seed(0)
    case = CASES[name]()
    source = export(case, dialect, tmp_path / "model.mlir")

    raised = run_tool(
        "attn-opt", source, "--attn-raise", "--mlir-elide-resource-strings-if-larger=8"
    )
    ops = [line for line in raised.splitlines() if "attn.attention" in line]
    clauses = case.tosa_clauses if dialect == "tosa" and case.tosa_clauses else case.clauses
    assert [clauses_of(op) for op in ops] == [clauses] * case.count

    with torch.no_grad():
        expected = case.module(*case.inputs)
    expected = expected if isinstance(expected, tuple) else (expected,)
    flags = []
    for i, tensor in enumerate(case.inputs):
        np.save(tmp_path / f"in{i}.npy", to_numpy(tensor))
        flags += ["--input", tmp_path / f"in{i}.npy"]
    for i in range(len(expected)):
        flags += ["--output", tmp_path / f"out{i}.npy"]
    run_tool("attn-run", source, "--device", DEVICE, *flags)
    source.unlink()  # It may hold hundreds of megabytes of weights.
    for i, tensor in enumerate(expected):
        actual = np.load(tmp_path / f"out{i}.npy")
        np.testing.assert_allclose(actual, to_numpy(tensor), equal_nan=False, **case.tolerance)


def test_kernelbench_compiles_whole(tmp_path):
    with torch.device("meta"):
        case = kernelbench(32)
    source = export(case, "linalg-on-tensors", tmp_path / "model.mlir")
    manifest = tmp_path / "model.json"
    run_tool(
        "attn-compile",
        source,
        "--chip",
        "gfx942",
        "-o",
        tmp_path / "k.hsaco",
        "--manifest",
        manifest,
    )
    (function,) = json.loads(manifest.read_text())["functions"]
    assert function["name"] == "main"  # No part of it is left to the host.
    assert len(function["launches"]) == 1
