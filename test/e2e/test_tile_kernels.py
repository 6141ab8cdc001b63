"""Hand-written kernels that are not attention's forward pass, on the CPU and on chips.

Where the inputs are small integers, every sum is exact, and so is the comparison.
"""

import json
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from harness import CHIPS, Runner, normal, succeed
from tile_kernels import Kernel

EXAMPLES = Path(__file__).parents[2] / "examples" / "kernels"
everywhere = pytest.mark.always("cpu", *CHIPS)


@pytest.fixture
def run(runner):
    if runner.device == "ref":
        pytest.skip("the reference does not run blockwise IR")

    def run_kernel(kernel, *inputs, outputs=1, options=""):
        text = kernel if isinstance(kernel, str) else kernel.text()
        if options and runner.device == "cpu":
            options = ""
        results = runner.run(text, inputs, "--options", options, outputs=outputs)
        return results if outputs > 1 else results[0]

    return run_kernel


def small(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).integers(-2, 3, shape).astype(np.float32)


def backward_problem(queries, keys, d_head):
    """The inputs of the backward kernels, and dq, dk and dv."""
    q, d_out = normal(queries, d_head) / 4, normal(queries, d_head, seed=1)
    k, v = normal(keys, d_head, seed=2), normal(keys, d_head, seed=3)
    scores = q.astype(np.float64) @ k.T
    lse = np.log(np.exp(scores).sum(axis=1))
    weights = np.exp(scores - lse[:, None])
    delta = (weights @ v * d_out).sum(axis=1)
    d_scores = weights * (d_out @ v.T - delta[:, None])
    inputs = [q, k, v, d_out, lse.astype(np.float32), delta.astype(np.float32)]
    return inputs, (d_scores @ k, d_scores.T @ q, weights.T @ d_out)


def assert_gradient(got, expected):
    """The operands of the last products are rounded to f16."""
    np.testing.assert_allclose(got, expected, rtol=0, atol=2**-10 * np.abs(expected).max())


@everywhere
def test_the_matmul_example(run):
    a, b = small(128, 200), small(200, 128)
    np.testing.assert_array_equal(run((EXAMPLES / "matmul.mlir").read_text(), a, b), a @ b)


@everywhere
def test_the_dk_and_dv_example(run):
    inputs, (_, dk, dv) = backward_problem(192, 128, 64)
    got_dk, got_dv = run((EXAMPLES / "backward-dk-dv.mlir").read_text(), *inputs, outputs=2)
    assert_gradient(got_dk, dk)
    assert_gradient(got_dv, dv)


def dq_kernel(queries, keys, d_head, rows=64, block=32):
    per_query, per_key = f"{queries}x{d_head}x", f"{keys}x{d_head}xf16"
    t = Kernel(
        queries // rows,
        **{"q": f"{per_query}f16", "k": per_key, "v": per_key, "d_out": f"{per_query}f16"},
        **{"lse": f"{queries}xf32", "delta": f"{queries}xf32", "dq": f"{per_query}f32"},
    )
    i, features = t.rows(rows, t.apply("arith.muli", t.item, rows)), t.columns(d_head)
    q, d_out = t.load("q", i, features), t.load("d_out", i, features)
    lse, delta = t.load("lse", i), t.load("delta", i)
    sums = [t.constant(0.0, (rows, d_head))]
    with t.loop(0, keys, block, sums) as first:
        j = t.rows(block, first)
        k, v = (t.load(name, j, features, where=t.compare("slt", j, keys)) for name in "kv")
        weights = t.apply("math.exp", t.apply("arith.subf", t.product(q, k, form="mk,nk"), lse))
        excess = t.apply("arith.subf", t.product(d_out, v, form="mk,nk"), delta)
        sums[0] = t.product(t.narrow(t.apply("arith.mulf", weights, excess)), k, sums[0])
    t.store(sums[0], "dq", i, features)
    return t


@everywhere
def test_dq(run):
    inputs, (dq, _, _) = backward_problem(128, 100, 64)
    assert_gradient(run(dq_kernel(128, 100, 64), *inputs), dq)


