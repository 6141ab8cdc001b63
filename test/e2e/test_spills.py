"""A kernel that spills registers draws a warning, and no other does."""

import re

import pytest
from harness import call, generate

FLAGS = {
    "attn-compile": ["--chip=gfx1100", "--emit=asm"],
    "attn-opt": ["--attn-to-amdgpu=chip=gfx1100"],
}


@pytest.mark.parametrize("tool", FLAGS)
def test_a_spill_is_reported_at_its_op(tool):
    done = call(tool, "-", *FLAGS[tool], stdin=generate("n_ctx=128 d_head=256 type=f32"))
    assert done.returncode == 0
    (size,) = re.findall(r"<stdin>:6:10: warning: the kernel spills (\d+) bytes", done.stderr)
    assert tool != "attn-compile" or f".private_segment_fixed_size: {size}\n" in done.stdout
    assert call(tool, "-", *FLAGS[tool], stdin=generate("n_ctx=16")).stderr == ""


@pytest.mark.parametrize(
    ("chip", "settings"),
    [
        # Waves that share the keys join their outputs in several rounds.
        ("gfx1201", "layout=thd n_head=3 n_kv_head=1 batch_size=2 n_ctx_q=2 softcap=1.5"),
        # Each element is a load.
        ("gfx90a", "n_ctx_q=dynamic d_head=71 d_value=165 causal position_stride=35 split_kv=2"),
        ("gfx1100", "n_head=8 n_kv_head=1 n_ctx_q=2 d_head=80 d_value=119 page_size=96"),
        # Several tiles lie beside the scores.
        ("gfx942", "n_ctx_q=200 window_left=31 mask=qxk bias=qxk visible=causal split_kv=1"),
    ],
)
def test_default_tiles_leave_room_for(chip, settings):
    mlir = generate(f"d_head=128 n_ctx_kv=766 align=top_left {settings}")
    done = call("attn-compile", "-", f"--chip={chip}", "--emit=asm", stdin=mlir)
    assert set(re.findall(r"vgpr_spill_count: (\d+)", done.stdout)) == {"0"}
