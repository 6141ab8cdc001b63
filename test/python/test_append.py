"""`append_kv`, and the attention that reads what it wrote."""

import attn_mlir
import ml_dtypes
import numpy as np
import pytest
from support import SIM, assert_right, random

TABLE = np.int32([[2, 0]])
SLOTS = np.r_[8:12, 0:3]


@pytest.mark.parametrize("device", ["ref", "cpu", SIM])
@pytest.mark.parametrize("layout", ["bhsd", "bshd"])
def test_attention_reads_what_was_appended(layout, device):
    order = (0, 1, 2, 3) if layout == "bhsd" else (0, 2, 1, 3)
    q, k, v = random(1, 4, 1, 16), random(1, 2, 7, 16), random(1, 2, 7, 16, seed=1)
    caches = [np.full((3, 2, 4, 16), np.nan, np.float16).transpose(order) for _ in "kv"]
    old = (x[:, :, :5].transpose(order) for x in (k, v))
    attn_mlir.append_kv(*caches, *old, SLOTS[None, :5], layout=layout, device=device)
    packed = (x[0, :, 5:].swapaxes(0, 1) for x in (k, v))
    attn_mlir.append_kv(*caches, *packed, SLOTS[5:].tolist(), device=device)
    pages = {"block_table": TABLE, "kv_lens": [7], "layout": layout}
    out = attn_mlir.attention(q.transpose(order), *caches, **pages, device="ref")
    assert_right(out.transpose(order), q, k, v)


@pytest.mark.parametrize("device", ["cpu", SIM])
def test_a_latent_cache_of_fp8(device):
    cache, k = np.zeros((3, 4, 24), ml_dtypes.float8_e5m2), random(2, 24)
    attn_mlir.append_kv(cache, None, k, None, np.int16([9, -1]), k_scale=0.25, device=device)
    assert (cache[2, 1] == (4 * k[0]).astype(cache.dtype)).all()
    assert np.count_nonzero(cache.astype(np.float32).any(-1)) == 1


def test_sizes_do_not_recompile(cache):
    before = attn_mlir.cache_info().compiled
    for tokens, pages, page_size in [(2, 3, 4), (1, 1, 9), (0, 5, 3)]:
        k_cache, k = np.zeros((pages, page_size, 2, 16), np.float16), random(tokens, 2, 16)
        attn_mlir.append_kv(k_cache, None, k, None, np.arange(tokens))
        assert (k_cache[0, :tokens] == k).all()
    assert attn_mlir.cache_info().compiled == before + 1


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"slots": [0, 12]}, r"slots\[1\] is 12, but the cache has 12 slots"),
        ({"slots": [0]}, r"tokens of k \(2\) differs from tokens of slots \(1\)"),
        ({"v": None}, "v and v_cache go together"),
        ({"v_cache": np.zeros((2, 4, 2, 16), np.float16)}, "pages of v_cache"),
        ({"k_cache": np.zeros((3, 2, 2, 16), np.float16)}, 'say layout="bhsd"'),
        ({"k_cache": np.broadcast_to(np.float16(0), (3, 4, 2, 16))}, "cannot be written"),
        ({"k_scale": np.ones(3, np.float32)}, "n_kv_head of k_scale"),
        ({"k_scale": np.ones((3, 5, 2), np.float32)}, "page_size of k_scale"),
        ({"compute_scales": True}, "needs a scale to write"),
        ({"kv_layout": "vectorized"}, "k_cache has rank 4, expected 5"),
    ],
)
def test_bad_arguments_write_nothing(changes, message):
    caches = np.zeros((2, 3, 4, 2, 16), np.float16)
    good = {"k_cache": caches[0], "v_cache": caches[1], "slots": [0, 1]}
    with pytest.raises(ValueError, match=message):
        attn_mlir.append_kv(**good | {"k": random(2, 2, 16), "v": random(2, 2, 16)} | changes)
    assert not caches.any()


@pytest.mark.parametrize("device", ["cpu", SIM])
def test_a_vectorized_int8_cache_with_computed_scales(device):
    q, k, v = random(1, 4, 1, 32), random(20, 2, 32), random(20, 2, 24)
    caches = np.zeros((3, 2, 2, 16, 16), np.int8), np.zeros((3, 2, 1, 24, 16), np.int8)
    scales = np.full((2, 3, 2, 16), np.nan, np.float32)
    how = {"kv_layout": "vectorized", "k_scale": scales[0], "v_scale": scales[1], "device": device}
    attn_mlir.append_kv(*caches, k, v, np.r_[32:48, 0:4], compute_scales=True, **how)
    out = attn_mlir.attention(q, *caches, block_table=TABLE, kv_lens=[20], **how)
    steps = [np.abs(np.float32(x)).max(-1, keepdims=True) / 127 for x in (k, v)]
    k, v = (np.rint(x / step) * step for x, step in zip((k, v), steps, strict=True))
    assert out.dtype == np.float16
    assert_right(out, q, k.swapaxes(0, 1)[None], v.swapaxes(0, 1)[None])