@pytest.mark.always()
@pytest.mark.parametrize(
    ("d_head", "options"),
    [
        (64, "lds-buffers=2"),
        (64, "key-waves=2"),
        (64, "dim-waves=2"),
        (64, "k-prefetch=0"),
        (64, "k-prefetch=3"),
        (64, "overlap=none"),
        (256, ""),
    ],
)
def test_dq_under_other_schedules(run, d_head, options):
    inputs, (dq, _, _) = backward_problem(64, 100, d_head)
    kernel = dq_kernel(64, 100, d_head, block=64 if "key-waves" in options else 32)
    assert_gradient(run(kernel, *inputs, options=options), dq)


@pytest.mark.parametrize("chip", CHIPS)
def test_a_load_that_feeds_two_products_is_read_once(chip, tmp_path):
    inputs, _ = backward_problem(64, 1024, 64)
    stats = tmp_path / "stats.json"
    Runner(chip, tmp_path).run(dq_kernel(64, 1024, 64).text(), inputs, "--stats", stats, outputs=1)
    read = json.loads(stats.read_text())["global_bytes_read"]
    k_and_v = 2 * 1024 * 64 * 2
    # RDNA 3 reads q and d_out into both halves of a wave. Reading k twice would give 1.5.
    assert 1 <= read / k_and_v <= 1.15


def listed_kernel(length):
    """The sum of a times each listed block of b. Nothing masks the list, nor the blocks."""
    t = Kernel(a="64x32xf16", b="192x64xf16", blocks=f"{length}xi32", count="1xi32", c="64x64xf32")
    a = t.load("a", t.rows(64), t.columns(32))
    sums = [t.constant(0.0, (64, 64))]
    with t.loop(0, t.load("count", t.constant(0)), 1, sums) as index:
        first = t.apply("arith.muli", t.load("blocks", index), 32)
        sums[0] = t.product(a, t.load("b", t.rows(32, first), t.columns(64)), sums[0])
    t.store(sums[0], "c", t.rows(64), t.columns(64))
    return t


@everywhere
@pytest.mark.parametrize(("blocks", "count"), [([5, 0, 2], 3), ([1, 2**20], 1), ([2**20], 0)])
def test_a_loop_over_a_list_of_blocks_reads_nothing_past_it(run, blocks, count):
    a, b = small(64, 32), small(192, 64)
    lists = np.array(blocks, np.int32), np.array([count], np.int32)
    expected = sum((a @ b[32 * i : 32 * i + 32] for i in blocks[:count]), np.zeros((64, 64)))
    np.testing.assert_array_equal(run(listed_kernel(len(blocks)), a, b, *lists), expected)


@everywhere
def test_a_product_under_a_branch(run):
    t = Kernel(a="64x32xf16", b="128x64xf16", keep="8xi32", c="64x64xf32")
    a = t.load("a", t.rows(64), t.columns(32))
    sums = [t.constant(0.0, (64, 64))]
    # The blocks that are not kept include those past the end of b.
    with (
        t.loop(0, 8, 1, sums) as index,
        t.branch(t.compare("ne", t.load("keep", index), 0), sums),
    ):
        rows = t.rows(32, t.apply("arith.muli", index, 32))
        sums[0] = t.product(a, t.load("b", rows, t.columns(64)), sums[0])
    t.store(sums[0], "c", t.rows(64), t.columns(64))
    a, b, keep = small(64, 32), small(128, 64), np.array([1, 0, 1, 1, 0, 0, 0, 0], np.int32)
    np.testing.assert_array_equal(run(t, a, b, keep), a @ (b[:32] + b[64:96] + b[96:]))


