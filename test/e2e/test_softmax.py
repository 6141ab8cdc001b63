"""attn.softmax, alone and with values, as `softmax=true` raises it from linalg."""

import json

import numpy as np
import pytest
from harness import normal, succeed

RAISE = ("--options", "softmax=true")
EPSILON = {"f32": 2**-20, "f16": 2**-10, "bf16": 2**-7}


def tensor(shape, element):
    return "tensor<" + "".join(f"{size}x" for size in shape) + element + ">"


def linalg_softmax(shape, element, axis):
    type = tensor(shape, element)
    return f"""
    func.func @f(%x: {type}) -> {type} {{
      %p = linalg.softmax dimension({axis}) ins(%x : {type}) outs(%x : {type}) -> {type}
      return %p : {type}
    }}"""


def with_values(scores, values, element):
    out = tensor([*scores[:-1], values[-1]], element)
    scores, values = tensor(scores, "f32"), tensor(values, element)
    return f"""
    func.func @f(%scores: {scores}, %values: {values}) -> {out} {{
      %out = attn.softmax %scores, %values : {scores}, {values} -> {out}
      return %out : {out}
    }}"""


def softmax(scores, axis=-1):
    top = np.maximum(scores.max(axis, keepdims=True), np.finfo(np.float32).min)
    weights = np.exp(scores.astype(np.float64) - top)
    return weights / np.maximum(weights.sum(axis, keepdims=True), 1)


def hard_scores(*shape):
    """The first row is empty, the second begins hidden, and the third is far below 0."""
    scores = normal(*shape)
    rows = scores.reshape(-1, shape[-1])
    rows[:1] = -np.inf
    rows[1:2, :-1] = -np.inf
    rows[2:3] = -(2.0**15)
    return scores


@pytest.mark.parametrize(
    ("shape", "is_dynamic", "element"),
    [
        ((5, 1), False, "f32"),
        ((2, 7, 33), False, "f16"),
        ((300, 8), False, "bf16"),
        ((4, 1024), False, "f16"),
        ((2, 1, 3, 5, 5001), False, "f32"),
        ((2, 6, 700), True, "f32"),
        ((3, 0), True, "f16"),
    ],
)
def test_rows_of_any_length(runner, shape, is_dynamic, element):
    scores = hard_scores(*shape) if all(shape) else np.zeros(shape, np.float32)
    mlir = linalg_softmax(["?"] * len(shape) if is_dynamic else shape, element, len(shape) - 1)
    (out,) = runner.run(mlir, [scores], *RAISE, "--verify", outputs=1)
    expected = softmax(scores) if all(shape) else scores
    np.testing.assert_allclose(out, expected, rtol=EPSILON[element], atol=2**-24)


@pytest.mark.parametrize(("shape", "axis"), [((900,), 0), ((4, 20, 6), 1)])
def test_any_axis(runner, shape, axis):
    scores = normal(*shape)
    (out,) = runner.run(linalg_softmax(shape, "f32", axis), [scores], *RAISE, outputs=1)
    np.testing.assert_allclose(out, softmax(scores, axis), rtol=EPSILON["f32"])


def test_a_nan_takes_its_own_row_only(runner):
    scores = normal(3, 600)
    scores[1, 599] = np.nan
    (out,) = runner.run(linalg_softmax((3, 600), "f32", 1), [scores], *RAISE, outputs=1)
    assert np.isnan(out).sum(axis=1).tolist() == [0, 600, 0]


@pytest.mark.parametrize(
    ("batch", "is_dynamic", "element"),
    [((), False, "f32"), ((2,), True, "f16"), ((2, 3), False, "bf16")],
)
def test_with_values(runner, batch, is_dynamic, element):
    scores, values = hard_scores(*batch, 21, 333), normal(*batch, 333, 24)
    shapes = (["?"] * 3, ["?", "?", 24]) if is_dynamic else (scores.shape, values.shape)
    (out,) = runner.run(with_values(*shapes, element), [scores, values], "--verify", outputs=1)
    tolerance = EPSILON[element] * np.abs(values).max()
    np.testing.assert_allclose(out, softmax(scores) @ values, rtol=0, atol=tolerance)


@pytest.mark.parametrize("has_values", [False, True])
def test_unfused_form(ref, has_values):
    scores, values = hard_scores(2, 5, 9), normal(2, 9, 4)
    mlir = linalg_softmax(scores.shape, "f32", 2)
    mlir = with_values(scores.shape, values.shape, "f32") if has_values else mlir
    unfused = succeed("attn-opt", "--attn-raise=softmax=true", "--attn-to-linalg", stdin=mlir)
    inputs = [scores, values][: 1 + has_values]
    (out,) = ref.run(unfused, inputs, "--options", "raise=false", outputs=1)
    expected = softmax(scores) @ values if has_values else softmax(scores)
    np.testing.assert_allclose(out, expected, rtol=0, atol=1e-6)


def test_sizes_must_agree(ref):
    mlir = with_values(["?", "?"], ["?", 4], "f32")
    assert "values has shape" in ref.refusal(mlir, [normal(3, 5), normal(6, 4)])


def test_one_kernel_for_any_size(tmp_path):
    manifest = tmp_path / "manifest.json"
    flags = ["--chip", "gfx942", "-o", tmp_path / "out", "--manifest", manifest, *RAISE]
    succeed("attn-compile", "-", *flags, stdin=linalg_softmax(["?", "?"], "f16", 1))
    (function,) = json.loads(manifest.read_text())["functions"]
    assert len(function["launches"]) == 1
    assert [buffer["name"] for buffer in function["buffers"]] == ["scores", "out"]
