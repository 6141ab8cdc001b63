"""Exports a module with torch-mlir, and runs the export."""

import os
import subprocess
from pathlib import Path
from typing import Any

import numpy as np
import torch
from models import Case
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch_mlir import fx
from torch_mlir.extras.fx_decomp_util import get_decomposition_table
from torch_mlir.passmanager import PassManager

TOOLS = Path(os.environ.get("ATTN_BUILD", Path(__file__).parents[2] / "build")).resolve() / "bin"
DEVICE = "sim:gfx942"


def run_tool(name: str, *arguments: Any) -> tuple[str, list[str]]:
    """What it prints, and its remarks."""
    done = subprocess.run([TOOLS / name, *map(str, arguments)], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    lines = done.stderr.splitlines()
    return done.stdout, [line.split("remark: ")[1] for line in lines if "remark: " in line]


def batched_linear(x: torch.Tensor, weight: torch.Tensor, bias: Any = None) -> torch.Tensor:
    """torch-mlir mistranslates the view that merges a dynamic batch with a dynamic length."""
    y = torch.bmm(x, weight.T.expand(x.shape[0], -1, -1)) if x.dim() == 3 else x @ weight.T
    return y if bias is None else y + bias


def export(case: Case, dialect: str, path: Path) -> Path:
    decompositions = dict(get_decomposition_table())
    if case.dynamic_shapes:
        decompositions[torch.ops.aten.linear.default] = batched_linear
    # PyTorch's fused CPU kernel gives strides that its own decomposition then contradicts.
    with torch.no_grad(), sdpa_kernel(SDPBackend.MATH):
        module = fx.export_and_import(
            case.module.eval(),
            *case.inputs,
            output_type=dialect,
            dynamic_shapes=case.dynamic_shapes,
            decomposition_table=decompositions if case.decomposes else {},
        )
    if case.decomposes:  # A sort or a scan, which attn-run could not run, becomes loops.
        loops = "builtin.module(func.func(tm-tensor-bufferize,tm-tensor-to-loops))"
        PassManager.parse(loops, module.context).run(module.operation)
    with path.open("wb") as file:
        module.operation.print(file=file, binary=True, print_generic_op_form=not case.decomposes)
    return path


def raise_attention(source: Path) -> tuple[str, list[str]]:
    elide = "--mlir-elide-resource-strings-if-larger=8"
    return run_tool("attn-opt", source, "--attn-raise", elide)


def to_numpy(tensor: torch.Tensor) -> Any:
    return (tensor.float() if tensor.dtype == torch.bfloat16 else tensor).numpy()


def assert_matches_pytorch(case: Case, source: Path) -> None:
    with torch.no_grad():
        expected = case.module(*case.inputs)
    expected = expected if isinstance(expected, tuple) else (expected,)
    flags = []
    for i, tensor in enumerate(case.inputs):
        np.save(source.with_name(f"in{i}.npy"), to_numpy(tensor))
        flags += ["--input", source.with_name(f"in{i}.npy")]
    for i in range(len(expected)):
        flags += ["--output", source.with_name(f"out{i}.npy")]
    run_tool("attn-run", source, "--device", DEVICE, *flags)
    source.unlink()  # It may hold hundreds of megabytes of weights.
    for i, tensor in enumerate(expected):
        actual = np.load(source.with_name(f"out{i}.npy"))
        np.testing.assert_allclose(actual, to_numpy(tensor), equal_nan=False, **case.tolerance)