@pytest.mark.parametrize("is_loaded_inside", [False, True])
def test_a_product_that_only_some_waves_need(run, is_loaded_inside):
    t = Kernel(a="128x96xf32", b="96x64xf16", c="128x64xf32")
    sums = [t.constant(0.0, (128, 64))]
    with t.loop(0, 96, 32, sums) as first:
        a = t.load("a", t.rows(128), t.columns(32, first))
        b = None if is_loaded_inside else t.load("b", t.rows(32, first), t.columns(64))
        largest = t.reduce("maxnumf", t.apply("math.absf", a), 1)
        with t.branch(t.any(t.compare("ogt", largest, 0.0)), sums):
            b = b or t.load("b", t.rows(32, first), t.columns(64))
            sums[0] = t.product(t.narrow(a), b, sums[0])
    t.store(sums[0], "c", t.rows(128), t.columns(64))
    a, b = small(128, 96), small(96, 64)
    a[:64, :32] = a[:, 32:64] = a[96:, 64:] = 0
    np.testing.assert_array_equal(run(t, a, b), a @ b)


@pytest.mark.parametrize("how", ["maps", "ops", "indices"])
@pytest.mark.parametrize("form", ["km,kn", "mk,nk", "km,nk"])
def test_transposed_operands(run, form, how):
    """An operand lies transposed in memory. Its indexing map, an op or its indices undo that."""
    sizes = {"m": 64, "n": 96, "k": 128}
    shapes = [tuple(sizes[letter] for letter in part) for part in form.split(",")]
    t = Kernel(a="{}x{}xf16".format(*shapes[0]), b="{}x{}xf16".format(*shapes[1]), c="64x96xf32")
    sums = [t.constant(0.0, (64, 96))]
    with t.loop(0, 128, 32, sums) as first:

        def operand(array, stored, wanted):
            ramps = (
                (t.columns, t.rows)
                if how == "indices" and stored != wanted
                else (t.rows, t.columns)
            )
            indices = (
                ramp(32, first) if letter == "k" else ramp(sizes[letter])
                for ramp, letter in zip(ramps, stored, strict=True)
            )
            tile = t.load(array, *indices)
            return t.transpose(tile) if how == "ops" and stored != wanted else tile

        a, b = operand("a", form[:2], "mk"), operand("b", form[3:], "kn")
        sums[0] = t.product(a, b, sums[0], form if how == "maps" else "mk,kn")
    t.store(sums[0], "c", t.rows(64), t.columns(96))
    a, b = small(*shapes[0]), small(*shapes[1], seed=1)
    np.testing.assert_array_equal(run(t, a, b), np.einsum(f"{form}->mn", a, b))


@everywhere
@pytest.mark.parametrize("use", ["transposed lhs", "rhs", "transposed rhs", "lhs"])
def test_a_result_as_any_operand_of_the_next_product(run, use):
    t = Kernel(a="64x64xf16", b="64x64xf16", c="64x64xf32")
    a, b = (t.load(name, t.rows(64), t.columns(64)) for name in "ab")
    ab = t.narrow(t.product(a, b))
    ab = t.transpose(ab) if "transposed" in use else ab
    t.store(t.product(*((ab, b) if "lhs" in use else (a, ab))), "c", t.rows(64), t.columns(64))
    a, b = small(64, 64), small(64, 64, seed=1)
    ab = (a @ b).T if "transposed" in use else a @ b
    np.testing.assert_array_equal(run(t, a, b), ab @ b if "lhs" in use else a @ ab)


def test_a_transposed_result_and_the_sums_of_its_columns(run):
    t = Kernel(a="64x32xf16", b="32x96xf16", c="96x64xf32", sums="96xf32")
    c = t.product(t.load("a", t.rows(64), t.columns(32)), t.load("b", t.rows(32), t.columns(96)))
    t.store(t.transpose(c), "c", t.rows(96), t.columns(64))
    t.store(t.reduce("add", c, 0), "sums", t.columns(96))
    a, b = small(64, 32), small(32, 96)
    c, sums = run(t, a, b, outputs=2)
    np.testing.assert_array_equal(c, (a @ b).T)
    np.testing.assert_array_equal(sums, (a @ b).sum(axis=0))


