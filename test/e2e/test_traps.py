"""Mistakes that fast attention kernels have shipped with, or that their arithmetic invites."""

import ml_dtypes
import numpy as np
import pytest
from harness import CHIPS, counting, normal


def inputs(rows=40, keys=200, d_head=64):
    shape = (1, 1, keys, d_head)
    return normal(1, 1, rows, d_head), normal(*shape, seed=1), normal(*shape, seed=2)


@pytest.mark.parametrize("splits", [1, 3])
def test_a_row_whose_first_blocks_or_splits_are_empty(runner, splits):
    mask = np.arange(200) >= 5 * np.arange(40)[:, None]
    _, lse = runner.matches_formula(*inputs(), mask=mask, split_kv=splits)
    assert np.isfinite(lse).all()


def test_the_lowest_float_from_a_score_function_is_only_arithmetic(runner):
    score = "%lowest = arith.constant -3.40282347e38 : f32\nattn.yield %lowest : f32"
    q, k, _ = inputs(keys=129)
    out, _ = runner.attend(q, k, counting(1, 1, 129, 64), score=score)
    np.testing.assert_array_equal(out, 64)


def test_the_lowest_bias_before_ordinary_keys(runner):
    bias = np.where(np.arange(200) < 150, np.finfo(np.float32).min, 0)
    runner.matches_formula(*inputs(), bias=bias)


@pytest.mark.parametrize("scale", [-4.0, 0.0])
def test_a_scale_that_is_not_positive_under_a_mask(runner, scale):
    runner.matches_formula(*inputs(), scale=scale, causal=True, align="bottom_right")


def test_a_negative_factor_of_k_turns_the_maximum_round(runner):
    runner.matches_formula(*inputs(), k_scale=-16.0, causal=True, align="bottom_right")


@pytest.mark.parametrize("options", ["exp=auto", "exp=exact"])
@pytest.mark.parametrize("size", [2.0**10, 2.0**13, 2.0**17])
def test_equal_scores_of_any_size_give_the_mean(runner, options, size):
    """Rows have scores of about 1e5, 1e7 or 2e9, of both signs, over several blocks."""
    q, k = np.zeros((1, 1, 32, 64)), np.zeros((1, 1, 193, 64))
    q[0, 0, :, 0] = size * (1 + np.arange(32) / 64) * (-1) ** np.arange(32)
    k[..., 0] = size * 1.0078125
    out, _ = runner.attend(q, k, counting(1, 1, 193, 64), type="bf16", options=options)
    np.testing.assert_array_equal(out, 96)


def test_a_lone_key_has_weight_1_though_the_fused_sum_is_below_1(runner):
    q, k, v = inputs(rows=64, keys=1)
    out, _ = runner.attend(8 * q, 8 * k, v, kv_lens=[1], options="exp=fused")
    np.testing.assert_allclose(out, np.broadcast_to(v, out.shape), rtol=2**-10)


@pytest.mark.parametrize("options", ["rescale-threshold=0", "rescale-threshold=8"])
def test_late_spikes_rescale_all_that_came_before(runner, options):
    q, k, v = inputs(rows=64, keys=448)
    for row in range(0, 64, 3):
        k[0, 0, 447 - 6 * row] = q[0, 0, row] * [0.5, 1, 2, 4][row % 4]
    runner.matches_formula(q, k, v, options=options)


def test_a_maximum_that_creeps_up_below_the_threshold(runner):
    bias = np.arange(448, dtype=np.float32) / 16
    runner.matches_formula(*inputs(keys=448), bias=bias, options="rescale-threshold=8")


@pytest.mark.parametrize("splits", [1, 2])
def test_nan_in_all_the_padding(runner, splits):
    q, k, v = inputs()
    q[:, :, 33:] = np.nan
    for cache in (k, v):
        cache[:, :, :107] = cache[:, :, 170:] = np.nan
    clauses = {"q_lens": [33], "kv_starts": [11], "kv_lens": [170], "split_kv": splits}
    out, _ = runner.matches_formula(q, k, v, window_left=30, align="bottom_right", **clauses)
    assert np.isfinite(out).all()


def test_nan_in_keys_past_every_row_of_a_causal_problem(runner):
    q, k, v = inputs()
    k[:, :, 40:] = v[:, :, 40:] = np.nan
    out, _ = runner.matches_formula(q, k, v, causal=True, align="top_left")
    assert np.isfinite(out).all()


def sparse(path, shape):
    return np.lib.format.open_memmap(path, "w+", np.float16, shape)


