"""`ref` against an independent formula in NumPy, and the checks that it makes on host data."""

import math

import formula
import numpy as np
import pytest
from harness import OPERANDS, describe, generate, normal, succeed


def draw_problem(seed):
    """Any legal set of clauses, with f32 data."""
    random = np.random.default_rng(seed)

    def chance(probability=0.35):
        return random.random() < probability

    def broadcast(*shape):
        return [size if chance(0.6) else 1 for size in shape][random.integers(len(shape)) :]

    layout = ["bhsd", "bshd", "thd", "rank 3"][seed % 4]
    batch, rows, keys, d_head, d_value = random.integers([1, 1, 1, 1, 1], [4, 12, 20, 20, 9])
    kv_heads, group = (1, 1) if layout == "rank 3" else random.integers(1, 4, 2)
    heads, outer, length = kv_heads * group, batch, keys
    clauses = {"type": "f32", "align": random.choice(["top_left", "bottom_right"])}
    if layout != "rank 3":
        clauses["layout"] = layout
    if chance():
        outer, length = random.integers(1, 7, 2)
        clauses["block_table"] = random.integers(outer, size=(batch, 4))
        keys = 4 * length
    capacity = keys
    if layout == "thd":
        clauses["cu_seqlens_q"] = np.array([0, *sorted(random.integers(rows + 1, size=batch))])
        if "block_table" not in clauses:
            clauses["cu_seqlens_kv"] = np.array([0, *sorted(random.integers(keys + 1, size=batch))])
            capacity = np.diff(clauses["cu_seqlens_kv"])
    if "block_table" in clauses or chance():
        clauses["kv_lens"] = random.integers(capacity + 1, size=batch)

    scores = (batch, rows, keys) if layout == "rank 3" else (batch, heads, rows, keys)
    tables = {"alibi": random.random(heads), "relative": normal(heads, 65)}
    tables["document"] = random.integers(2, size=(batch, 1)) + random.integers(
        2, size=(batch, keys)
    )
    score = random.choice(list(tables))
    optional = {
        "kv_starts": random.integers(keys // 2 + 1, size=batch),
        "causal": True,
        "window_left": random.integers(9),
        "window_right": random.integers(9),
        "scale": random.choice([-0.5, 0.0, 0.75]),
        "softcap": 1.5,
        "sinks": normal(heads),
        "q_scale": normal(*broadcast(batch, heads)),
        "k_scale": normal(*broadcast(batch, kv_heads)),
        "v_scale": normal(*broadcast(batch, kv_heads), seed=1),
        "score": score,
    }
    if layout != "thd":
        optional["q_lens"] = random.integers(rows + 1, size=batch)
        optional["mask"] = random.random(broadcast(*scores)) < 0.7
        optional["bias"] = normal(*broadcast(*scores))
    clauses |= {name: value for name, value in optional.items() if chance()}
    if "score" in clauses:
        clauses["table"] = tables[score].astype(np.int32 if score == "document" else np.float32)

    def array(outer, heads, length, features, is_cache, seed):
        if layout == "rank 3":
            return normal(outer, length, features, seed=seed)
        if layout == "bhsd":
            return normal(outer, heads, length, features, seed=seed)
        values = normal(outer, length, heads, features, seed=seed)
        return values[0] if layout == "thd" and not is_cache else values

    is_paged = "block_table" in clauses
    q = array(batch, heads, rows, d_head, False, 0)
    k = array(outer, kv_heads, length, d_head, is_paged, 1)
    return q, k, array(outer, kv_heads, length, d_value, is_paged, 2), clauses


@pytest.mark.parametrize("seed", range(80))
def test_ref_is_the_formula(ref, seed):
    q, k, v, clauses = draw_problem(seed)
    expected = formula.attention(q, k, v, **clauses)
    for got, wanted in zip(ref.attend(q, k, v, **clauses), expected, strict=True):
        np.testing.assert_allclose(got, wanted, rtol=2e-6, atol=2e-6)


def float_op(ops, function):
    return f"%r = {ops} : f32", function


def integer_op(ops, function):
    return f"%n = {ops} : i32\n%r = arith.sitofp %n : i32 to f32", function


def predicate(ops, function):
    return f"%c = {ops}\n%r = arith.uitofp %c : i1 to f32", function


# Row i has a = i - 7, and x = a / 4.
SCORE_OPS = {
    "divf": float_op("arith.divf %x, %half", lambda a: a / 2),
    "remf": float_op("arith.remf %x, %half", lambda a: math.fmod(a / 4, 0.5)),
    "maximumf": float_op("arith.maximumf %x, %half", lambda a: max(a / 4, 0.5)),
    "tanh": float_op("math.tanh %x", lambda a: math.tanh(a / 4)),
    "exp": float_op("math.exp %x", lambda a: math.exp(a / 4)),
    "erf": float_op("math.erf %x", lambda a: math.erf(a / 4)),
    "sin": float_op("math.sin %x", lambda a: math.sin(a / 4)),
    "powf": float_op("math.powf %half, %x", lambda a: 0.5 ** (a / 4)),
    "floor": float_op("math.floor %x", lambda a: a // 4),
    "roundeven": float_op("math.roundeven %x", lambda a: round(a / 4)),
    "divsi": integer_op("arith.divsi %a, %three", lambda a: int(a / 3)),
    "floordivsi": integer_op("arith.floordivsi %a, %three", lambda a: a // 3),
    "ceildivsi": integer_op("arith.ceildivsi %a, %three", lambda a: -(-a // 3)),
    "remsi": integer_op("arith.remsi %a, %three", lambda a: math.fmod(a, 3)),
    "remui": integer_op("arith.remui %a, %three", lambda a: a % 2**32 % 3),
    "shrsi": integer_op("arith.shrsi %a, %three", lambda a: a >> 3),
    "minui": integer_op("arith.minui %a, %three", lambda a: min(a % 2**32, 3)),
    "ctlz": integer_op("math.ctlz %a", lambda a: 32 - (a % 2**32).bit_length()),
    "slt": predicate("arith.cmpi slt, %a, %three : i32", lambda a: a < 3),
    "ugt": predicate("arith.cmpi ugt, %a, %three : i32", lambda a: a % 2**32 > 3),
    "oge": predicate("arith.cmpf oge, %x, %half : f32", lambda a: a >= 2),
    "une": predicate("arith.cmpf une, %x, %half : f32", lambda a: a != 2),
}


def test_ops_of_the_score_region(runner):
    """Head h applies op h. With one key, a row's LSE is its score."""
    lines = [
        "%seven = arith.constant 7 : index",
        "%three = arith.constant 3 : i32",
        "%half = arith.constant 0.5 : f32",
        "%quarter = arith.constant 0.25 : f32",
        "%offset = arith.subi %i, %seven : index",
        "%a = arith.index_cast %offset : index to i32",
        "%whole = arith.sitofp %a : i32 to f32",
        "%x = arith.mulf %whole, %quarter : f32",
    ]
    chosen = "%s"
    for head, (ops, _) in enumerate(SCORE_OPS.values()):
        lines += [
            ops.replace("%r", f"%r{head}").replace("%n", f"%n{head}").replace("%c", f"%c{head}"),
            f"%head{head} = arith.constant {head} : index",
            f"%is{head} = arith.cmpi eq, %h, %head{head} : index",
            f"%chosen{head} = arith.select %is{head}, %r{head}, {chosen} : f32",
        ]
        chosen = f"%chosen{head}"
    score = "\n".join([*lines, f"attn.yield {chosen} : f32"])
    k = normal(1, 1, 1, 16)
    _, lse = runner.attend(normal(1, len(SCORE_OPS), 16, 16), k, k, score=score)
    for name, got in zip(SCORE_OPS, lse[0], strict=True):
        expected = [SCORE_OPS[name][1](a) for a in range(-7, 9)]
        np.testing.assert_allclose(got, expected, rtol=1e-6, atol=1e-6, err_msg=name)


PAGED = {"kv_lens": [5, 9], "block_table": [[0, -1], [1, 0]]}
PACKED = {"layout": "thd", "cu_seqlens_q": [0, 3, 8], "cu_seqlens_kv": [0, 4, 8]}


@pytest.mark.parametrize(
    ("clauses", "message"),
    [
        ({"kv_lens": [8, 9]}, "kv_lens[1] is 9, but must be from 0 to n_ctx_kv (8)"),
        ({"q_lens": [-1, 0]}, "q_lens[0] is -1, but must be from 0 to n_ctx_q (8)"),
        ({"kv_starts": [0, -3]}, "kv_starts[1] is -3"),
        (PAGED | {"kv_lens": [9, 9]}, "block_table[0, 1] is -1 and in use, but the cache has 2"),
        (PAGED | {"block_table": [[0, 0], [1, 2]]}, "block_table[1, 1] is 2 and in use"),
        (PAGED | {"kv_lens": [5, 17]}, "kv_lens[1] is 17, but must be from 0 to n_ctx_kv (16)"),
        (PACKED | {"cu_seqlens_q": [1, 3, 8]}, "cu_seqlens_q[0] is 1, but offsets start at 0"),
        (PACKED | {"cu_seqlens_kv": [0, 5, 4]}, "cu_seqlens_kv[2] is 4, less than the 5 before"),
        (PACKED | {"cu_seqlens_q": [0, 3, 9]}, "cu_seqlens_q[2] is 9, but there are only 8 tokens"),
        (PACKED | {"max_n_ctx_q": 4}, "gives sequence 1 5 tokens, but max_n_ctx_q is 4"),
        (PACKED | {"kv_lens": [4, 5]}, "kv_lens[1] is 5"),
    ],
)
def test_bad_data_is_refused(ref, clauses, message):
    x = normal(8, 1, 16) if "layout" in clauses else normal(2, 1, 8, 16)
    inputs = [x, x, x, *(clauses[name] for name in OPERANDS if name in clauses)]
    assert message in ref.refusal(describe(x, x, x, clauses), inputs)


def test_dynamic_sizes_that_disagree_are_refused_on_any_device(runner):
    inputs = [normal(1, 1, 4, 64), normal(1, 1, 9, 64), normal(1, 1, 8, 64)]
    assert "n_ctx_kv is 9 in k, but 8 in v" in runner.refusal(generate("n_ctx=dynamic"), inputs)


def test_random_inputs_follow_the_seed_and_the_sizes_given(ref):
    mlir = generate("batch_size=dynamic n_ctx=dynamic mask")
    q = normal(5, 1, 3, 64)
    first, again, other = (ref.run(mlir, [q], "--seed", seed, outputs=1)[0] for seed in (1, 1, 2))
    assert first.shape == q.shape
    assert first.tobytes() == again.tobytes() != other.tobytes()


def test_spikes_and_large_logits_show_in_the_lse(ref):
    mlir = generate("n_head=4 n_ctx=100 type=bf16 lse")

    def largest(data, seed=0):
        return np.abs(ref.run(mlir, (), "--data", data, "--seed", seed)[1]).max()

    assert largest("plain") < 8 < 20 < largest("spikes") < 70
    assert max(largest("large-logits", seed) for seed in range(12)) > 1e6


def test_partial_attentions_combine_to_the_whole(ref):
    mlir = generate("batch_size=3 n_head=2 layout=bshd type=f32 kv_lens sinks split_kv=3 lse")
    split = succeed("attn-opt", "--attn-split-kv", stdin=mlir)
    assert "attn.partial_attention" in split
    inputs = ["random"] * 3 + [[200, 0, 7], [0.5, 4]]
    for got, wanted in zip(ref.run(split, inputs), ref.run(mlir, inputs), strict=True):
        np.testing.assert_allclose(got, wanted, rtol=1e-6, atol=1e-6)
