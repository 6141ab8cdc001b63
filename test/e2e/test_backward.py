"""attn.attention_backward on every device, and through attn-to-linalg, against NumPy."""

import re
from math import inf, nan
from pathlib import Path

import formula
import numpy as np
import pytest
from gradients import gradients
from harness import CHIPS, OPERANDS, Runner, Unfused, describe, generate, inputs_of, normal, succeed

LOWEST = float(np.finfo(np.float32).min)


def with_forward(q, k, v, **clauses):
    """All the backward's operands and clauses, with NumPy's out and lse."""
    out, lse = formula.attention(q, k, v, **clauses)
    given = {"out": out.astype(np.float32), "lse": lse.astype(np.float32), "out_type": "f32"}
    return {"q": q, "k": k, "v": v} | given | clauses


def differentiate(runner, problem, *flags):
    """Gives the gradient of each operand that has one, by name."""
    names = [name for name in ("q", "k", "v", "bias", "sinks", "table") if name in problem]
    asked = {"backward": True, "gradient_type": "f32"} | {f"d_{name}": True for name in names[3:]}
    mlir = describe(problem["q"], problem["k"], problem["v"], problem | asked)
    inputs = inputs_of(problem)
    outputs = runner.run(mlir, inputs, "--verify", *flags, outputs=len(names))
    return dict(zip(names, outputs, strict=True))


# Every clause


def drawn(shapes, **clauses):
    q, k, v = (normal(*shape, seed=seed) for seed, shape in enumerate(shapes))
    problem = with_forward(q, k, v, **clauses)
    d_out, d_lse = normal(*problem["out"].shape, seed=3), normal(*problem["lse"].shape, seed=4)
    return problem | {"d_out": d_out, "d_lse": d_lse}


BHSD = [(2, 4, 19, 8), (2, 2, 37, 8), (2, 2, 37, 5)]
BSHD = [(2, 19, 4, 8), (2, 37, 2, 8), (2, 37, 2, 5)]
THD = [(23, 4, 8), (41, 2, 8), (41, 2, 5)]
RANK3 = [(2, 37, 8), (2, 19, 8), (2, 19, 5)]
LENGTHS = {"q_lens": [19, 7], "kv_lens": [30, 37], "kv_starts": [3, 33]}
PACKED = {"layout": "thd", "cu_seqlens_q": [0, 9, 9, 21], "cu_seqlens_kv": [0, 5, 8, 39]}
SINKS = [0.5, -1.0, 2.0, 0.0]
PROBLEMS = {
    "lengths": drawn(BHSD, causal=True, align="bottom_right", bias=normal(2, 1, 19, 37), **LENGTHS),
    "window": drawn(
        BSHD, layout="bshd", type="bf16", window_left=3, window_right=2, align="top_left",
        mask=normal(19, 37) > -0.5, bias=normal(4, 1, 37), score="tanh",
    ),
    "rank3": drawn(
        RANK3, type="f32", causal=True, align="bottom_right", softcap=2.0, scale=-0.5,
        bias=normal(2, 37, 1), sinks=[1.0], score="asinh",
    ),
    "packed": drawn(
        THD, causal=True, align="bottom_right", sinks=SINKS, score="alibi", table=[1, 0.5, 0.25, 0],
        q_scale=[0.5, 1, 1.5, 2], k_scale=[[1], [2], [0.75]], v_scale=[-1.5, 0.5], **PACKED,
    ),
    "dropout": drawn(
        BHSD, causal=True, align="top_left", dropout=0.3, seed=[-5, 2**62], origin=(7, 1, 40, 25),
        score="relative", table=normal(4, 65), sinks=SINKS, v_scale=[2, 0.5], **LENGTHS,
    ),
}  # fmt: skip


@pytest.mark.parametrize("name", PROBLEMS)
def test_the_formula_is_the_derivative_of_the_forward(name):
    problem = PROBLEMS[name]

    def loss(operand, value):
        out, lse = formula.attention(**problem | {operand: value})
        counts = np.isfinite(lse)
        for b, length in enumerate(problem.get("q_lens", [])):
            counts[b, :, length:] = False
        if "cu_seqlens_q" in problem:
            counts[:, problem["cu_seqlens_q"][-1] :] = False
        return (out * problem["d_out"]).sum() + (lse[counts] * problem["d_lse"][counts]).sum()

    for operand, gradient in gradients(**problem).items():
        step = normal(*gradient.shape, seed=5).astype(np.float64) / 1024
        high, low = (loss(operand, problem[operand] + shift) for shift in (step, -step))
        terms = gradient * step
        assert abs((high - low) / 2 - terms.sum()) < 2e-3 * np.linalg.norm(terms), operand


