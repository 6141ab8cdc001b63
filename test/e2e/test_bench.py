"""The parts of the benchmark that need neither Triton nor IREE."""

import numpy as np
import pytest

from bench import data, gradients, ours, tables
from bench.aiter import published
from bench.results import Cell, Results, least_seconds, valu_per_score
from bench.shapes import SHAPES, Shape
from bench.tools import Failed

MI300X = {
    "megahertz": 2100,
    "gigabytes_per_second": 5300,
    "simds": 1216,
    "flops_16_bit_per_simd_cycle": 512,
    "matrix_blocked_cycles": 4,
    "vector_cycles": 4,
    "transcendental_cycles": 16,
}


def test_the_ceilings_are_the_chips_peak_rate_and_the_bandwidth_that_it_reaches():
    prefill, decode = SHAPES["full-4k-d128"], SHAPES["decode-b64-128k-flat"]
    assert prefill.flops / least_seconds(prefill, MI300X) == pytest.approx(1307e12, 1e-3)
    assert decode.cache_bytes / least_seconds(decode, MI300X) == pytest.approx(4.187e12, 1e-3)


def test_the_table_takes_the_best_peer_and_marks_a_miss():
    def stats(time):
        launches = [{"loops": [], "modelled_cycles": time}]
        return {"modelled_nanoseconds": time, "machine": MI300X, "spills": 0, "launches": launches}

    figures = {"attn": stats(2.5e6), "Triton": stats(4e6), "IREE": stats(9e6), "AITER": stats(3e6)}
    cell = Cell("gfx942", "full-1k-d128", "f16", figures)
    assert cell.ratio == pytest.approx(1.2)
    assert f"1.20 ({cell.ceiling:.2f}) **missed**" in tables.markdown(Results([cell]))


def test_no_peer_is_timed_below_the_chips_limits():
    figures = {"Triton": {"modelled_nanoseconds": 1, "machine": MI300X}}
    assert Cell("gfx942", "vit-197", "f16", figures).ceiling == 1


def test_the_check_follows_the_layout_and_the_size_of_values(tmp_path):
    shape = Shape("small", 2, 9, 16, 4, 2, queries=5, value_size=8, layout="bshd")
    inputs = data.Inputs(shape, "f16", tmp_path)
    q, k, v = (np.load(path).astype(np.float32).swapaxes(1, 2) for path in inputs.qkv("gfx942"))
    weights = np.exp(q @ k.repeat(2, 1).mT / 4)
    out = (weights @ v.repeat(2, 1) / weights.sum(3, keepdims=True)).astype(np.float16)
    np.save(tmp_path / "right.npy", out.swapaxes(1, 2).copy())
    np.save(tmp_path / "wrong.npy", out)
    data.check(inputs, "gfx942", tmp_path / "right.npy", sampled=False)
    with pytest.raises(Failed, match="differs"):
        data.check(inputs, "gfx942", tmp_path / "wrong.npy", sampled=False)


@pytest.mark.parametrize("sampled, message", [(False, "differs"), (True, "wrote no row")])
def test_the_check_refuses_a_result_of_zeros(tmp_path, sampled, message):
    inputs = data.Inputs(Shape("small", 1, 32, 16, 1, 1), "f16", tmp_path)
    with pytest.raises(Failed, match=message):
        data.check(inputs, "gfx942", inputs.output("out", "f16", inputs.q_sizes), sampled)


def test_the_check_knows_causal_from_full(tmp_path):
    full, causal = (
        data.Inputs(Shape("small", 1, 32, 16, 1, 1, causal=flag), "f16", tmp_path)
        for flag in (False, True)
    )
    q, k, v = (np.load(path).astype(np.float32) for path in full.qkv("gfx942"))
    weights = np.exp(q @ k.swapaxes(2, 3) / 4)
    np.save(tmp_path / "out.npy", (weights @ v / weights.sum(3, keepdims=True)).astype(np.float16))
    data.check(full, "gfx942", tmp_path / "out.npy", sampled=False)
    with pytest.raises(Failed, match="differs"):
        data.check(causal, "gfx942", tmp_path / "out.npy", sampled=True)


def test_the_usual_guard_adds_a_compare_and_a_select_to_each_score(tmp_path):
    inputs = data.Inputs(Shape("small", 2, 1024, 64, 1, 1, padded=True), "f16", tmp_path)
    runs = ours.measure_guards(inputs, "gfx942", "")
    added = valu_per_score(runs["per score"], 64) - valu_per_score(runs["none"], 64)
    assert added == pytest.approx(2, abs=0.25)


def test_the_gradients_check_knows_causal_from_full(tmp_path):
    full, causal = (
        data.Inputs(Shape("small", 1, 256, 64, 2, 1, causal=flag, backward=True), "bf16", tmp_path)
        for flag in (False, True)
    )
    ours.measure(full, "gfx942", "", tmp_path / "profile.txt")
    with pytest.raises(Failed, match="differs"):
        gradients.check(causal, "gfx942", tmp_path / "dq.npy", sampled=True)


def test_each_benchmark_rewrites_its_own_section(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("<one>\n\n### old\n\n## Next\n<two>\n\n### old\n")
    tables.rewrite(page, "<one>\n", "### first\n")
    tables.rewrite(page, "<two>\n", "### second\n")
    assert page.read_text() == "<one>\n\n### first\n\n## Next\n<two>\n\n### second\n"


def test_half_of_the_published_shapes_are_never_fitted():
    figures = published.figures()
    fitted, judged = ({f.problem for f in figures if f.is_fitted == flag} for flag in (True, False))
    assert (len(fitted), len(judged), fitted & judged) == (47, 47, set())
    assert figures[0].seconds == pytest.approx(4 * 32 * 1024**2 * 128 / 338.07e12)
