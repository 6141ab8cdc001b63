"""Exports modules with torch-mlir, raises them, runs them, and compares with PyTorch."""

import json
import re
from pathlib import Path

import pytest
import torch
from exporting import DEVICE, assert_matches_pytorch, export, raise_attention, run_tool
from models import CASES, kernelbench

# The pretrained models are large, and torch-mlir has no TOSA for dynamic sizes.
ONLY_LINALG = ("distil", "dynamic", "tm_tensor")
EXPORTS = [(name, "linalg-on-tensors") for name in CASES] + [
    (name, "tosa") for name in CASES if not any(part in name for part in ONLY_LINALG)
]


def clauses_of(op):
    """The clauses that say what structure was found, and `gqa` if k has fewer heads than q."""
    names = r"mask|bias|kv_\w+|block_table|sinks|causal|window_\w+\(\d+\)|softcap|score|visible"
    clauses = re.findall(rf"\b({names})[( ]", op)
    q, k = re.search(r" : tensor<(\S+)>, tensor<(\S+)>,", op).groups()
    head = 2 if "layout(bshd)" in op else 1
    is_grouped = q.count("x") == 4 and q.split("x")[head] != k.split("x")[head]
    return " ".join(clauses + ["gqa"] * is_grouped)


@pytest.mark.parametrize(("name", "dialect"), EXPORTS)
def test_is_raised_and_matches_pytorch(name, dialect, tmp_path):
    torch.manual_seed(0)
    case = CASES[name]()
    source = export(case, dialect, tmp_path / "model.mlir")

    raised, remarks = raise_attention(source)
    assert remarks == []
    ops = [line for line in raised.splitlines() if "attn.attention" in line]
    assert [clauses_of(op) for op in ops] == [case.clauses] * case.count
    assert_matches_pytorch(case, source)


def test_the_recipe_in_the_manual(tmp_path, monkeypatch):
    page = (Path(__file__).parents[2] / "docs/raising.md").read_text()
    monkeypatch.chdir(tmp_path)
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], {"__name__": "recipe"})
    _, remarks = run_tool("attn-opt", "--attn-raise=remarks=true", "model.mlir")
    assert remarks == re.findall(r"# remark: (.*)", page)
    report, _ = run_tool("attn-run", "model.mlir", "--device", DEVICE, "--verify")
    assert "against as written: [1 1 1]" in report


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
