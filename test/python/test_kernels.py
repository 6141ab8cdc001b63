"""What `compile` takes, and what its kernels give."""

import subprocess

import attn_mlir
import numpy as np
import pytest
from support import BUILD, ROOT, SIM, assert_right, qkv, random

DECODE = ROOT / "examples" / "decode.mlir"


def test_every_stage():
    kernel = attn_mlir.compile(*qkv(), split_kv=2, device=SIM)
    marks = {
        "attention": "attn.attention",
        "split": "attn.partial_attention",
        "blockwise": "attn.load_tile",
        "gpu": "gpu.module",
        "llvm": "amdgpu_kernel",
        "header": "hipModuleLaunchKernel",
    }
    for stage, mark in marks.items():
        assert mark in kernel.ir(stage)
    assert "v_mfma" in kernel.assembly
    assert kernel.manifest["chip"] == "gfx942"
    with pytest.raises(ValueError, match="stage must be one of"):
        kernel.ir("linalg")


def test_the_code_object_is_the_tools(tmp_path):
    command = [BUILD / "bin" / "attn-compile", DECODE, "--chip", "gfx1100", "-o", tmp_path / "k"]
    subprocess.run(command, check=True)
    kernel = attn_mlir.compile(DECODE, chip="gfx1100")
    assert kernel.code_object == (tmp_path / "k").read_bytes()
    with pytest.raises(ValueError, match="compile for a device"):
        kernel()


def test_stats_count_the_run():
    kernel = attn_mlir.compile(*qkv(batch=1), split_kv=1, device=SIM)
    one, three = kernel.stats(), kernel.stats(*qkv(batch=3))
    assert three["matrix_instructions"] == 3 * one["matrix_instructions"] > 0
    drawn = kernel.stats(batch_size=3, n_ctx_q=5, n_ctx_kv=19)
    assert drawn["instructions"] == three["instructions"]
    assert one["launches"][0]["kernel"] in kernel.profile()
    with pytest.raises(ValueError, match="no code object"):
        attn_mlir.compile(*qkv(), device="ref").stats()


def test_an_attention_kernel_takes_new_lengths_and_nothing_else():
    kernel = attn_mlir.compile(*qkv(), kv_lens=[19, 4], device=SIM)
    assert_right(kernel(*qkv()), *qkv(), kv_lens=[19, 4])
    longer = qkv(batch=1, n_q=9, n_kv=70)
    assert_right(kernel(*longer, kv_lens=[66]), *longer, kv_lens=[66])
    with pytest.raises(ValueError, match="compiled for other types"):
        kernel(*qkv(dtype=np.float32))


@pytest.mark.parametrize("device", ["cpu", SIM])
def test_a_function_from_settings(device):
    settings = dict(batch_size=2, n_head=4, n_kv_head=2, n_ctx="dynamic", d_head=16, lse=True)
    out, lse = attn_mlir.compile(device=device, **settings)(*qkv())
    assert_right(out, *qkv(), lse)


def test_a_function_from_text():
    kernel = attn_mlir.compile(DECODE.read_text(), device="ref")
    q, k, lens = random(2, 8, 1, 128), random(2, 2, 9, 128), np.int32([9, 4])
    assert_right(kernel(q, k, k, lens), q, k, k, kv_lens=lens)
    with pytest.raises(ValueError, match="has 4 arguments"):
        kernel(q, k, k)


def test_a_function_never_writes_read_only_memory():
    kernel = attn_mlir.compile(n_ctx=4, d_head=8, memrefs="dense", device="ref")
    x, out = random(1, 1, 4, 8), np.zeros((1, 1, 4, 8), np.float16)
    assert kernel(x, x, x, out) is None
    assert_right(out, x, x, x)
    out.flags.writeable = False
    with pytest.raises(ValueError, match="argument 3 is an output"):
        kernel(x, x, x, out)


def test_remarks_are_warnings(cache):
    with pytest.warns(UserWarning, match="remark"):
        attn_mlir.compile(*qkv(), device=SIM, options="remarks=true")
    assert not cache.exists()
