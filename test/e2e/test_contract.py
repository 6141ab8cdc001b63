"""Promises that hold for every problem: accuracy, the same bits, and one online softmax."""

import re

import formula
import ml_dtypes
import numpy as np
import pytest
from harness import describe, normal, succeed

DTYPES = {"f16": np.float16, "bf16": ml_dtypes.bfloat16, "f32": np.float32}


@pytest.mark.parametrize("element", DTYPES)
@pytest.mark.parametrize("spread", [1, 6])
def test_the_error_is_at_most_twice_that_of_an_unfused_computation(runner, element, spread):
    dtype, random = DTYPES[element], np.random.default_rng(spread)
    q, k, v = random.standard_normal((3, 1, 1, 160, 64)).astype(dtype).astype(np.float32)
    q = (spread * q).astype(dtype).astype(np.float32)
    scores = q @ k.swapaxes(-1, -2) * np.float32(0.125)
    weights = np.exp(scores - scores.max(axis=-1, keepdims=True))
    weights /= weights.sum(axis=-1, keepdims=True)
    unfused = (weights.astype(dtype).astype(np.float32) @ v).astype(dtype).astype(np.float64)

    exact, _ = formula.attention(q, k, v)
    out, _ = runner.attend(q, k, v, type=element)
    last_place = formula.EPSILON[element] * 2 ** np.floor(np.log2(np.abs(v).max()))
    assert np.abs(out - exact).max() <= 2 * np.abs(unfused - exact).max() + last_place


def test_every_run_gives_the_same_bits(runner):
    settings = "batch_size=3 n_head=4 n_kv_head=2 n_ctx_q=20 n_ctx_kv=300 kv_lens split_kv=3"
    first, second = runner.verify(settings), runner.verify(settings)
    assert [x.tobytes() for x in first] == [x.tobytes() for x in second]


@pytest.mark.parametrize("rows", [1, 70])
def test_with_one_split_a_row_does_not_depend_on_the_rest_of_its_batch(runner, rows):
    q, k, v = normal(5, 4, rows, 64), 2 * normal(5, 2, 260, 64), normal(5, 2, 260, 64, seed=1)
    lengths = np.array([260, 3, 201, 0, 77])
    clauses = {"split_kv": 1, "causal": True, "align": "bottom_right", "out_type": "f32"}
    together = runner.attend(q, k, v, kv_lens=lengths, **clauses)
    alone = runner.attend(q[2:3], k[2:3], v[2:3], kv_lens=lengths[2:3], **clauses)
    assert [x[2:3].tobytes() for x in together] == [x.tobytes() for x in alone]


def test_the_result_follows_an_edit_of_the_blockwise_ir(runner):
    if runner.device == "ref":
        pytest.skip("the reference does not run blockwise IR")
    q, k, v = (normal(1, 1, 70, 64, seed=seed) for seed in range(3))
    mlir = describe(q, k, v, {"causal": True})
    blockwise = succeed("attn-opt", "--attn-to-blockwise", stdin=mlir)
    edited, edits = re.subn(
        r"attn\.store_tile (%\w+),(.* : (vector<\d+x64xf16>))",
        r"%doubled = arith.addf \1, \1 : \3\nattn.store_tile %doubled,\2",
        blockwise,
    )
    assert edits == 1
    plain, _ = runner.run(blockwise, [q, k, v])
    doubled, _ = runner.run(edited, [q, k, v])
    np.testing.assert_allclose(plain, formula.attention(q, k, v, causal=True)[0], atol=4e-3)
    np.testing.assert_array_equal(doubled, 2 * plain)