UNSEEN = ("mask", "score", "dropout")


def with_nan_padding(problem):
    """A key is padding if it gets no weight, even without those clauses."""
    visible = {name: value for name, value in problem.items() if name not in UNSEEN}
    zeros = {"q": 0 * problem["q"], "d_out": 1 + 0 * problem["d_out"]}
    is_key = gradients(**with_forward(**visible | zeros) | {"lse": 0 * problem["d_lse"]})["v"] != 0
    is_row = np.ones(problem["lse"].shape, bool)
    for b, length in enumerate(problem.get("q_lens", [])):
        is_row[b, :, length:] = False
    if "cu_seqlens_q" in problem:
        is_row[:, problem["cu_seqlens_q"][-1] :] = False
    is_query = is_row if problem.get("layout", "bhsd") == "bhsd" else is_row.swapaxes(-1, -2)
    is_live = dict.fromkeys(("q", "out", "d_out"), is_query[..., None])
    is_live |= {"k": is_key[..., :1], "v": is_key, "lse": is_row}
    is_live["d_lse"] = is_row & (problem["lse"] != -inf)
    if "q_lens" in problem and "bias" in problem:
        is_live["bias"] = is_row[:, :1, :, None] & is_key[:, :1, None, :, 0]
    return problem | {name: np.where(live, problem[name], nan) for name, live in is_live.items()}


@pytest.mark.parametrize("name", PROBLEMS)
def test_every_clause_with_nan_in_the_padding(anywhere, name):
    problem = PROBLEMS[name]
    poisoned = with_nan_padding(problem)
    assert np.isnan(poisoned["k"]).any() or name == "rank3"
    got = differentiate(anywhere, poisoned)
    is_exact = anywhere.device == "ref" or isinstance(anywhere, Unfused)
    epsilon = 1e-5 if is_exact else max(1e-5, formula.EPSILON[problem.get("type", "f16")])
    for operand, expected in gradients(**problem).items():
        limit = 2 * epsilon * np.abs(expected).max()
        np.testing.assert_allclose(got[operand], expected, rtol=0, atol=limit, err_msg=operand)
        np.testing.assert_array_equal(got[operand][expected == 0], 0)


def test_shards_of_the_keys_under_the_whole_lse_add_up(anywhere):
    problem = drawn(BHSD, type="f32")
    halves = [
        differentiate(anywhere, problem | {name: problem[name][:, :, keys] for name in "kv"})
        for keys in (slice(20), slice(20, None))
    ]
    whole = gradients(**problem)
    np.testing.assert_allclose(halves[0]["q"] + halves[1]["q"], whole["q"], atol=1e-5)
    for name in "kv":
        joined = np.concatenate([half[name] for half in halves], axis=2)
        np.testing.assert_allclose(joined, whole[name], atol=1e-5)


@pytest.mark.parametrize("form", ["memrefs=strided", "batch_size=dynamic n_ctx=dynamic"])
def test_linalg_on_memrefs_and_on_dynamic_sizes(ref, tmp_path, form):
    problem = PROBLEMS["lengths"]
    sizes = "" if "dynamic" in form else "batch_size=2 n_ctx_q=19 n_ctx_kv=37"
    mlir = generate(
        f"backward {form} {sizes} n_head=4 n_kv_head=2 d_head=8 d_value=5 type=f32 d_lse causal "
        "align=bottom_right bias=bx1xqxk d_bias q_lens kv_lens kv_starts"
    )
    inputs = inputs_of(problem)
    expected = ref.run(mlir, inputs, outputs=4)
    got = Unfused("cpu", tmp_path).run(mlir, inputs, outputs=4)
    for ours, theirs in zip(got, expected, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-5)


def test_every_run_gives_the_same_bits(runner):
    mlir = generate(
        "backward batch_size=2 n_head=2 n_kv_head=1 n_ctx=70 d_head=16 bias=k d_bias "
        "score=relative d_table"
    )
    first, second = (runner.run(mlir, (), "--threads", count, outputs=5) for count in (1, 3))
    assert [x.tobytes() for x in first] == [x.tobytes() for x in second]