def test_a_right_operand_that_its_loop_does_not_change(run):
    t = Kernel(a="192x32xf16", b="32x64xf16", c="192x64xf32")
    b = t.load("b", t.rows(32), t.columns(64))
    with t.loop(0, 192, 64, []) as first:
        rows = t.rows(64, first)
        t.store(t.product(t.load("a", rows, t.columns(32)), b), "c", rows, t.columns(64))
    a, b = small(192, 32), small(32, 64)
    np.testing.assert_array_equal(run(t, a, b), a @ b)


def test_a_pipelined_loop_within_a_loop(run):
    t = Kernel(a="128x96xf16", b="96x64xf16", c="128x64xf32")
    with t.loop(0, 128, 64, []) as first_row:
        rows, sums = t.rows(64, first_row), [t.constant(0.0, (64, 64))]
        with t.loop(0, 96, 32, sums) as first:
            a, b = (
                t.load("a", rows, t.columns(32, first)),
                t.load("b", t.rows(32, first), t.columns(64)),
            )
            sums[0] = t.product(a, b, sums[0])
        t.store(sums[0], "c", rows, t.columns(64))
    a, b = small(128, 96), small(96, 64)
    np.testing.assert_array_equal(run(t, a, b), a @ b)


def test_loads_and_stores_of_one_memref_keep_their_order(run):
    """Each load of y reads what other waves wrote, and is used after y has changed."""
    t = Kernel(x="256x16xf32", y="256x16xf32")
    i, j = t.rows(256), t.columns(16)
    backwards = t.apply("arith.subi", 255, i)
    x = t.load("x", i, j)
    t.store(x, "y", backwards, j)
    first = t.load("y", i, j)
    t.store(t.apply("arith.mulf", x, 8.0), "y", i, j)
    t.store(t.apply("arith.addf", t.load("y", backwards, j), first), "y", i, j)
    x = small(256, 16)
    np.testing.assert_array_equal(run(t, x), 9 * x[::-1])


def test_masked_rows_are_0_where_rows_overlap(run):
    t = Kernel(a="64x32xf16", b="32x64xf16, strided<[3, 1]>", c="64x64xf32")
    rows = t.rows(32)
    b = t.load("b", rows, t.columns(64), where=t.compare("slt", rows, 20))
    t.store(t.product(t.load("a", t.rows(64), t.columns(32)), b), "c", t.rows(64), t.columns(64))
    a, b = small(64, 32), np.lib.stride_tricks.sliding_window_view(small(157), 64)[::3]
    np.testing.assert_array_equal(run(t, a, b), a[:, :20] @ b[:20])


def latent_kernel(keys, width, first, count, block=32, element="f16"):
    """(q k^T) v, where v is `count` columns of k."""
    t = Kernel(q=f"16x{width}xf16", k=f"{keys}x{width}x{element}", out=f"16x{count}xf32")
    q = t.load("q", t.rows(16), t.columns(width))
    sums = [t.constant(0.0, (16, count))]
    with t.loop(0, keys, block, sums) as start:
        j = t.rows(block, start)
        k = t.load("k", j, t.columns(width), where=t.compare("slt", j, keys))
        v = t.slice(k, (0, first), (block, count))
        if element != "f16":
            k, v = t.widen(k, "f16"), t.widen(v, "f16")
        sums[0] = t.product(t.narrow(t.product(q, k, form="mk,nk")), v, sums[0])
    t.store(sums[0], "out", t.rows(16), t.columns(count))
    return t


@pytest.mark.parametrize("chip", CHIPS)
@pytest.mark.parametrize(
    ("width", "first", "count", "element"), [(576, 0, 512, "f16"), (192, 64, 128, "f8E4M3FN")]
)
def test_a_load_and_its_slice_are_read_once(chip, width, first, count, element, tmp_path):
    q, k = small(16, width), small(512, width)
    kernel, stats = (
        latent_kernel(512, width, first, count, element=element),
        tmp_path / "stats.json",
    )
    (out,) = Runner(chip, tmp_path).run(kernel.text(), [q, k], "--stats", stats, outputs=1)
    np.testing.assert_array_equal(out, q @ k.T @ k[:, first : first + count])
    read = json.loads(stats.read_text())["global_bytes_read"]
    # Several waves may read q. Reading v by itself would give 1.67 or more.
    assert 1 <= read / (k.size * (2 if element == "f16" else 1)) <= 1.3


