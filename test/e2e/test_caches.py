"""8-bit caches, factors for each token and vectorized caches, against NumPy on plain floats."""

import json

import formula
import ml_dtypes
import numpy as np
import pytest
from harness import CHIPS, Runner, generate, normal

PAGED = "batch_size=2 n_head=4 n_kv_head=2 page_size=16 max_pages=6 pages=12"
TABLE = np.arange(12)[::-1].reshape(2, 6)


def integers(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).integers(-128, 128, shape).astype(np.int8)


def factors(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).uniform(0.5, 1.5, shape).astype(np.float32) / 64


def vectorized(k, v, x):
    """From [pages, heads, page_size, d]."""
    pages, heads, keys, _ = k.shape
    return (
        k.reshape(pages, heads, keys, -1, x).swapaxes(2, 3),
        v.reshape(pages, heads, keys // x, x, -1).swapaxes(3, 4),
    )


def poison(cache, starts, lengths):
    """NaN in the keys of TABLE's two sequences that lie outside these bounds."""
    for pages, start, length in zip(TABLE, starts, lengths, strict=True):
        keys = np.r_[:start, length:96]
        cache[pages[keys // 16], :, keys % 16] = np.nan


@pytest.mark.parametrize("q_type", ["f16", "bf16", "f32"])
@pytest.mark.parametrize("kv_type", ["i8", "f8E5M2"])
def test_every_value_of_a_cache_is_read_exactly(anywhere, kv_type, q_type):
    """A row with one key is that key's value."""
    codes = np.arange(256, dtype=np.uint8)
    v = codes.view(np.int8 if kv_type == "i8" else ml_dtypes.float8_e5m2).astype(np.float32)
    # Some chips take a subnormal f16 as 0.
    v = np.where(np.isfinite(v) & (np.abs(v) >= 2**-14), v, 0).reshape(1, 4, 1, 64)
    mlir = generate(f"n_head=4 n_ctx=1 type={q_type} kv_type={kv_type} out_type=f32")
    (out,) = anywhere.run(mlir, [0 * v, v, v], "--verify", outputs=1)
    np.testing.assert_array_equal(out, v)


@pytest.mark.always("sim:gfx90a", "sim:gfx950")
@pytest.mark.parametrize("q_type", ["f16", "bf16"])
def test_every_e4m3_code_is_read_exactly_and_a_nan_stays_one(runner, q_type):
    v = np.arange(256, dtype=np.uint8).view(ml_dtypes.float8_e4m3fn).astype(np.float32)
    # In each of a word's four places.
    v = np.stack([np.roll(v, place) for place in range(4)]).reshape(1, 16, 1, 64)
    mlir = generate(f"n_head=16 n_ctx=1 type={q_type} kv_type=f8E4M3FN out_type=f32")
    zeros = np.zeros_like(v)
    np.testing.assert_array_equal(runner.run(mlir, [zeros, zeros, v], outputs=1)[0], v)


@pytest.mark.parametrize("v_type", ["f16", "bf16", "i8", "f8E4M3FN"])
def test_q_and_k_of_i8(anywhere, v_type):
    q, k, v = integers(1, 2, 40, 64), integers(1, 2, 90, 64), np.round(3 * normal(1, 2, 90, 64))
    scales = factors(1, 2, 40), factors(1, 2, 90)
    expected, lse = formula.attention(q * scales[0][..., None], k * scales[1][..., None], v)
    types = f"type=i8 v_type={v_type} out_type=f32"
    mlir = generate(f"n_head=2 n_ctx_q=40 n_ctx_kv=90 {types} q_scale=tokens k_scale=tokens lse")
    results = anywhere.run(mlir, [q, k, v, *scales], "--verify")
    epsilon = formula.EPSILON["bf16" if v_type == "bf16" else "f16"]
    np.testing.assert_allclose(results[0], expected, atol=epsilon * np.abs(v).max(), rtol=0)
    np.testing.assert_allclose(results[1], lse, atol=1e-4, rtol=0)


@pytest.mark.parametrize("layout", ["bhsd", "bshd", "thd", "vectorized"])
def test_a_paged_cache_with_a_factor_for_each_token(anywhere, layout):
    q, k, v = normal(2, 4, 3, 32), integers(12, 2, 16, 32), integers(12, 2, 16, 32, seed=1)
    scales = [64 * factors(2, 4, 3), factors(12, 2, 16), factors(12, 2, 16, seed=1)]
    pages = {"kv_lens": [77, 20], "block_table": TABLE}
    scaled = (x * scale[..., None] for x, scale in zip((q, k, v), scales, strict=True))
    expected, _ = formula.attention(*scaled, **pages)
    for scale in scales[1:]:
        poison(scale, [0, 0], pages["kv_lens"])
    lengths, settings = list(pages.values()), f"n_ctx_q=3 layout={layout}"
    if layout == "vectorized":
        (k, v), settings = vectorized(k, v, 16), "n_ctx_q=3 kv_layout=vectorized"
    elif layout != "bhsd":
        q, k, v, expected, *scales = (x.swapaxes(1, 2) for x in (q, k, v, expected, *scales))
    if layout == "thd":
        q, expected, scales[0] = (x.reshape(-1, *x.shape[2:]) for x in (q, expected, scales[0]))
        scales[0], settings = scales[0][None], "n_ctx_q=6 layout=thd"
        lengths.insert(1, [0, 3, 6])
    tokens = "q_scale=tokens k_scale=tokens v_scale=tokens"
    mlir = generate(f"{PAGED} d_head=32 kv_type=i8 {tokens} {settings}")
    (out,) = anywhere.run(mlir, [q, k, v, *lengths, *scales], "--verify", outputs=1)
    np.testing.assert_allclose(out, expected, atol=3 * 2**-10, rtol=0)


@pytest.mark.parametrize("types", ["type=f16 kv_type=i8", "type=f8E4M3FN", "type=f8E4M3FNUZ"])
@pytest.mark.parametrize("options", ["rescale-threshold=0", "rescale-threshold=8"])
def test_factors_of_v_may_have_any_size(runner, types, options):
    """They rise along one head and fall along the other, between far below f16 and far above."""
    q, k, v = (np.round(2 * normal(1, 2, 120, 32, seed=seed)) for seed in range(3))
    exponents = np.stack([np.linspace(-60, 60, 120), np.linspace(60, -60, 120)])[None]
    scale = np.float32(2**exponents * np.where(np.arange(120) % 3, 1, -1))
    scale[..., 50] = 0
    mlir = generate(
        f"n_head=2 n_ctx=120 d_head=32 {types} out_type=f32 causal scale=0.02 v_scale=tokens"
    )
    (out,) = runner.run(mlir, [q, k, v, scale], "--verify", "--options", options, outputs=1)
    values = v * scale[..., None]
    expected, _ = formula.attention(q, k, values, causal=True, scale=0.02)
    largest = np.maximum.accumulate(np.abs(values).max(-1, keepdims=True), axis=2)
    assert (np.abs(out - expected) <= formula.EPSILON[types.split()[0][5:]] * largest).all()


@pytest.mark.parametrize("kind", ["f16", "f32"])
@pytest.mark.parametrize("starts", [None, [21, 3]])
def test_padding_inside_a_vector_has_no_effect(anywhere, kind, starts):
    q, k, v = normal(2, 4, 5, 48), normal(12, 2, 16, 48), normal(12, 2, 16, 20, seed=1)
    clauses = {"kv_lens": [77, 6]} | ({"kv_starts": starts} if starts else {})
    clauses |= {"block_table": TABLE}
    expected, _ = formula.attention(q, k, v, **clauses, causal=True, align="bottom_right")
    for cache in (k, v):
        poison(cache, starts or [0, 0], clauses["kv_lens"])
    settings = f"n_ctx_q=5 d_head=48 d_value=20 type={kind} kv_layout=vectorized"
    mlir = generate(f"{PAGED} {settings} causal align=bottom_right {'kv_starts' * bool(starts)}")
    inputs = [q, *vectorized(k, v, 8 if kind == "f16" else 4), *clauses.values()]
    (out,) = anywhere.run(mlir, inputs, "--verify", outputs=1)
    np.testing.assert_allclose(out, expected, atol=4e-3, rtol=0)


@pytest.mark.parametrize(
    "settings",
    [
        "n_ctx_q=200 page_size=16 causal",
        "n_ctx_q=200 page_size=16 causal d_head=128 kv_type=i8 k_scale=tokens v_scale=tokens",
        "n_ctx_q=200 page_size=8 causal window_left=45 kv_starts",
        "n_ctx_q=70 page_size=64 causal window_left=45 kv_starts split_kv=1",
        "n_ctx_q=1 page_size=48 window_left=100 split_kv=3 kv_type=f8E4M3FN k_scale",
        "n_ctx_q=70 page_size=32 mask=qxk kv_starts options=map-blocks=true memrefs=strided",
        "n_ctx_q=90 page_size=16 layout=thd causal type=f8E4M3FN",
    ],
)
def test_a_vectorized_cache_combines_with_other_clauses(runner, settings):
    sizes = "batch_size=2 n_head=4 n_kv_head=2 n_ctx_kv=300 align=bottom_right"
    runner.verify(f"{sizes} kv_layout=vectorized {settings}")


@pytest.mark.parametrize("chip", CHIPS)
def test_a_vectorized_cache_is_loaded_as_widely_as_a_plain_one(tmp_path, chip):
    def count(settings):
        mlir, stats = generate(f"n_ctx=256 d_head=128 page_size=16 {settings}"), tmp_path / "s.json"
        Runner(chip, tmp_path).run(mlir, (), "--data=full-lengths", "--stats", stats, outputs=0)
        return json.loads(stats.read_text())["launches"][0]["loops"][0]["per_iteration"]

    plain, cut = count(""), count("kv_layout=vectorized")
    assert cut["classes"]["vmem"] <= plain["classes"]["vmem"]
    assert cut["lds_conflict_cycles"] == 0


def test_a_row_keeps_its_bits_in_a_vectorized_cache_with_factors(runner):
    """The first row of a prefill, whose block goes on to keys with far larger factors."""
    q = normal(2, 4, 40, 32)
    k, v = vectorized(integers(12, 2, 16, 32), integers(12, 2, 16, 32, seed=1), 16)
    scales = factors(12, 2, 16), factors(12, 2, 16, seed=1)
    scales[1][TABLE[:, 3], :, 6:] *= 1000
    settings = f"{PAGED} d_head=32 kv_type=i8 kv_layout=vectorized k_scale=tokens v_scale=tokens"
    settings += " causal align=bottom_right window_left=33 split_kv=1 out_type=f32"

    def first_row(rows):
        inputs = [q[:, :, :rows], k, v, [53 + rows] * 2, TABLE, *scales]
        (out,) = runner.run(generate(f"{settings} n_ctx_q={rows}"), inputs, "--verify", outputs=1)
        return out[:, :, 0].tobytes()

    assert first_row(1) == first_row(40)