@pytest.mark.parametrize("chip", CHIPS)
def test_a_long_sequences_tiles_through_all_three_loops(tmp_path, chip):
    settings = "backward type=bf16 n_head=2 n_kv_head=1 n_ctx=330 d_head=128 causal"
    tile = "tile-rows=128 tile-keys=64" if "gfx9" in chip else ""
    Runner(chip, tmp_path).run(generate(settings), (), "--options", tile, "--verify", outputs=0)


def test_cutting_weights_off_leaves_no_bias(tmp_path):
    """Without the excess that it allows for, the gradients would be 0.28% too small."""
    mlir, runner = generate("backward type=bf16 n_ctx=256"), Runner("sim:gfx942", tmp_path)
    cut, rounded = (
        runner.run(mlir, (), "--options", option, outputs=3) for option in ("", "exp=exact")
    )
    for ours, other in zip(cut, rounded, strict=True):
        assert not np.array_equal(ours, other)
        assert np.vdot(ours, other) / np.vdot(other, other) == pytest.approx(1, abs=3e-4)


@pytest.mark.parametrize("lengths", ["n_ctx_q=0 n_ctx_kv=5", "n_ctx_q=5 n_ctx_kv=0"])
def test_a_kernel_with_nothing_to_visit_leaves_the_others_their_configs(tmp_path, lengths):
    mlir = generate(f"backward {lengths} d_head=16 bias=scalar d_bias")
    Runner("sim:gfx942", tmp_path).run(mlir, (), "--verify", outputs=0)
    passes = "--attn-to-blockwise", "--canonicalize", "--attn-assign-layouts"
    succeed("attn-opt", "--attn-configure=chip=gfx942", *passes, stdin=mlir)


@pytest.mark.parametrize("chip", ["sm_80", "sm_90", "gfx1102"])
@pytest.mark.parametrize("head", ["d_head=512", "d_head=1024", "d_head=1024 type=f32"])
def test_the_largest_heads_have_a_tile(chip, head):
    passes = "--attn-to-blockwise", "--attn-assign-layouts", "--attn-pipeline"
    passes = f"--attn-configure=chip={chip}", *passes, "--attn-allocate-lds"
    succeed("attn-opt", *passes, stdin=generate(f"backward n_ctx=64 bias {head}"))


def test_v_prefetch_where_both_products_share_a_block(tmp_path):
    mlir = generate("backward n_ctx=40 d_head=16 options='k-prefetch=1 v-prefetch=0'")
    Runner("sim:gfx942", tmp_path).run(mlir, (), "--verify", outputs=0)


# Small cases with exact answers. In the base, out is 2, dq 1, dk [-1, 1] and dv [0.5, 0.5].


def base(rows=1, copies=1, **clauses):
    q, k, v = np.zeros((copies, rows, 16)), np.zeros((copies, 2, 16)), np.zeros((copies, 2, 1))
    q[..., 0], k[:, 1, 1], v[:, 1] = 1, 1, 4
    return with_forward(q, k, v, scale=1, **clauses) | {"d_out": np.ones((copies, rows, 1))}


def assert_gradients(got, **expected):
    """dq is component 1, and dk component 0."""
    for name, values in expected.items():
        actual = got[name][..., int(name == "q")] if name in ("q", "k", "v") else got[name]
        np.testing.assert_allclose(actual.ravel(), values, rtol=1e-6, atol=0, err_msg=name)


def test_a_masked_row_adds_nothing_whatever_its_d_lse(anywhere):
    problem = base(rows=2, mask=[[True], [False]]) | {"d_lse": [[0, nan]]}
    assert_gradients(differentiate(anywhere, problem), q=[1, 0], k=[-1, 1], v=[0.5, 0.5])


def test_the_most_negative_bias_on_both_keys(anywhere):
    got = differentiate(anywhere, base(bias=[LOWEST, LOWEST]))
    assert_gradients(got, q=[1], k=[-1, 1], v=[0.5, 0.5], bias=[-1, 1])


def test_a_shared_bias(anywhere):
    assert_gradients(differentiate(anywhere, base(copies=3, bias=[0.0, 0.0])), bias=[-3, 3])


def test_a_loss_of_out_and_lse(anywhere):
    assert_gradients(differentiate(anywhere, base() | {"d_lse": [[1.0]]}), q=[1.5], k=[-0.5, 1.5])


