"""What only sm_90 has. These run with ATTN_TEST_DEVICES=cuda; without a GPU they are compiled."""

import os

import numpy as np
import pytest
from harness import Runner, generate, normal, succeed

HAS_GPU = "cuda" in os.environ.get("ATTN_TEST_DEVICES", "").split(",")
needs_gpu = pytest.mark.skipif(not HAS_GPU, reason="needs ATTN_TEST_DEVICES=cuda")
FP8 = "type=f8E4M3FN out_type=bf16"
DYNAMIC = "n_ctx_q=dynamic n_ctx_kv=dynamic"
PRODUCER, NARROW, TF32 = "setmaxnreg", "f32.e4m3.e4m3", "tf32.tf32"


@pytest.mark.parametrize(
    ("settings", "options", "instruction"),
    [
        ("lse d_head=128 causal window_left=300", "producer=true", PRODUCER),
        ("lse d_head=64 type=bf16 kv_lens q_lens", "producer=true lds-buffers=1", PRODUCER),
        ("lse d_head=192 d_value=128 type=bf16 causal", "producer=true tile-keys=128", PRODUCER),
        ("lse d_head=64 mask=qxk", "producer=true map-blocks=true", PRODUCER),
        ("backward d_head=64 causal", "producer=true", PRODUCER),
        ("lse d_head=512 causal", "", PRODUCER),
        ("lse d_head=1024 type=bf16 kv_lens", "", PRODUCER),
        ("lse d_head=1024", "tile-keys=16", PRODUCER),
        ("lse d_head=576 d_value=512 v_slice=0 page_size=64 type=bf16", "", PRODUCER),
        ("lse d_head=593 d_value=593 v_slice=0", "", "wgmma"),
        ("lse d_head=128 n_ctx_q=1 page_size=16 kv_type=f8E4M3FN", "", PRODUCER),
        (f"{FP8} d_head=128", "", NARROW),
        (f"{FP8} d_head=64 causal window_left=400 sinks", "", NARROW),
        (f"{FP8} d_head=96 page_size=16 q_lens softcap=20", "", NARROW),
        (f"{FP8} d_head=128 {DYNAMIC} q_scale=scalar v_scale=scalar", "", NARROW),
        (f"{FP8} d_head=64 layout=thd causal align=bottom_right", "producer=false", NARROW),
        ("lse type=f32 d_head=64 causal", "", TF32),
        ("lse type=f32 d_head=7 n_ctx_q=1 kv_lens", "", TF32),
        ("backward type=f32 d_head=32 causal", "", TF32),
    ],
)
def test_schedules(tmp_path, settings, options, instruction):
    mlir = generate(f"batch_size=2 n_head=2 n_kv_head=1 n_ctx=700 {settings}")
    flags = ("--options", options)
    ptx = succeed("attn-compile", "-", "--chip", "sm_90", "--emit", "ptx", *flags, stdin=mlir)
    assert instruction in ptx
    for data in ("plain", "nan-padding,spikes", "large-logits") if HAS_GPU else ():
        Runner("cuda", tmp_path).run(mlir, (), "--verify", "--data", data, *flags, outputs=0)


def attend_in_fp8(tmp_path, q, k, v):
    sizes = f"n_head=1 n_ctx_q={q.shape[2]} n_ctx_kv={k.shape[2]} d_head={q.shape[3]} scale=1"
    mlir = generate(f"{FP8} {sizes}")
    assert NARROW in succeed("attn-compile", "-", "--chip", "sm_90", "--emit", "ptx", stdin=mlir)
    return Runner("cuda", tmp_path).run(mlir, (q, k, v), "--verify", outputs=1)[0]


@needs_gpu
def test_narrow_sums_keep_many_small_weights(tmp_path):
    q, k = np.zeros((2, 1, 1, 16384, 64), np.float32)
    v = np.ones_like(k)
    q[..., 0], k[..., 0, 0], v[..., 0, :] = 1, 12, 0
    np.testing.assert_allclose(attend_in_fp8(tmp_path, q, k, v), 0.0915, rtol=0.07)


@needs_gpu
def test_large_scores_are_summed_exactly(tmp_path):
    """Beside 65,536 a narrow sum loses the 1 that tells the keys apart."""
    q, k, v = np.zeros((3, 1, 1, 256, 64), np.float32)
    q[..., 200, 0] = k[..., 0] = 256
    q[..., 200, 1] = k[..., ::2, 1] = v[..., ::2, :] = 1
    expected = np.full(v.shape, 0.5)
    expected[..., 200, :] = np.e / (1 + np.e)
    np.testing.assert_allclose(attend_in_fp8(tmp_path, q, k, v), expected, rtol=2**-7)


@needs_gpu
@pytest.mark.parametrize("value", [np.inf, np.finfo(np.float32).max / 256, 1 + 2.0**-23])
def test_halves_of_f32_keep_its_range_and_its_last_place(tmp_path, value):
    q, k, v = (normal(1, 1, 64, 32, seed=seed) for seed in range(3))
    v[..., 5] = value
    out, _ = Runner("cuda", tmp_path).attend(q, k, v, type="f32")
    np.testing.assert_allclose(out[..., 5], value, rtol=2**-21)
