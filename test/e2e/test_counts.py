"""Counted figures of a few kernels, so that a change that makes them worse fails."""

import json
import re

import numpy as np
import pytest
from harness import generate, succeed

PREFILL = "n_ctx_q=128 n_ctx_kv=2048 d_head=128"
SERVING = "batch_size=dynamic n_head=32 n_kv_head=8 n_ctx=dynamic d_head=128"


def stats(tmp_path, chip, settings, options=""):
    path = tmp_path / "stats.json"
    flags = ("--device", f"sim:{chip}", "--options", options, "--stats", path)
    succeed("attn-run", "-", *flags, stdin=generate(settings))
    return json.loads(path.read_text())


def iteration(figures):
    return figures["launches"][0]["loops"][0]["per_iteration"]


def assembly(chip, settings, options=""):
    flags = ("--chip", chip, "--options", options, "--emit", "asm", "-o", "-")
    return succeed("attn-compile", "-", *flags, stdin=generate(settings))


@pytest.mark.parametrize(
    ("chip", "element", "wave_size", "most"),
    [
        ("gfx942", "f16", 64, 4.85),
        ("gfx942", "bf16", 64, 4.85),
        ("gfx950", "f16", 64, 4.3),
        ("gfx1201", "f16", 32, 5.5),
    ],
)
def test_valu_instructions_for_each_score(tmp_path, chip, element, wave_size, most):
    loop = iteration(stats(tmp_path, chip, f"{PREFILL} type={element} split_kv=1 scale=0.01"))
    scores = loop["matrix_flops"] / (4 * 128 * wave_size)
    assert 4 <= loop["valu_instructions"] / scores <= most
    assert loop["lds_conflict_cycles"] == 0


@pytest.mark.parametrize("chip", ["gfx90a", "gfx942", "gfx950", "gfx1100", "gfx1201"])
@pytest.mark.parametrize(
    "settings",
    [
        "n_ctx=4096 d_head=64 causal",
        "n_ctx=4096 d_head=128 causal window_left=1023 kv_lens align=top_left",
        f"{SERVING} layout=thd page_size=16 causal align=bottom_right",
        "n_ctx=4096 d_head=128 page_size=16 causal align=bottom_right",
        "n_ctx=4096 d_head=128 page_size=48 causal align=bottom_right",
        f"{SERVING} n_ctx_q=1 page_size=48",
        f"{SERVING} n_ctx_q=1 kv_lens",
        "batch_size=64 n_head=32 n_kv_head=8 n_ctx_q=1 n_ctx_kv=8192 d_head=128 kv_lens",
        "batch_size=32 n_head=32 n_ctx=512 d_head=1024",
        "batch_size=4 n_head=32 n_ctx=4096 d_head=128 type=f8E4M3FN causal",
    ],
)
def test_no_spills_and_no_loop_over_lanes(chip, settings):
    """LLVM loops over the lanes of a load whose descriptor has strayed into vector registers."""
    code = assembly(chip, settings)
    assert not re.search(r"s_xor_b\d+ exec\w*, exec.*\n\s*s_cbranch_execnz", code)
    counts = [line.split() for line in code.splitlines() if "spill_count" in line]
    assert {tuple(count) for count in counts} == {
        (".sgpr_spill_count:", "0"),
        (".vgpr_spill_count:", "0"),
    }


@pytest.mark.parametrize("chip", ["gfx942", "gfx950"])
@pytest.mark.parametrize("d_head", [64, 128])
def test_guards_add_nothing_to_the_key_loop(tmp_path, chip, d_head):
    settings = f"n_ctx_q=128 n_ctx_kv=1024 d_head={d_head} split_kv=1"
    guarded, bare = (stats(tmp_path, chip, settings, f"guards={g}") for g in ("always", "never"))
    assert iteration(guarded)["instructions"] == iteration(bare)["instructions"]
    assert guarded["instructions"] > bare["instructions"]