@pytest.mark.parametrize(
    ("first", "options"), [(32, ""), (64, "lds-buffers=2"), (0, "key-waves=2"), (5, "")]
)
def test_a_slice_as_a_right_operand(run, first, options):
    q, k = small(16, 128), small(100, 128)
    out = run(latent_kernel(100, 128, first, 64, block=64), q, k, options=options)
    np.testing.assert_array_equal(out, q @ k.T @ k[:, first : first + 64])


@pytest.mark.parametrize(
    ("offsets", "shape"),
    [((0, 32), (64, 32)), ((16, 0), (32, 64)), ((3, 5), (7, 24)), ((0, 9), (64, 1))],
)
def test_slices_of_a_result_and_of_a_load(run, offsets, shape):
    t = Kernel(a="64x64xf16", c="{}x{}xf32".format(*shape))
    a = t.load("a", t.rows(64), t.columns(64))
    parts = t.slice(t.product(a, a), offsets, shape), t.widen(t.slice(a, offsets, shape))
    t.store(t.apply("arith.addf", *parts), "c", t.rows(shape[0]), t.columns(shape[1]))
    a = small(64, 64)
    expected = (a @ a + a)[offsets[0] :, offsets[1] :][: shape[0], : shape[1]]
    np.testing.assert_array_equal(run(t, a), expected)


@pytest.mark.parametrize(
    ("kind", "element", "reduce"),
    [
        ("minnumf", "f32", np.fmin),
        ("maximumf", "f32", np.maximum),
        ("add", "f16", np.add),
        ("minsi", "i32", np.minimum),
        ("xor", "i32", np.bitwise_xor),
    ],
)
def test_other_kinds_of_reduction(run, kind, element, reduce):
    t = Kernel(x=f"32x64x{element}", **dict.fromkeys(("rows", "columns", "all"), f"64x{element}"))
    x, one = t.load("x", t.rows(32), t.columns(64)), 1 if element == "i32" else 1.0
    t.store(t.reduce(kind, x, 1, one), "rows", t.rows(32))
    t.store(t.reduce(kind, x, 0, one), "columns", t.columns(64))
    row = t.extract(x, 3)
    total = t.op(f"vector.reduction <{kind}>, {row.name} : {row.type} into TYPE", (), element)
    t.store(total, "all", t.constant(0))
    x = (3 * small(32, 64) + small(32, 64, seed=1)).astype(type(one))
    x[5, 7] = 9 if element == "i32" else np.nan
    rows, columns, total = run(t, x.astype(np.int32 if element == "i32" else np.float32), outputs=3)
    np.testing.assert_array_equal(rows[:32], reduce.reduce(x, 1, initial=one))
    np.testing.assert_array_equal(columns, reduce.reduce(x, 0, initial=one))
    assert total[0] == reduce.reduce(x[3])


def test_scalars_and_rows_of_a_result(run):
    t = Kernel(2, a="64x64xf16", c="2x64xf32")
    a = t.load("a", t.rows(64), t.columns(64))
    c, start = t.product(a, a), t.constant(1.0)
    text = f"vector.multi_reduction <add>, {c.name}, {start.name} [0, 1] : {c.type} to TYPE"
    scalar = t.apply("arith.subf", t.op(text, (), "f32"), t.extract(c, 40, 17))
    row = t.reshape(t.extract(c, "%item"), (1, 64))
    t.store(t.apply("arith.addf", row, scalar), "c", t.item, t.columns(64))
    a = small(64, 64)
    c = a @ a
    np.testing.assert_array_equal(run(t, a), c[:2] + c.sum() + 1 - c[40, 17])


