"""Small inputs of the kinds that have broken other kernels, each with its exact right value.

Queries are 0 unless a case says otherwise, so that all scores are equal.
"""

from math import inf, log

import numpy as np
import pytest
from harness import Runner, counting, generate, normal

LOWEST = float(np.finfo(np.float32).min)


def zeros(*shape):
    return np.zeros(shape, np.float32)


def assert_rows(out, values, rtol=0.0):
    """Every component of each row has that row's value."""
    expected = np.broadcast_to(np.asarray(values, np.float64)[..., None], out.shape)
    np.testing.assert_allclose(out, expected, rtol=rtol, atol=0)


def assert_lse(lse, values):
    np.testing.assert_allclose(lse, np.broadcast_to(values, lse.shape), rtol=1e-6, atol=1e-6)


def test_a_row_with_no_key(runner):
    one = np.ones((1, 1, 1, 2))
    out, lse = runner.attend(0 * one, one, one, type="bf16", bias=[[-inf]])
    assert_rows(out, 0)
    assert_lse(lse, -inf)


@pytest.mark.parametrize(("bias_type", "m"), [("f32", LOWEST), ("bf16", -3.3895313892515355e38)])
def test_the_most_negative_float_as_a_mask(runner, bias_type, m):
    bias = [[m, m, m, m], [m, m, 0, 0]]
    k, v = normal(1, 1, 4, 64), counting(1, 1, 4, 64)
    out, lse = runner.attend(zeros(1, 1, 2, 64), k, v, bias=bias, bias_type=bias_type)
    assert_rows(out, [1.5, 2.5])
    assert_lse(lse, [m, log(2)])


def test_more_queries_than_keys(runner):
    k, v = normal(1, 1, 2, 128), counting(1, 1, 2, 128, start=1)
    out, lse = runner.attend(zeros(1, 1, 5, 128), k, v, causal=True, align="bottom_right")
    assert_rows(out, [0, 0, 0, 1, 1.5])
    assert_lse(lse, [-inf, -inf, -inf, 0, log(2)])


def test_a_window_one_key_short(runner):
    q, k, v = zeros(1, 1, 1, 64), normal(1, 1, 8, 64), counting(1, 1, 8, 64)
    out, lse = runner.attend(q, k, v, causal=True, align="bottom_right", window_left=3)
    assert_rows(out, 5.5)
    assert_lse(lse, log(4))


def test_a_bias_shared_by_batches_and_heads(runner):
    bias = [[[[0, 0, -inf, -inf], [0, 0, 0, 0]]]]
    out, _ = runner.attend(
        zeros(2, 2, 2, 16), normal(2, 2, 4, 16), counting(2, 2, 4, 16), bias=bias
    )
    assert_rows(out, [0.5, 1.5])


@pytest.mark.parametrize("sign", [1, -1])
def test_a_huge_score(runner, sign):
    q = zeros(1, 1, 1, 16)
    q[..., 0] = 133120
    out, lse = runner.attend(q, sign * q, np.ones_like(q), type="bf16", scale=0.25)
    assert_rows(out, 1)
    assert_lse(lse, sign * 4430233600)


@pytest.mark.parametrize("scale", [0, -1])
def test_a_scale_that_is_not_positive_with_a_ragged_tile(runner, scale):
    q, k, v = zeros(1, 1, 1, 64), normal(1, 1, 3, 64), counting(1, 1, 3, 64)
    out, lse = runner.attend(q, k, v, scale=scale)
    assert_rows(out, 1)
    assert_lse(lse, log(3))


def test_a_nan_query(runner):
    q = zeros(1, 1, 16, 8)
    q[0, 0, 5] = np.nan
    mask = np.tri(16, dtype=bool)
    out, lse = runner.attend(q, normal(1, 1, 16, 8), counting(1, 1, 16, 8), mask=mask)
    rows = np.where(np.arange(16) == 5, np.nan, np.arange(16))
    assert_rows(out, rows / 2)
    assert_lse(lse, np.log(rows + 1))


@pytest.mark.parametrize("d_head", [6, 8, 72, 96])
def test_a_tiny_or_odd_head(runner, d_head):
    shape = (1, 1, 256, d_head)
    out, lse = runner.attend(zeros(*shape), normal(*shape), counting(*shape))
    assert_rows(out, 127.5)
    assert_lse(lse, log(256))


def test_a_group_size_of_6(runner):
    v = zeros(1, 2, 4, 16)
    v[:, 1] = 1
    out, _ = runner.attend(zeros(1, 12, 1, 16), normal(1, 2, 4, 16), v)
    assert_rows(out, [[0]] * 6 + [[1]] * 6)


@pytest.mark.parametrize("fp8", ["f8E4M3FN", "f8E4M3FNUZ"])
def test_fp8_scales_are_not_dropped(runner, fp8):
    q, rows = np.ones((1, 1, 1, 64)), counting(1, 1, 2, 64)
    out, lse = runner.attend(q, rows / 2, rows * 2, kv_type=fp8, k_scale=0.25, v_scale=0.5)
    assert_rows(out, 0.7310586, rtol=2**-10)
    assert_lse(lse, 1.3132617)