def test_a_page_past_4_gib(runner, tmp_path):
    cache = sparse(tmp_path / "cache.npy", (163840, 8, 16, 128))
    pages = [163839, 131072, 7]
    cache[pages] = normal(3, 8, 16, 128)
    cache.flush()
    q = normal(1, 8, 1, 128)
    far = runner.attend(q, cache, cache, kv_lens=[45], block_table=[pages])
    few = np.array(cache[pages])
    near = runner.matches_formula(q, few, few, kv_lens=[45], block_table=[[0, 1, 2]])
    np.testing.assert_array_equal(far[0], near[0])


@pytest.mark.parametrize("shape", [(5, 1, 1 << 22, 128), (1, 1, 5 << 22, 128)], ids=str)
def test_keys_past_4_gib_in_a_flat_cache(runner, tmp_path, shape):
    """Whether the batch's stride takes them there, or their own position."""
    cache = sparse(tmp_path / "cache.npy", shape)
    batch, keys = shape[0], shape[2]
    cache[:, :, -65:] = counting(batch, 1, 65, 128) + np.arange(batch).reshape(-1, 1, 1, 1)
    cache.flush()
    q = np.zeros((batch, 1, 1, 128))
    out, _ = runner.attend(q, cache, cache, kv_starts=[keys - 65] * batch, split_kv=2)
    np.testing.assert_array_equal(out, q + 32 + np.arange(batch).reshape(-1, 1, 1, 1))


@pytest.mark.parametrize("buffers", [1, 2])
@pytest.mark.parametrize(("k_depth", "v_depth"), [(1, 2), (2, 1)])
def test_k_and_v_stay_in_step_at_any_prefetch_depth(runner, buffers, k_depth, v_depth):
    """The simulator reports any race in LDS."""
    options = f"lds-buffers={buffers} k-prefetch={k_depth} v-prefetch={v_depth} tile-keys=32"
    q, k, v = inputs(rows=100, keys=230)
    runner.matches_formula(q, k, v, causal=True, align="bottom_right", options=options)


@pytest.mark.always()
@pytest.mark.parametrize(
    ("settings", "options"),
    [
        ("n_ctx=300 causal window_left=130", "tile-keys=32"),
        ("n_ctx=300 causal window_left=130", "tile-keys=32 lds-buffers=2 k-prefetch=2"),
        ("n_ctx=100 kv_lens", "tile-keys=32 lds-buffers=2"),
        (
            "n_ctx=200 causal page_size=48 align=bottom_right",
            "tile-keys=32 k-prefetch=0 v-prefetch=2",
        ),
        ("batch_size=4 n_ctx=70 kv_lens kv_starts split_kv=3", "tile-keys=32 v-prefetch=0"),
        ("n_ctx=150 d_head=128 d_value=32", "tile-rows=16 tile-keys=32 waves=1"),
    ],
)
def test_overlap_changes_no_bit(runner, settings, options):
    """With `both`, the scores of one loop's first block come from the loop before."""
    fixed = "matrix-size=16 key-waves=1 dim-waves=1"
    none, *others = (
        runner.verify(settings, "--options", f"{options} {fixed} overlap={overlap}")
        for overlap in ("none", "values", "both")
    )
    for other in others:
        np.testing.assert_equal(other, none)


@pytest.mark.parametrize("splits", [1, 4])
def test_a_sink_is_counted_once(runner, splits):
    q, k, v = np.zeros((1, 1, 1, 64)), normal(1, 1, 256, 64), np.ones((1, 1, 256, 64))
    out, lse = runner.attend(q, k, v, sinks=[np.log(256)], split_kv=splits)
    np.testing.assert_array_equal(out, 0.5)
    np.testing.assert_allclose(lse, np.log(512), rtol=1e-6)


@pytest.mark.always("cpu", "sim:gfx90a")
@pytest.mark.parametrize("options", ["exp=auto", "exp=exact"])
def test_many_weights_that_are_subnormal_in_f16_still_add_up(runner, options):
    """One key has weight 1, and a thousand have 4.5e-5. gfx90a's products flush subnormals."""
    q, k, v = np.zeros((1, 1, 1, 64)), np.zeros((1, 1, 1001, 64)), np.ones((1, 1, 1001, 64))
    q[..., 0], k[:, :, 0, 0], v[:, :, 0] = 8, 10, 0
    out, _ = runner.attend(q, k, v, split_kv=1, options=options)
    np.testing.assert_allclose(out, 1000 / (1000 + np.exp(10)), rtol=2e-3)


@pytest.mark.always(*CHIPS)
@pytest.mark.parametrize("element", ["f16", "bf16"])
def test_every_code_of_an_fp8_cache_is_widened_exactly(runner, element):
    codes = np.arange(256, dtype=np.uint8).view(ml_dtypes.float8_e4m3fn)
    v = codes.astype(np.float32).reshape(1, 1, 1, 256)
    q = np.zeros((1, 1, 1, 64))
    out, _ = runner.attend(q, q, v, type=element, kv_type="f8E4M3FN", out_type="f32")
    np.testing.assert_array_equal(out, v)