def test_constants_whose_elements_differ(run):
    """Canonicalisation makes such masks from constants that count."""
    t = Kernel(a="64x32xf16", c="32x32xf32")
    bias, is_kept = small(32, 32), [str(i < 21).lower() for i in range(32)]
    odd_rows = t.constant([[i] for i in range(1, 64, 2)], (32, 1), "i32")
    mask = t.constant(f"[[{', '.join(is_kept)}]]", (1, 32), "i1")
    a = t.load("a", odd_rows, t.columns(32), where=mask)
    c = t.product(a, a, t.constant(bias.tolist(), (32, 32), "f32"))
    t.store(c, "c", t.rows(32), t.columns(32))
    a = small(64, 32)
    kept = a[1::2] * (np.arange(32) < 21)
    np.testing.assert_array_equal(run(t, a), kept @ kept + bias)


@everywhere
@pytest.mark.parametrize("types", [("f16", "bf16"), ("f8E4M3FN", "bf16"), ("f8E4M3FN", "f8E4M3FN")])
def test_products_of_several_types_or_of_one_that_the_chip_lacks(run, types):
    t = Kernel(a=f"32x32x{types[0]}", b=f"32x32x{types[1]}", c="32x32xf32")
    a, b = (t.load(name, t.rows(32), t.columns(32)) for name in "ab")
    c = t.product(t.constant(1.5, (32, 32), types[1]), b, t.product(a, a))
    t.store(c, "c", t.rows(32), t.columns(32))
    a, b = small(32, 32), small(32, 32, seed=1)
    np.testing.assert_array_equal(run(t, a, b), a @ a + 1.5 * b.sum(axis=0))


@pytest.mark.always("sim:gfx90a")
def test_widening_fp8_keeps_a_nan_and_the_sign_of_a_zero(run):
    t = Kernel(x="4x64xf8E4M3FN", y="4x64xf16")
    t.store(t.widen(t.load("x", t.rows(4), t.columns(64)), "f16"), "y", t.rows(4), t.columns(64))
    x = np.arange(256, dtype=np.uint8).view(ml_dtypes.float8_e4m3fn).astype(np.float32)
    y = run(t, x.reshape(4, 64)).ravel()
    np.testing.assert_array_equal(y, x)
    np.testing.assert_array_equal(np.signbit(y[x == 0]), [False, True])


@pytest.mark.always("sim:gfx1100")
def test_tiles_that_do_not_fit_the_registers_spill(run):
    inputs, (dq, _, _) = backward_problem(48, 48, 144)
    assert_gradient(run(dq_kernel(48, 48, 144, rows=48, block=48), *inputs), dq)


@pytest.mark.parametrize("chip", ["sm_80", "sm_90"])
def test_kernels_compile_for_nvidia(chip):
    for kernel in latent_kernel(64, 192, 64, 128), dq_kernel(64, 64, 64, block=16):
        assert "mma" in succeed("attn-compile", "-", "--chip", chip, stdin=kernel.text())


@pytest.mark.parametrize(("rows", "keys", "width"), [(128, 128, 128), (64, 32, 512)])
@pytest.mark.parametrize("twist", ["centred keys", "stored queries"])
def test_sm_90_takes_kernels_that_no_producer_could_load_for(rows, keys, width, twist):
    tile, cache = f"{rows}x{width}x", f"1024x{width}xf16"
    t = Kernel(q=tile + "f16", k=cache, v=cache, out=tile + "f32")
    places = t.rows(rows), t.columns(width)
    if twist == "stored queries":
        t.store(t.narrow(t.constant(1.0, (rows, width))), "q", *places)
    q = t.load("q", *places)
    sums = t.narrow(t.reduce("add", t.widen(t.load("k", t.rows(64), t.columns(width))), 0))
    carried = [t.constant(0.0, (rows, width))]
    with t.loop(0, 1024, keys, carried) as key:
        k, v = (t.load(name, t.rows(keys, key), t.columns(width)) for name in "kv")
        if twist == "centred keys":
            k = t.apply("arith.subf", k, sums)
        carried[0] = t.product(t.narrow(t.product(q, k, form="mk,nk")), v, carried[0])
    t.store(carried[0], "out", *places)
    assert "wgmma" in succeed("attn-compile", "-", "--chip", "sm_90", stdin=t.text())