COMBINE = """
func.func @join(%outs: tensor<2x1x1x1x64xf16>, %lses: tensor<2x1x1x1xf32>)
    -> (tensor<1x1x1x64xf16>, tensor<1x1x1xf32>) {
  %out, %lse = attn.combine %outs, %lses
      : tensor<2x1x1x1x64xf16>, tensor<2x1x1x1xf32> -> tensor<1x1x1x64xf16>, tensor<1x1x1xf32>
  return %out, %lse : tensor<1x1x1x64xf16>, tensor<1x1x1xf32>
}"""


def test_partial_results_are_joined_in_base_e(runner):
    q = zeros(1, 1, 1, 64)
    parts = [runner.attend(q, normal(1, 1, 3, 64), zeros(1, 1, 3, 64)), runner.attend(q, q, q + 1)]
    outs, lses = map(np.stack, zip(*parts, strict=True))
    assert_lse(lses.ravel(), [log(3), 0])
    out, lse = runner.run(COMBINE, [outs, lses], "--verify")
    assert_rows(out, 0.25)
    assert_lse(lse, log(4))


@pytest.mark.parametrize("ignored", [0, np.nan])
def test_two_empty_partial_results(runner, ignored):
    outs, lses = zeros(2, 1, 1, 1, 64) + ignored, zeros(2, 1, 1, 1) - inf
    out, lse = runner.run(COMBINE, [outs, lses], "--verify")
    assert_rows(out, 0)
    assert_lse(lse, -inf)


@pytest.mark.parametrize("bias", [1e10, -1e10])
def test_splits_joined_beside_a_huge_maximum(runner, bias):
    q, k, v = zeros(1, 1, 1, 64), normal(1, 1, 65, 64), counting(1, 1, 65, 64)
    out, lse = runner.attend(q, k, v, type="bf16", split_kv=2, bias=np.full(65, bias))
    assert_rows(out, 32)
    assert_lse(lse, bias)


def test_more_splits_than_keys(runner):
    """The simulator fills the workspace with NaN beforehand."""
    q, k, v = zeros(1, 1, 1, 64), normal(1, 1, 3, 64), counting(1, 1, 3, 64)
    out, lse = runner.attend(q, k, v, split_kv=8)
    assert_rows(out, 1)
    assert_lse(lse, log(3))


def test_a_page_2_gib_into_the_cache(runner, tmp_path):
    cache = np.lib.format.open_memmap(tmp_path / "kv.npy", "w+", np.float16, (65537, 8, 16, 128))
    cache[65536] = 1
    cache.flush()
    q = zeros(1, 64, 1, 128)
    out, lse = runner.attend(q, cache, cache, type="bf16", kv_lens=[16], block_table=[[65536]])
    assert_rows(out, 1)
    assert_lse(lse, log(16))


@pytest.mark.parametrize("unused", [0, 5])
def test_prefetch_stays_within_the_table(runner, unused):
    """The simulator reports any access out of bounds."""
    q, k, v = normal(1, 1, 128, 128), normal(8, 1, 16, 128), normal(8, 1, 16, 128, seed=1)
    table = [[3, 1, 4, 0, 5, 7, 2, 6] + [-1] * unused]
    runner.matches_formula(q, k, v, type="bf16", kv_lens=[128], block_table=table)


def test_a_cap_too_small_to_divide_by(runner):
    v = counting(1, 1, 4, 16)
    out, lse = runner.attend(zeros(1, 1, 1, 16), normal(1, 1, 4, 16), v, softcap=1e-40)
    assert_rows(out, 1.5)
    assert_lse(lse, log(4))


@pytest.mark.parametrize("fp8", ["f8E4M3FN", "f8E4M3FNUZ"])
@pytest.mark.parametrize(
    "how",
    [{}, {"out_type": "f32"}, {"options": "rescale-threshold=5"}, {"v_scale": "tokens"}],
    ids=str,
)
def test_small_fp8_weights_do_not_vanish_beside_a_large_one(tmp_path, fp8, how):
    """Key 0 leads 16,383 others by 12, and only those have values."""
    q, k, v = zeros(1, 1, 1, 32), zeros(1, 1, 16384, 32), np.ones((1, 1, 16384, 32), np.float32)
    q[..., 0], k[..., 0, 0], v[..., 0, :] = 1, 12, 0
    how, inputs = dict(how), [q, k, v]
    flags = ("--verify", "--options", how.pop("options", ""))
    if "v_scale" in how:
        inputs += [v[..., 0] + (v[..., 0] == 0)]
    settings = " ".join(f"{name}={value}" for name, value in how.items())
    mlir = generate(f"n_ctx_q=1 n_ctx_kv=16384 d_head=32 scale=1 split_kv=1 type={fp8} {settings}")
    chips = ["gfx942"] if fp8.endswith("UZ") else ["gfx950", "gfx1201"]
    for chip in chips:
        (out,) = Runner(f"sim:{chip}", tmp_path).run(mlir, inputs, *flags, outputs=1)
        assert_rows(out, 0.0915, rtol=0.07)


@pytest.mark.parametrize("causal", ["", "causal"])
def test_the_deepest_fp8_products_wait_long_enough(tmp_path, causal):
    """LLVM leaves one wait state too few where exactly 19 are there already."""
    settings = f"n_ctx=512 d_head=128 type=f8E4M3FN split_kv=1 {causal}"
    Runner("sim:gfx950", tmp_path).verify(settings, "--options", "tile-rows=128 tile-keys=128")
