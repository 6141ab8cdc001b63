"""Attention is raised to the clauses that say the most, and gives what it gave as written.

Each form comes in random spellings. ATTN_RAISE_SEEDS=N runs N / 48 of them.
"""

import math
import os
import random
import re

import numpy as np
import pytest
from harness import Runner, call, normal, succeed
from spellings import LOWEST, Writer

RUNS = max(int(os.environ.get("ATTN_RAISE_SEEDS", "48")) // 48, 1)
CLAUSE = r"\b(mask|bias|kv_\w+|block_table|sinks|causal|window_left\(\d+\)|score|visible)[( ]"
# Keys are 3 pages (m) of 4 slots (t) from 7 (p); w has one more. Features are d, r and both, c.
SIZES = {"b": 4, "h": 2, "n": 8, "i": 3, "j": 12, "d": 8, "e": 4, "r": 4, "c": 12}
SIZES |= {"m": 3, "t": 4, "p": 7, "w": 13}


class Model:
    """Writes the parts that the forms share, and keeps an input for each argument."""

    def __init__(self, seed, is_static=False, **sizes):
        self.rng = rng = random.Random(seed)
        dialects = rng.choice([["generic"], ["named"], ["tosa"], ["generic", "named", "tosa"]])
        dynamic = "" if is_static or "tosa" in dialects else rng.choice(["", "j", "bnj"])
        self.w = Writer(rng, SIZES | sizes, dialects, dynamic)
        self.w.float = "f32"
        self.inputs = []

    def argument(self, axes, values=None, element="f32"):
        shape = [self.w.sizes[axis] for axis in axes]
        self.inputs.append(normal(*shape, seed=len(self.inputs)) if values is None else values)
        return self.w.argument(f"a{len(self.inputs)}", axes, element)

    def integers(self, axes, values):
        return self.argument(axes, np.array(values, np.int32), "i32")

    def dots(self, k=None):
        return self.w.matmul(self.argument("bhid"), k or self.argument("bhjd"), "i", "d", "j")

    def at_most(self, x, y):
        if self.rng.random() < 0.5:
            return self.w.map("arith.cmpi sge,", y, x)
        return self.w.map("arith.cmpi sgt,", self.w.map("arith.addi", y, 1), x)

    def hide(self, s, *conditions):
        for condition in conditions:
            s = self.w.map("arith.select", condition, s, -math.inf)
        return s

    def weigh(self, p, v=None):
        v = v or self.argument("bhje")
        return self.w.transpose(self.w.matmul(p, v, "i", "j", v.axes[-1]), "bhi" + v.axes[-1])

    def attend(self, s, v=None):
        return [self.weigh(self.w.softmax(s, "j"), v)]


def lengths(m):
    """None of these numbers need be in range."""
    s, key = m.dots(), m.w.count("j")
    first, last = m.integers("b", [0, -5, 7, 20]), m.integers("b", [5, 40, 3, -2])
    return m.attend(m.hide(s, m.at_most(key, last), m.at_most(first, key)))


def last_index_and_window(m):
    """rocMLIR's `currentSeqLen` and `slidingWindowSize`, which are the same for all rows."""
    w, s = m.w, m.dots()
    key, last = w.count("j"), m.integers("b", [0, 2, 7, 11])
    first = w.map("arith.maxsi", w.map("arith.subi", last, 4), 0)
    return m.attend(m.hide(s, m.at_most(key, last), m.at_most(first, key)))


def chunk(m):
    w, s = m.w, m.dots()
    start = w.map("arith.subi", m.integers("b", [0, 2, 7, 12]), SIZES["i"])
    key, position = w.count("j"), w.map("arith.addi", start, w.count("i"))
    near = m.at_most(w.map("arith.subi", position, 4), key)
    return m.attend(m.hide(s, w.map("arith.andi", m.at_most(key, position), near)))


def prefix(m):
    w, s = m.w, m.dots()
    last = w.map("arith.addi", m.integers("b", [-2, 0, 11, 30]), w.count("i"))
    return m.attend(m.hide(s, m.at_most(w.count("j"), last)))


def lengths_beside_a_fixed_corner(m):
    """`kv_lens` would move the diagonal."""
    w, s = m.w, m.dots()
    key, position = w.count("j"), w.map("arith.addi", w.count("i"), SIZES["j"] - SIZES["i"])
    near = m.at_most(w.map("arith.subi", position, 6), key)
    is_real = m.at_most(key, m.integers("b", [0, 5, 10, 11]))
    return m.attend(m.hide(s, m.at_most(key, position), near, is_real))


def documents(m):
    w, s = m.w, m.dots()
    of_rows = m.integers("bi", np.arange(12).reshape(4, 3) % 3)
    of_keys = m.integers("bj", np.arange(48).reshape(4, 12) // 5 % 3)
    return m.attend(m.hide(s, w.map("arith.cmpi eq,", of_rows, of_keys)))


def pages(m):
    w, layout = m.w, m.rng.choice(["phtd", "pthd"])
    table = m.integers("bm", np.arange(12).reshape(4, 3) * 5 % 7)

    def gathered(features):
        cache = w.gather(m.argument(layout.replace("d", features)), table)
        return w.join(w.transpose(cache, "bhmt" + features), "mt", "j")

    s = m.hide(m.dots(gathered("d")), m.at_most(w.count("j"), m.integers("b", [0, 3, 4, 11])))
    return m.attend(s, gathered("e"))


def padded_triangle(m):
    """The rows that see only padding give the mean of v."""
    w, s = m.w, m.dots()
    padding = m.argument("bj", np.arange(12) >= np.array([[0], [1], [5], [12]]), "i1")
    keep = w.map("arith.andi", m.at_most(w.count("j"), w.count("i")), padding)
    return m.attend(w.map("arith.addf", s, w.map("arith.select", keep, 0.0, LOWEST["f32"])))


def sink_column(m):
    w, is_first = m.w, m.rng.random() < 0.5
    s, column = w.transpose(m.dots(), "bhij"), w.broadcast(m.argument("h"), "bhi1")
    s = w.concatenate(*((column, s) if is_first else (s, column)), "w")
    if m.rng.random() < 0.5:
        s = w.map("arith.subf", s, w.reduce("max", s, "w"))
    return [m.weigh(w.slice(w.softmax(s, "w"), "w", "j", int(is_first)))]


def sink_in_the_sum(m):
    w, s, sink = m.w, m.dots(), m.argument("h")
    top = w.map("arith.maximumf", w.reduce("max", s, "j"), sink)
    weights, extra = (w.map("math.exp", w.map("arith.subf", x, top)) for x in (s, sink))
    total = w.map("arith.addf", w.reduce("sum", weights, "j"), extra)
    lse = w.transpose(w.map("arith.addf", top, w.map("math.log", total)), "bhi")
    return [m.weigh(w.map("arith.divf", weights, total)), lse]


def latent(m):
    w = m.w
    if m.rng.random() < 0.5:
        cache = m.argument("bhjc")
        values, rope = w.slice(cache, "c", "d", 0), w.slice(cache, "c", "r", SIZES["d"])
    else:
        values, rope = m.argument("bhjd"), w.broadcast(m.argument("bjr"), "bhjr")
    s = w.map("arith.addf", m.dots(values), w.matmul(m.argument("bhir"), rope, "i", "r", "j"))
    return m.attend(w.map("arith.mulf", s, 0.25), values)


def base_two(m):
    """With a bias, an online softmax's empty state, and an LSE in base 2 as well."""
    w = m.w
    bias = w.map("arith.mulf", m.argument("hij"), 1 / math.log(2))
    s = w.map("arith.addf", m.dots(), bias)
    top = w.map("arith.maximumf", w.reduce("max", s, "j"), LOWEST["f32"])
    weights = w.map("math.exp2", w.map("arith.subf", s, top))
    decayed = w.map("arith.mulf", w.map("math.exp2", w.map("arith.subf", LOWEST["f32"], top)), 0.0)
    total = w.map("arith.addf", decayed, w.reduce("sum", weights, "j"))
    lse = w.map("arith.addf", top, w.map("math.log2", w.map("math.absf", total)))
    return [w.map("arith.divf", m.weigh(weights), total), w.transpose(lse, "bhi")]


def scaled_after_the_maximum(m):
    w, s = m.w, m.dots()
    shifted = w.map("arith.subf", s, w.reduce("max", s, "j"))
    weights = w.map("math.exp", w.map("arith.mulf", shifted, 0.3))
    return [m.weigh(w.map("arith.divf", weights, w.reduce("sum", weights, "j")))]


WINDOW = "causal window_left(4)"
STATIC = {"is_static": True}
FORMS = {
    "lengths": (lengths, {}, "kv_lens kv_starts"),
    "windowed decode": (last_index_and_window, {"i": 1}, f"kv_lens kv_starts {WINDOW}"),
    "windowed rows": (last_index_and_window, {}, "kv_lens kv_starts"),
    "chunk": (chunk, {}, f"kv_lens {WINDOW}"),
    "prefix": (prefix, {}, "kv_lens visible"),
    "fixed corner": (lengths_beside_a_fixed_corner, STATIC, "causal window_left(6) visible"),
    "documents": (documents, {}, "visible"),
    "pages": (pages, STATIC, "kv_lens block_table"),
    "padded triangle": (padded_triangle, {}, "mask causal"),
    "sink column": (sink_column, STATIC, "sinks"),
    "sink in the sum": (sink_in_the_sum, {}, "sinks"),
    "latent": (latent, STATIC, ""),
    "base two": (base_two, {}, "bias"),
    "scaled late": (scaled_after_the_maximum, {}, ""),
}


def write(name, seed):
    form, settings, _ = FORMS[name]
    model = Model(f"{name} {seed}", **settings)
    return model.w.function(form(model)), model.inputs


@pytest.mark.parametrize("name", FORMS)
def test_form(name, tmp_path):
    for seed in range(4 * RUNS):
        text, inputs = write(name, seed)
        done = call("attn-opt", "--attn-raise", stdin=text)
        assert (done.returncode, done.stderr) == (0, ""), text
        (op,) = re.findall(r"attn\.attention.*", done.stdout)
        assert " ".join(re.findall(CLAUSE, op)) == FORMS[name][2], text
        assert not re.search(r"matmul|softmax|\.exp2? ", done.stdout), text
        if seed < RUNS:
            arguments = Runner("ref", tmp_path).arguments(text, inputs)
            assert "against as written: [1 1 1]" in succeed("attn-run", *arguments, "--verify")


def test_hide_finite_empties_the_rows_that_gave_the_mean(tmp_path):
    text, inputs = write("padded triangle", 0)
    flags = ["--options", "hide-finite=true", "--verify"]
    (out,) = Runner("ref", tmp_path).run(text, inputs, *flags, outputs=1)
    assert not out[2:].any()
    assert out[0].all()


def test_a_length_past_the_keys_is_refused_where_a_window_hangs_on_it(tmp_path):
    text, inputs = write("chunk", 0)
    inputs[2][1] = 13
    assert "kv_lens[1] is 13" in Runner("ref", tmp_path).refusal(text, inputs)


def test_a_lone_rows_window_may_hang_on_any_length(runner, tmp_path):
    text, inputs = write("windowed decode", 0)
    inputs[2][:] = [13, -3, 11, 30]
    (written,) = Runner("ref", tmp_path).run(text, inputs, "--options", "raise=false", outputs=1)
    (raised,) = runner.run(text, inputs, outputs=1)
    assert np.isfinite(written[[0, 2]]).all()
    np.testing.assert_allclose(raised, np.nan_to_num(written), atol=1e-5)


def test_verify_sees_where_raising_changes_the_result(tmp_path):
    """The lowest float is taken to hide a key, which it does not beside scores that are as low."""
    m = Model(0, is_static=True)
    keep = m.at_most(m.w.count("j"), m.w.count("i"))
    text = m.w.function(m.attend(m.w.map("arith.select", keep, m.dots(), 0.6 * LOWEST["f32"])))
    m.inputs[0][:], m.inputs[1][:] = 6e18, -6e18
    output = Runner("ref", tmp_path).refusal(text, m.inputs, "--verify")
    assert "[1 1 1] rms 0 " in output
    assert "against as written: [0 0 0]" in output
    assert "differ from the program as it was written" in output


def test_verify_allows_for_the_rounding_of_the_program_as_written(tmp_path):
    """In bf16, a sum of 600 like terms stalls far below its value."""
    w = Writer(random.Random(0), SIZES | {"j": 600}, ["named"])
    q, k, v = (w.argument(f"a{axes}", axes, "bf16") for axes in ("bid", "bjd", "bje"))
    p = w.softmax(w.matmul(q, k, "i", "d", "j"), "j")
    text = w.function([w.transpose(w.matmul(p, v, "i", "j", "e"), "bie")])
    inputs = [normal(4, 3, 8) / 16, normal(4, 600, 8), normal(4, 600, 4) + 3]
    runner = Runner("ref", tmp_path)
    (written,) = runner.run(text, inputs, "--options", "raise=false", outputs=1)
    (raised,) = runner.run(text, inputs, "--verify", outputs=1)
    assert np.abs(raised - written).max() > 0.3