def test_upstream_scalar_ops_and_a_branch_with_no_else(run):
    t = Kernel(6, a="32x32xf16", keep="3xi32", c="6x32x32xf32", seen="6xi32")
    place = t.op("affine.apply affine_map<(i) -> ((i - 4) mod 3)>(%item)", (), "index")
    keep = t.op(f"memref.load %keep[{place.name}] : memref<3xi32>", (), "i32")
    least = t.op("affine.min affine_map<(i) -> (1, (i - 3) ceildiv 2)>(%item)", (), "index")
    least = t.op(f"arith.index_cast {least.name} : index to i32", (), "i32")
    t.lines.append(f"memref.store {least.name}, %seen[%item] : memref<6xi32>")
    places = t.item, t.rows(32), t.columns(32)
    t.store(t.constant(7.0, (32, 32)), "c", *places)
    t.lines.append(f"scf.if {t.compare('ne', keep, 0).name} {{")
    a = t.load("a", *places[1:])
    t.store(t.product(a, a), "c", *places)
    t.close([])
    a = small(32, 32)
    c, seen = run(t, a, np.array([1, 0, 0], np.int32), outputs=2)
    np.testing.assert_array_equal(c, [a @ a if i % 3 == 1 else 7 + 0 * a for i in range(6)])
    np.testing.assert_array_equal(seen, [-1, -1, 0, 0, 1, 1])


@pytest.mark.always("sim:gfx942")
def test_reads_of_an_exchange_stay_before_the_next_barrier(run):
    """Only some waves use the second product's sum, to write it where its parts were."""
    t = Kernel(a="32x32xf16", c="32x32xf32")
    a = t.load("a", t.rows(32), t.columns(32))
    second = t.product(t.narrow(t.product(a, a)), a)
    t.store(t.product(t.narrow(second), a, form="km,nk"), "c", t.rows(32), t.columns(32))
    a = small(32, 32)
    np.testing.assert_array_equal(run(t, a, options="key-waves=2"), (a @ a @ a).T @ a.T)


@pytest.mark.always("sim:gfx1100")
def test_masked_rows_are_0_where_a_whole_wave_reads_one_row(run):
    t = Kernel(a="32x32xf16", c="32x32xf32")
    i, j = t.rows(32), t.columns(32)
    masked = t.load("a", i, j, where=t.compare("slt", i, 20))
    t.store(t.product(masked, t.load("a", i, j), form="km,kn"), "c", i, j)
    a = small(32, 32)
    np.testing.assert_array_equal(run(t, a), a[:20].T @ a[:20])


@pytest.mark.always("sim:gfx950")
def test_a_product_that_ends_a_branch_is_waited_for(run):
    t = Kernel(2, a="32x32xf16", b="32x32xf32", c="2x32x32xf32")
    i, j = t.rows(32), t.columns(32)
    a, sums = t.load("a", i, j), [t.load("b", i, j)]
    with t.branch(t.compare("ne", t.item, 0), sums):
        sums[0] = t.product(a, a, sums[0])
    t.store(sums[0], "c", t.item, i, j)
    a, b = small(32, 32), small(32, 32, seed=1)
    np.testing.assert_array_equal(run(t, a, b, options="dim-waves=2"), [b, b + a @ a])


@pytest.mark.always("sim:gfx1100")
def test_a_left_operand_that_changes_layout_before_its_loop(run):
    t = Kernel(a="64x32xf32", b="32x64xf16", c="64x64xf32")
    i = t.rows(64)
    a = [t.load("a", i, t.columns(32))]
    with t.loop(0, 2, 1, a):
        a[0] = t.apply("arith.addf", a[0], 1.0)
    left, sums = t.narrow(a[0]), [t.constant(0.0, (64, 64))]
    with t.loop(0, 2, 1, sums):
        sums[0] = t.product(left, t.load("b", t.rows(32), t.columns(64)), sums[0])
    t.store(sums[0], "c", i, t.columns(64))
    a, b = small(64, 32), small(32, 64)
    np.testing.assert_array_equal(run(t, a, b, options="dim-waves=2"), 2 * (a + 2) @ b)
