"""A launch that fills the chip takes the tall kernel, and any other the usual one."""

import json

import pytest
from harness import generate, succeed

DYNAMIC = "lse batch_size=dynamic n_ctx_q=dynamic n_ctx_kv=dynamic n_head=8 n_kv_head=1"


def launches(tmp_path, chip, settings, *flags):
    stats = tmp_path / "stats.json"
    flags += ("--device", f"sim:{chip}", "--data", "spikes", "--verify", "--stats", stats)
    succeed("attn-run", "-", *flags, stdin=generate(settings))
    return json.loads(stats.read_text())["launches"]


@pytest.mark.parametrize(
    ("chip", "settings", "batch_size", "queries", "is_tall"),
    [
        ("gfx950", "d_head=128 type=bf16 causal align=bottom_right", 32, 530, True),
        ("gfx950", "d_head=128", 1, 530, False),
        ("gfx90a", "d_head=256", 6, 141, True),
        ("gfx942", "d_head=1024 type=bf16", 9, 141, True),
    ],
)
def test_a_launch_takes_one_kernel(tmp_path, chip, settings, batch_size, queries, is_tall):
    sizes = f"batch_size={batch_size},n_ctx_q={queries},n_ctx_kv=530"
    (launch,) = launches(tmp_path, chip, f"{DYNAMIC} {settings}", "--sizes", sizes, "--sample")
    assert (launch["kernel"].endswith("_tall"), launch["spills"]) == (is_tall, 0)


@pytest.mark.parametrize(
    ("chip", "settings", "prefetch"),
    [
        ("gfx950", "causal window_left=70", "k-prefetch=2 v-prefetch=2"),
        ("gfx942", "page_size=16", "k-prefetch=2 v-prefetch=1"),
        ("gfx1201", "kv_lens", ""),
    ],
)
def test_ping_pong_with_both_products_in_one_phase(tmp_path, chip, settings, prefetch):
    options = f"ping-pong=true overlap=both tile-rows=64 tile-keys=32 waves=4 {prefetch}"
    problem = f"batch_size=2 n_head=1 n_ctx=150 d_head=32 {settings}"
    assert launches(tmp_path, chip, problem, "--options", options)