@pytest.mark.parametrize("cache", ["", "page_size=16 kv_type=f8E4M3FNUZ"])
def test_decode_reads_its_cache_once(tmp_path, cache):
    keys = 4096
    (tmp_path / "in.mlir").write_text(
        generate(f"n_head=4 n_kv_head=1 n_ctx_q=1 n_ctx_kv={keys} d_head=128 split_kv=4 {cache}")
    )
    inputs = []
    if cache:
        arrays = {"q": (1, 4, 1, 128), "k": (256, 1, 16, 128), "v": (256, 1, 16, 128)}
        for name, shape in arrays.items():
            np.save(tmp_path / f"{name}.npy", np.zeros(shape, np.float32))
        np.save(tmp_path / "lens.npy", np.array([keys], np.int32))
        inputs = [f"--input={tmp_path / name}.npy" for name in (*arrays, "lens")]
    flags = ("--device", "sim:gfx942", "--stats", tmp_path / "stats.json")
    succeed("attn-run", tmp_path / "in.mlir", *flags, *inputs)
    read = json.loads((tmp_path / "stats.json").read_text())["global_bytes_read"]
    others = 32 << 10  # Each split's queries and page numbers, and the partial results.
    assert 0 <= read - 2 * keys * 128 * (1 if cache else 2) <= others


def test_hidden_blocks_are_not_visited(tmp_path):
    options = "tile-rows=128 tile-keys=64"
    full, causal, window = (
        stats(tmp_path, "gfx942", f"n_ctx=1024 {mask}", options)["matrix_instructions"]
        for mask in ("", "causal", "causal window_left=128")
    )
    # Of 8 tiles by 16 blocks: those up to the diagonal, and at most 4 for each tile.
    assert (causal, window) == (full * 72 / 128, full * 30 / 128)


# The backward

BACKWARD = "backward type=bf16"
TRAINING = "batch_size=dynamic n_head=32 n_kv_head=8 n_ctx=dynamic layout=thd align=bottom_right"


@pytest.mark.parametrize("chip", ["gfx90a", "gfx942", "gfx950", "gfx1100", "gfx1201"])
@pytest.mark.parametrize(
    "settings",
    [
        "n_ctx=4096 d_head=64",
        "n_ctx=4096 d_head=64 causal softcap=30",
        "n_ctx=4096 d_head=96 causal",
        "n_ctx=4096 d_head=128 causal dropout=0.1",
        "n_ctx=4096 d_head=128 causal window_left=1023 kv_lens align=top_left",
        f"{TRAINING} d_head=128 causal",
        "n_ctx=4096 d_head=192 d_value=128 causal",
        "n_ctx=4000 d_head=256 n_head=8 n_kv_head=2 causal",
    ],
)
def test_the_backward_has_no_spills(chip, settings):
    code = assembly(chip, f"{BACKWARD} {settings}")
    assert [line.split()[1] for line in code.splitlines() if "spill_count" in line] == ["0"] * 4


def hot_iterations(figures):
    return [launch["loops"][0]["per_iteration"] for launch in figures["launches"]]


@pytest.mark.parametrize("chip", ["gfx90a", "gfx942", "gfx950", "gfx1100", "gfx1201"])
def test_guards_add_nothing_to_the_backwards_loops(tmp_path, chip):
    settings = f"{BACKWARD} n_ctx=512 d_head=64"
    guarded, bare = (stats(tmp_path, chip, settings, f"guards={g}") for g in ("always", "never"))
    for with_guards, without in zip(hot_iterations(guarded), hot_iterations(bare), strict=True):
        for kind in ("valu", "salu", "branch"):
            assert with_guards["classes"][kind] <= without["classes"][kind]
    assert guarded["instructions"] != bare["instructions"]


@pytest.mark.parametrize(("chip", "busy"), [("gfx942", 0.83), ("gfx950", 0.58)])
def test_the_loop_for_dk_and_dv(tmp_path, chip, busy):
    loop = stats(tmp_path, chip, f"{BACKWARD} n_ctx_q=2048 n_ctx_kv=128 d_head=128")
    loop = loop["launches"][1]["loops"][0]
    counts = loop["per_iteration"]
    scores = counts["matrix_flops"] / (8 * 128 * 64)
    assert counts["valu_instructions"] / scores <= 8
    # A wave's share of q and d_out, and two words a lane of the statistics for each 16 scores.
    assert counts["global_bytes_read"] / scores <= 256 + 32
    assert counts["lds_conflict_cycles"] == 0
    assert loop["matrix_busy"] >= busy
