"""`attn.append_kv`, against a scatter in NumPy."""

import ml_dtypes
import numpy as np
import pytest
from harness import generate, normal, succeed

EIGHT_BITS = {
    "f8E4M3FN": (ml_dtypes.float8_e4m3fn, -448, 448),
    "f8E4M3FNUZ": (ml_dtypes.float8_e4m3fnuz, -240, 240),
    "f8E5M2": (ml_dtypes.float8_e5m2, -57344, 57344),
    "i8": (np.int8, -128, 127),
}
PAGED = "append_kv layout=thd n_kv_head=2 page_size=16 pages=3"
SLOTS = np.array([47, -1, 0, 17, -(2**31), 16])


def scattered(cache, rows):
    """The cache is [pages, page_size, ...]."""
    flat = cache.reshape(-1, *cache.shape[2:]).copy()
    flat[SLOTS[SLOTS >= 0]] = rows[SLOTS >= 0]
    return flat.reshape(cache.shape)


def quantized(x, name):
    dtype, low, high = EIGHT_BITS[name]
    x = np.clip(x, low, high)
    return (np.nan_to_num(np.rint(x)) if name == "i8" else x).astype(dtype).astype(np.float32)


@pytest.mark.parametrize("slot_type", ["i32", "i64"])
def test_tokens_go_to_their_slots_and_nothing_else_changes(anywhere, slot_type):
    rows, caches = [normal(6, 2, d) for d in (40, 7)], [normal(3, 16, 2, d) for d in (40, 7)]
    mlir = generate(f"{PAGED} n_ctx_q=6 d_head=40 d_value=7 slot_type={slot_type}")
    results = anywhere.run(mlir, [*rows, SLOTS, *caches], "--verify")
    for result, cache, new in zip(results, caches, rows, strict=True):
        np.testing.assert_array_equal(result, scattered(cache, new))


def test_a_vectorized_cache(anywhere):
    k, v, zeros = normal(6, 2, 24), normal(6, 2, 5), np.zeros((3, 16, 2, 24), np.float32)
    k_cache = scattered(zeros, k).reshape(3, 16, 2, 3, 8).transpose(0, 2, 3, 1, 4)
    v_cache = scattered(zeros[..., :5], v).reshape(3, 2, 8, 2, 5).transpose(0, 3, 1, 4, 2)
    mlir = generate(f"{PAGED} n_ctx_q=6 d_head=24 d_value=5 kv_layout=vectorized")
    results = anywhere.run(mlir, [k, v, SLOTS, 0 * k_cache, 0 * v_cache], "--verify")
    np.testing.assert_array_equal(results[0], k_cache)
    np.testing.assert_array_equal(results[1], v_cache)


@pytest.mark.parametrize("name", EIGHT_BITS)
def test_every_f16_is_scaled_rounded_and_saturated(anywhere, name):
    k = np.arange(2**16, dtype=np.uint16).view(np.float16).reshape(256, 1, 256).repeat(2, 1)
    scale = np.float32([0.5, 3])
    sizes = "n_kv_head=2 n_ctx=256 d_head=256 d_value=0"
    mlir = generate(f"append_kv layout=thd {sizes} kv_type={name} k_scale=h")
    inputs = [k, np.arange(256), scale, np.zeros(k.shape, np.float32)]
    (cache,) = anywhere.run(mlir, inputs, "--verify", outputs=1)
    with np.errstate(invalid="ignore"):
        np.testing.assert_array_equal(cache, quantized(k / scale[:, None], name))


@pytest.mark.parametrize("name", ["i8", "f8E4M3FN"])
def test_computed_scales_make_each_row_fill_the_type(anywhere, name):
    k = normal(6, 2, 40) * np.float32(4.0 ** np.arange(6))[:, None, None]
    k[2, 1] = 0
    scale = np.maximum(np.abs(k).max(-1) / np.float32(EIGHT_BITS[name][2]), np.float32(2**-126))
    before = np.ones((3, 16, 2, 40), np.float32), np.ones((3, 16, 2), np.float32)
    mlir = generate(f"{PAGED} n_ctx_q=6 d_head=40 d_value=0 kv_type={name} compute_scales")
    cache, scales = anywhere.run(mlir, [k, SLOTS, *before], "--verify")
    np.testing.assert_array_equal(scales, scattered(before[1], scale))
    expected = quantized(k / scale[..., None], name)
    np.testing.assert_array_equal(cache, scattered(before[0], expected))


def test_a_slot_past_the_cache_is_refused_on_the_host(ref):
    mlir = generate(f"{PAGED} n_ctx_q=2 d_value=0")
    message = ref.refusal(mlir, ["random", np.array([0, 48]), "random"])
    assert "slots[1] is 48, but the cache has 48 slots" in message


def test_a_kernel_skips_a_slot_past_the_cache(runner):
    """Blockwise IR has no op left for the host to check."""
    if runner.device == "ref":
        pytest.skip("ref refuses it")
    mlir = generate(f"{PAGED} n_ctx_q=4 d_value=0 slot_type=i64")
    blockwise = succeed("attn-opt", "--attn-to-blockwise", stdin=mlir)
    k, expected = normal(4, 2, 64), np.zeros((3, 16, 2, 64), np.float32)
    (cache,) = runner.run(blockwise, [k, np.array([48, 2**32, 2**32 + 1, 5]), expected], outputs=1)
    expected[0, 5] = k[3]
    np.testing.assert_array_equal(cache, expected)