def test_an_empty_rows_d_lse_goes_to_its_sink(anywhere):
    problem = base(rows=2, mask=[False], sinks=[3.0], q_lens=[1]) | {"d_lse": [[5.0, 7.0]]}
    assert_gradients(differentiate(anywhere, problem), q=[0, 0], k=[0, 0], sinks=[5])


def test_keys_of_a_sequence_with_no_queries_and_of_none(anywhere):
    q, k, v = (base()[name].swapaxes(0, 1) for name in "qkv")
    k, v = (np.concatenate([1 + x, 1 + x[:1], x, nan * x[:1]]) for x in (k, v))
    offsets = {"cu_seqlens_q": [0, 0, 1], "cu_seqlens_kv": [0, 3, 5]}
    problem = with_forward(q, k, v, layout="thd", scale=1, **offsets) | {"d_out": [[[1.0]]]}
    assert_gradients(differentiate(anywhere, problem), k=[0, 0, 0, -1, 1, 0])


STRIDED = """!q = tensor<1x2x16xf16>
!v = tensor<1x2x1xf16>
!lse = tensor<1x2xf32>
func.func @f(%q: !q, %k: !q, %v: !v, %out: !v, %lse: !lse, %wide: tensor<1x4x1xf16>)
    -> (!q, !q, !v) {
  %d_out = tensor.extract_slice %wide[0, 0, 0] [1, 2, 1] [1, 2, 1] : tensor<1x4x1xf16> to !v
  %dq, %dk, %dv = attn.attention_backward %q, %k, %v out(%out : !v) lse(%lse : !lse)
      d_out(%d_out : !v) scale(1.0) : !q, !q, !v -> !q, !q, !v
  return %dq, %dk, %dv : !q, !q, !v
}"""


def test_a_strided_d_out_with_nan_between(anywhere):
    inputs = [base(rows=2)[name] for name in OPERANDS[:5]] + [[[[1], [nan], [3], [nan]]]]
    got = dict(zip("qkv", anywhere.run(STRIDED, inputs, "--verify", outputs=3), strict=True))
    assert_gradients(got, q=[1, 3], k=[-4, 4], v=[2, 2])


def test_a_score_that_overflows_past_the_last_row(anywhere):
    """The score is s + abs(i - j). In a tile's rows past the end its exponential is infinite."""
    zeros, ones = np.zeros((1, 129, 16)), np.ones((1, 129, 16))
    problem = with_forward(zeros, zeros, ones, causal=True, score="alibi", table=[-1.0])
    got = differentiate(anywhere, problem | {"d_out": ones})
    assert not got["q"].any()
    assert not got["k"].any()
    np.testing.assert_allclose(got["v"].sum(axis=1), 129, rtol=1e-3)


# The derivative of each op

UNARY = [
    "arith.negf", "math.absf", "math.exp", "math.exp2", "math.expm1", "math.log1p", "math.log",
    "math.log2", "math.log10", "math.sqrt", "math.rsqrt", "math.cbrt", "math.tan", "math.tanh",
    "math.atan", "math.atanh", "math.asin", "math.acos", "math.asinh", "math.erf", "math.erfc",
    "math.sin", "math.cos", "math.sinh", "math.cosh", "math.floor",
]  # fmt: skip
BINARY = [
    "arith.addf", "arith.subf", "arith.mulf", "arith.divf", "arith.remf", "arith.maximumf",
    "arith.maxnumf", "arith.minimumf", "arith.minnumf", "math.powf", "math.atan2",
]  # fmt: skip
# Beside %s they may use these, which vary with it too.
PRELUDE = """%one = arith.constant 1.0 : f32
%three = arith.constant 3 : i32
%square = arith.mulf %s, %s : f32
%rest = arith.subf %one, %s : f32
%minus = arith.negf %s : f32
%above = arith.addf %one, %s : f32
%half = arith.truncf %s : f32 to f16
"""
RULES = [
    *(f"{op} %s : f32" for op in UNARY),
    *(f"{op} %s, %rest : f32" for op in BINARY),
    "math.absf %minus : f32",
    "math.cbrt %minus : f32",
    "math.acosh %above : f32",
    "arith.extf %half : f16 to f32",
    "math.copysign %s, %minus : f32",
    "math.copysign %minus, %rest : f32",
    "math.fma %s, %rest, %square : f32",
    "math.fpowi %minus, %three : f32, i32",
    "math.clampf %rest to [%square, %s] : f32",
]


