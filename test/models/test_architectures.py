"""Each export of each architecture is raised, leaves the host nothing score-sized, and is right.

EXPORTS="llama-eager-tosa t5-sdpa-dynamic" takes only those.
"""

import itertools
import os
import re

import pytest
import torch
from architectures import ARCHITECTURES, N_CTX, N_CTX_DECODER, N_CTX_IMAGE, build
from exporting import assert_matches_pytorch, export, raise_attention

ALL_EXPORTS = [
    f"{name}-{implementation}-{form}"
    for name, architecture in ARCHITECTURES.items()
    for implementation in architecture.implementations
    for form in ("static", "dynamic", "tosa")  # torch-mlir has no TOSA for dynamic sizes.
]


def score_sized_types(module):
    """Those with two lengths as dimensions, or merged. The first may be a dynamic batch."""
    lengths = [N_CTX, N_CTX_DECODER, N_CTX_IMAGE]
    products = {str(rows * keys) for rows, keys in itertools.product(lengths, repeat=2)}
    found = set()
    for shape in set(re.findall(r"tensor<([\d?x]+)x[a-z]", module)):
        sizes = shape.split("x")
        long = [size for size in sizes[sizes[0] == "?" :] if size in ["?", *map(str, lengths)]]
        if len(long) > 1 or products & set(sizes):
            found.add(shape)
    return found


@pytest.mark.parametrize("export_name", os.environ.get("EXPORTS", "").split() or ALL_EXPORTS)
def test_export(export_name, tmp_path):
    assert export_name in ALL_EXPORTS
    name, implementation, form = export_name.rsplit("-", 2)
    torch.manual_seed(0)
    case = build(name, implementation, is_dynamic=form == "dynamic")
    source = export(case, "tosa" if form == "tosa" else "linalg-on-tensors", tmp_path / "m.mlir")
    raised, _ = raise_attention(source)
    assert raised.count("attn.attention") == case.count
    assert score_sized_types(source.read_text())
    assert not score_sized_types(raised)
    assert_matches_pytorch(case, source)
