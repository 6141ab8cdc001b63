"""Splits follow the lengths on the device, and a mixed batch's decodes have their own kernel."""

import json

import numpy as np
import pytest
from harness import Runner, generate, normal, succeed

HEADS = "lse n_head=4 n_kv_head=2 d_head=16 n_ctx_kv=dynamic batch_size=dynamic"
PAGE = 16
ENTRIES = 2**19  # Of a table that is large enough for any chip to deal.
PAGED = f"{HEADS} page_size={PAGE} causal align=bottom_right"


def i32(values):
    return np.asarray(values, np.int32)


def paged(lengths, queries=None, trailing=0, width=None):
    """With `queries` it is packed. Every table is of the same few pages."""
    rows = (len(lengths), 1) if queries is None else (sum(queries) + trailing,)
    caches = [normal(50, PAGE, 2, 16, seed=seed) for seed in (1, 2)]
    width = width or ENTRIES // len(lengths)
    table = np.random.default_rng(0).integers(50, size=(len(lengths), width), dtype=np.int32)
    offsets = [] if queries is None else [i32(np.cumsum([0, *queries]))]
    return [normal(*rows, 4, 16, seed=0), *caches, i32(lengths), *offsets, table]


def check(runner, settings, inputs):
    source = generate(settings)
    wanted = Runner("ref", runner.directory).run(source, inputs, outputs=2)
    if runner.device == "cpu":
        source = succeed(
            "attn-opt", "--attn-split-kv=chip=gfx90a", "--attn-to-blockwise", stdin=source
        )
    for got, right in zip(runner.run(source, inputs, outputs=2), wanted, strict=True):
        np.testing.assert_allclose(got, right, atol=2e-3)


def launches(tmp_path, settings, inputs, *flags):
    for number, array in enumerate(inputs):
        np.save(tmp_path / f"{number}.npy", array)
    files = [f"--input={tmp_path}/{number}.npy" for number in range(len(inputs))]
    stats = tmp_path / "stats.json"
    flags = ("--device=sim:gfx942", f"--stats={stats}", *flags, *files)
    succeed("attn-run", "-", *flags, stdin=generate(settings))
    return {
        x["kernel"].removeprefix("attention_"): x for x in json.loads(stats.read_text())["launches"]
    }


@pytest.mark.parametrize(
    "lengths",
    [[4800, 0, 1, 70], [0, 0], [4800] * 2, [9, 4100], [*[3] * 270, 4000, 0, 900]],
    ids=["one long", "empty", "even", "last", "many"],
)
def test_any_lengths_are_right(runner, lengths):
    check(runner, f"{PAGED} layout=bshd n_ctx_q=1", paged(lengths))


@pytest.mark.parametrize("width", [None, 100], ids=["uneven", "even"])
@pytest.mark.parametrize(
    ("bound", "queries"),
    [
        ("max_n_ctx_q=3", [1, 0, 3, 2]),
        ("", [1, 0, 8, 9]),
        ("", [140, 1, 1, 1]),
        ("", [20, 9, 9, 9]),
    ],
)
def test_packed_batches_are_right(runner, width, bound, queries):
    inputs = paged([(width or 300) * PAGE, 50, 1500, 1], queries, trailing=5, width=width)
    check(runner, f"{PAGED} layout=thd n_ctx_q=dynamic {bound}", inputs)


@pytest.mark.parametrize(
    "settings",
    [
        "n_ctx_q=3 kv_lens kv_starts q_lens sinks",
        "n_ctx_q=1 kv_lens layout=bshd window_left=4500 causal align=bottom_right softcap=2",
        "n_ctx_q=6 layout=thd max_n_ctx_q=4 dropout=0.5",
        "n_ctx_q=2 kv_lens n_head=64 n_kv_head=1 score=alibi align=bottom_right",
    ],
)
def test_other_clauses_go_with_it(tmp_path, settings):
    """On the chip whose memory is so slow that this little is worth a deal."""
    source, stats = generate(f"{HEADS} d_head=160 {settings}"), tmp_path / "stats.json"
    flags = ("--sizes=batch_size=3,n_ctx_kv=5000", "--data=nan-padding,spikes", "--verify")
    succeed("attn-run", "-", "--device=sim:gfx1103", f"--stats={stats}", *flags, stdin=source)
    assert json.loads(stats.read_text())["launches"][0]["kernel"] == "attention_deal"


def test_a_long_request_is_shared_by_many_workgroups(tmp_path):
    """So a sample of one row's splits executes them all, and can be verified."""
    lengths = [64] * 500 + [4800] + [64] * 500
    settings = f"{PAGED} layout=bshd n_ctx_q=1"
    found = launches(tmp_path, settings, paged(lengths), "--sample", "--verify")
    assert list(found) == ["deal", "dealt", "dealt_combine"]
    assert found["dealt"]["executed_workgroups"] >= 4800 // 256 - 1


def test_a_small_table_and_one_request_take_no_deal(tmp_path):
    settings = f"{PAGED} layout=bshd n_ctx_q=1"
    for inputs in (paged([4800, 5], width=300), paged([4800])):
        assert "deal" not in launches(tmp_path, settings, inputs)


def test_decodes_do_not_take_the_prefills_tile(tmp_path):
    def products(lengths, queries):
        settings = f"{PAGED} layout=thd n_ctx_q=dynamic"
        found = launches(tmp_path, settings, paged(lengths, queries))
        return [found[name]["classes"]["matrix"] for name in ("attention", "decode")]

    alone, together = products([200, 0], [200, 0]), products([200, 256], [200, 1])
    assert together[0] == alone[0] and together[1] > alone[1] == 0


def test_a_small_mixed_batch_takes_one_kernel(tmp_path):
    inputs = paged([200, 256], [200, 1], width=16)
    assert list(launches(tmp_path, f"{PAGED} layout=thd n_ctx_q=dynamic", inputs)) == ["attention"]