def test_each_op_with_a_derivative_is_tried():
    source = (Path(__file__).parents[2] / "lib/Dialect/Derivatives.c").read_text()
    known = set(re.findall(r'\{"(\w+\.\w+)", [.a-z]', source))
    assert len(known) > 40
    assert known <= set(re.findall(r"\w+\.\w+", PRELUDE + " ".join(RULES)))


def test_each_derivative_against_finite_differences(anywhere, ref):
    """Head n applies rule n. With one key, of 1, its LSE is that function of q."""
    ops = PRELUDE + "%r0 = arith.constant 0.0 : f32\n"
    for n, rule in enumerate(RULES):
        ops += f"%y{n} = {rule}\n%n{n} = arith.constant {n} : index\n"
        ops += f"%is{n} = arith.cmpi eq, %h, %n{n} : index\n"
        ops += f"%r{n + 1} = arith.select %is{n}, %y{n}, %r{n} : f32\n"
    points, step = np.array([[0.28125], [0.5625], [0.71875]]), 2.0**-9
    q, k = points + np.zeros((1, len(RULES), 1, 1)), np.ones((1, 1, 1, 1))
    clauses = {"type": "f32", "score": f"{ops}attn.yield %r{len(RULES)} : f32"}
    low, lse, high = (
        ref.attend(q + shift, k, k, verify=False, **clauses)[1] for shift in (-step, 0, step)
    )
    given = {"out": 0 * q, "lse": lse, "d_out": 0 * q, "d_lse": np.ones(lse.shape)}
    problem = {"q": q, "k": k, "v": k} | given | clauses
    slopes = differentiate(anywhere, problem, "--options", "tile-rows=16 tile-keys=16")["q"]
    for n, rule in enumerate(RULES):
        expected = (high - low)[0, n] / (2 * step)
        np.testing.assert_allclose(slopes[0, n, :, 0], expected, rtol=1e-3, atol=1e-4, err_msg=rule)


def test_a_constant_stays_so_under_an_infinite_derivative(anywhere):
    root = """%zero = arith.constant 0.0 : f32
    %positive = arith.maximumf %s, %zero : f32
    %root = math.sqrt %positive : f32
    attn.yield %root : f32"""
    got = differentiate(anywhere, base() | {"bias": [-1.0, -1.0], "score": root})
    assert_gradients(got, q=[0], k=[0, 0], v=[0.5, 0.5], bias=[0, 0])


# A forward and its backward in one function

BOTH = """!q = tensor<2x2x40x32xf16>
!kv = tensor<2x1x300x32xf16>
!lse = tensor<2x2x40xf32>
!lens = tensor<2xi32>
func.func @f(%q: !q, %k: !kv, %v: !kv, %d_out: !q, %lens: !lens) -> (!q, !kv, !kv) {
  %out, %lse = attn.attention %q, %k, %v q_lens(%lens : !lens) align(bottom_right) split_kv(1)
      window_left(250) : !q, !kv, !kv -> !q, !lse
  %dq, %dk, %dv = attn.attention_backward %q, %k, %v out(%out : !q) lse(%lse : !lse)
      d_out(%d_out : !q) q_lens(%lens : !lens) align(bottom_right)
      window_left(250) : !q, !kv, !kv -> !q, !kv, !kv
  return %dq, %dk, %dv : !q, !kv, !kv
}"""


def test_a_forward_and_then_its_backward(runner):
    flags = ["--verify", "--data", "nan-padding,spikes"]
    output = succeed("attn-run", *runner.arguments(BOTH), *flags)
    assert output.count("[1 1 1]") == 3
    assert "elements" not in output


def test_all_five_gradients_come_back_to_the_code_around(ref):
    mlir = generate("backward n_ctx=4 d_head=2 bias d_bias sinks d_sinks")
    negated = (
        "%minus = arith.negf %d_sinks : tensor<1xf32>\n  return %dq, %dk, %dv, %d_bias, %minus"
    )
    around = mlir.replace("return %dq, %dk, %dv, %d_bias, %d_sinks", negated)
    assert ref.run(around, outputs=5)[4] == -ref.run(mlir, outputs=5)[4]


# --verify fails when it should. A fault is the kernels of a slightly different problem.


@pytest.fixture
def verdicts(tmp_path):
    """Whether --verify passes each output when `wrong`'s kernels stand in for `right`'s."""

    def run(right, wrong, *flags):
        code, chip = tmp_path / "wrong.hsaco", CHIPS[1]
        succeed("attn-compile", "-", "--chip", chip.removeprefix("sim:"), "-o", code, stdin=wrong)
        output = Runner(chip, tmp_path).refusal(
            right, (), "--code-object", code, "--verify", *flags
        )
        return [found == "1 1 1" for found in re.findall(r": \[(. . .)\] rms", output)]

    return run


WIDE = "backward n_ctx_q=32 n_ctx_kv=520 d_head=32 align=bottom_right"
LEAKY = "'score=%c = arith.constant {} : f32 %t = arith.mulf %s, %c : f32 " + (
    "%r = arith.maximumf %s, %t : f32 attn.yield %r : f32'"
)


@pytest.mark.parametrize(
    ("common", "right", "wrong"),
    [
        ("type=f16", "window_left=480", "window_left=481"),
        ("type=bf16", "window_left=480", "window_left=479"),
        ("type=f32", "window_left=480", "window_left=479"),
        ("type=f16", "scale=0.125", "scale=0.12625"),
        ("type=f32", "scale=0.125", "scale=0.12501"),
        ("bias d_bias", "softcap=8", "softcap=9"),
        ("bias=k d_bias d_lse", LEAKY.format(0.25), LEAKY.format(0.3)),
    ],
)
def test_a_small_fault_shows_in_every_gradient(verdicts, common, right, wrong):
    passes = verdicts(generate(f"{WIDE} {common} {right}"), generate(f"{WIDE} {common} {wrong}"))
    assert passes == [False] * (3 + ("d_bias" in common))


def test_a_misread_out_shows_in_all_but_dv(verdicts):
    common = f"{WIDE} sinks d_sinks d_out_type=f16"
    right, wrong = (generate(f"{common} out_type={name}") for name in ("f16", "bf16"))
    assert verdicts(right, wrong) == [False, False, True, False]


def test_large_logits_do_not_excuse_a_wrong_window(verdicts):
    right, wrong = (generate(f"backward n_ctx=128 causal window_left={n}") for n in (20, 19))
    assert verdicts(right, wrong, "--data", "large-logits,spikes") == [False] * 3


def test_equal_keys_round_alike_but_do_not_excuse_a_wrong_dropout(tmp_path, verdicts):
    """Every dS of a row is one of two numbers, and the terms of dq cancel."""
    common = "backward type=bf16 n_ctx_q=32 n_ctx_kv=417 d_head=32 position_stride=0"
    right, wrong = (generate(f"{common} dropout={rate}") for rate in (0.5, 0.51))
    Runner(CHIPS[1], tmp_path).run(right, (), "--verify", outputs=0)
    assert verdicts(right, wrong) == [False] * 3


def test_a_forwards_own_errors_do_not_excuse_its_backward(verdicts):
    wrong = "window_left(249)".join(BOTH.rsplit("window_left(250)", 1))
    assert verdicts(BOTH, wrong) == [False] * 3


# Data


def test_random_out_and_lse_are_the_forwards(ref):
    """Then each row's weights add up to 1, and its gradients of scores to 0."""
    mlir = generate("backward n_ctx=20 type=f32 score=relative causal")
    _, dk, dv = ref.run(mlir, ["random"] * 5 + [np.ones((1, 1, 20, 64))], outputs=3)
    np.testing.assert_allclose(dv.sum(axis=2), 20, atol=1e-4)
    np.testing.assert_allclose(dk.sum(axis=2), 0, atol=1e-4)


def test_sizes_that_disagree_are_refused(ref):
    mlir = generate("backward rank=3 n_ctx=dynamic d_head=2")
    x, lse = np.zeros((1, 3, 2)), np.zeros((1, 3))
    assert "n_ctx_q is 3 in q, but 2 in d_out" in ref.refusal(mlir, [x, x, x, x, lse, x[:, :2]])


def test_a_nan_that_is_not_padding_must_show(anywhere):
    problem = base(rows=2) | {"d_out": [[[1], [nan]]]}
    got = differentiate(anywhere, problem)
    assert_gradients(got, q=[1, nan], k=[nan, nan], v=[nan, nan])
