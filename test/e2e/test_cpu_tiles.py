"""attn-blockwise-to-cpu on tile code that attn-to-blockwise would not write, but an edit might."""

from pathlib import Path

import numpy as np
import pytest
from harness import Runner, generate, normal, succeed

SHAPES = [(4, 16), (3, 5), (8, 1), (1, 8), (24, 48)]


def whole_numbers(*shape):
    """Their sums are exact in any order."""
    return np.round(4 * normal(*shape))


def places(rows, columns, name):
    return f"""
      %{name}_down = vector.step : vector<{rows}xindex>
      %{name}_across = vector.step : vector<{columns}xindex>
      %{name}_i = arith.index_cast %{name}_down : vector<{rows}xindex> to vector<{rows}xi32>
      %{name}_j = arith.index_cast %{name}_across : vector<{columns}xindex> to vector<{columns}xi32>
      %{name}_row = vector.shape_cast %{name}_i : vector<{rows}xi32> to vector<{rows}x1xi32>
      %{name}_column = vector.shape_cast %{name}_j : vector<{columns}xi32>
          to vector<1x{columns}xi32>
    """


def run_tiles(directory, body, x, shape, has_mask=False):
    """`body` makes the tile %y, of type !y, from %x, of type !x, which is loaded from %source.
    With `has_mask` it also makes the column %kept, which masks the store."""
    where, mask = ("where(%kept)", f", vector<{shape[0]}x1xi1>") if has_mask else ("", "")

    def types(rows, columns):
        return f"memref<{rows}x{columns}xf32>, vector<{rows}x1xi32>, vector<1x{columns}xi32>"

    given, wanted = ("{}x{}xf32".format(*sizes) for sizes in (x.shape, shape))
    mlir = f"""!x = vector<{given}>
    !y = vector<{wanted}>
    func.func @edit(%input: tensor<{given}>) -> tensor<{wanted}> {{
      %source = bufferization.to_buffer %input read_only : tensor<{given}> to memref<{given}>
      %target = memref.alloc() : memref<{wanted}>
      scf.forall (%item) in (1) {{
        {places(*x.shape, "x")} {places(*shape, "y")}
        %x = attn.load_tile %source[%x_row, %x_column] : {types(*x.shape)} -> !x
        {body}
        attn.store_tile %y, %target[%y_row, %y_column] {where} : !y, {types(*shape)}{mask}
      }} {{attn.kernel}}
      %output = bufferization.to_tensor %target restrict : memref<{wanted}> to tensor<{wanted}>
      return %output : tensor<{wanted}>
    }}"""
    return Runner("cpu", directory).run(mlir, [x], outputs=1)[0]


def check(directory, body, x, expected):
    got = run_tiles(directory, body, x, expected.shape)
    np.testing.assert_allclose(got, expected, rtol=1e-6)


@pytest.mark.parametrize("shape", SHAPES)
def test_transpose_and_reshape(shape, tmp_path):
    x = normal(*shape)
    body = """%t = vector.transpose %x, [1, 0] : !x to !y
      %r = vector.shape_cast %x : !x to !y
      %y = vector.fma %t, %t, %r : !y"""
    check(tmp_path, body, x, x.T * x.T + x.reshape(x.T.shape))


@pytest.mark.parametrize("shape", SHAPES)
def test_reductions_along_each_dimension(shape, tmp_path):
    x, (rows, columns) = whole_numbers(*shape), shape
    body = f"""%ones = arith.constant dense<1.0> : vector<{rows}xf32>
      %highs = arith.constant dense<0.5> : vector<{columns}xf32>
      %ten = arith.constant 10.0 : f32
      %sums = vector.multi_reduction <add>, %x, %ones [1] : !x to vector<{rows}xf32>
      %lows = vector.multi_reduction <minimumf>, %x, %highs [0] : !x to vector<{columns}xf32>
      %total = vector.multi_reduction <add>, %x, %ten [0, 1] : !x to f32
      %most = vector.reduction <maxnumf>, %sums : vector<{rows}xf32> into f32
      %column = vector.shape_cast %sums : vector<{rows}xf32> to vector<{rows}x1xf32>
      %a = vector.broadcast %column : vector<{rows}x1xf32> to !y
      %b = vector.broadcast %lows : vector<{columns}xf32> to !y
      %both = arith.subf %total, %most : f32
      %c = vector.broadcast %both : f32 to !y
      %y = math.fma %a, %b, %c : !y"""
    sums = x.sum(1, keepdims=True) + 1
    check(tmp_path, body, x, sums * np.minimum(x.min(0), 0.5) + (x.sum() + 10 - sums.max()))


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("maps", ["m,k n,k m,n", "k,m k,n m,n", "m,k n,k n,m"])
def test_products_in_any_orientation(shape, maps, tmp_path):
    x = whole_numbers(*shape)
    formula = "{},{}->{}".format(*maps.replace(",", "").split())
    indexing = ", ".join(f"affine_map<(m, n, k) -> ({each})>" for each in maps.split())
    body = f"""%square = arith.mulf %x, %x : !x
      %ones = arith.constant dense<1.0> : !y
      %y = vector.contract {{indexing_maps = [{indexing}],
          iterator_types = ["parallel", "parallel", "reduction"]}} %x, %square, %ones
          : !x, !x into !y"""
    check(tmp_path, body, x, np.einsum(formula, x, x * x) + 1)


def test_a_loop_that_swaps_its_tiles(tmp_path):
    x = normal(4, 16)
    body = """%zero = arith.constant 0 : i32
      %one = arith.constant 1 : i32
      %five = arith.constant 5 : i32
      %square = arith.mulf %x, %x : !x
      %last:3 = scf.for %n = %zero to %five step %one
          iter_args(%a = %x, %count = %zero, %b = %square) -> (!x, i32, !x) : i32 {
        %sum = arith.addf %a, %b : !x
        %more = arith.addi %count, %n : i32
        scf.yield %sum, %more, %a : !x, i32, !x
      }
      %factor = arith.sitofp %last#1 : i32 to f32
      %factors = vector.broadcast %factor : f32 to !x
      %y = math.fma %last#0, %factors, %last#2 : !x"""
    a, b = x, x * x
    for _ in range(5):
        a, b = a + b, a
    check(tmp_path, body, x, a * 10 + b)


def test_a_gather_skips_what_is_masked(tmp_path):
    x = normal(2, 8)
    body = """%order = arith.constant dense<[[7, 6, 2000000000, 4, 3, -5, 1, 0]]> : vector<1x8xi32>
      %inside = arith.constant dense<[[1, 1, 0, 1, 1, 0, 1, 1]]> : vector<1x8xi1>
      %y = attn.load_tile %source[%x_row, %order] where(%inside)
          : memref<2x8xf32>, vector<2x1xi32>, vector<1x8xi32>, vector<1x8xi1> -> !y"""
    check(tmp_path, body, x, x[:, ::-1] * [1, 1, 0, 1, 1, 0, 1, 1])


@pytest.mark.parametrize("limit", [-30, 5, 21, 1000])
def test_columns_past_a_limit_repeat_the_last(limit, tmp_path):
    x = normal(2, 64)
    body = f"""%first = arith.constant dense<32> : vector<1x32xi32>
      %limit = arith.constant dense<{32 + limit}> : vector<1x32xi32>
      %ramp = arith.addi %y_column, %first : vector<1x32xi32>
      %columns = arith.minsi %ramp, %limit : vector<1x32xi32>
      %one = arith.constant dense<1> : vector<2x1xi32>
      %exists = arith.cmpi slt, %y_row, %one : vector<2x1xi32>
      %y = attn.load_tile %source[%y_row, %columns] where(%exists)
          : memref<2x64xf32>, vector<2x1xi32>, vector<1x32xi32>, vector<2x1xi1> -> !y"""
    check(tmp_path, body, x, x[:, 32 + np.minimum(np.arange(32), limit)] * [[1], [0]])


def test_extracts_and_a_table(tmp_path):
    x = normal(2, 3)
    body = """%table = arith.constant dense<[[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]]> : !x
      %element = vector.extract %x[1, 2] : f32 from !x
      %line = vector.extract %x[1] : vector<3xf32> from !x
      %a = vector.broadcast %element : f32 to !y
      %b = vector.broadcast %line : vector<3xf32> to !y
      %y = math.fma %table, %a, %b : !y"""
    check(tmp_path, body, x, np.arange(1, 7).reshape(2, 3) * x[1, 2] + x[1])


def test_a_chain_that_reuses_each_step_stays_small(tmp_path):
    x = normal(4, 16)
    steps = [f"%x{n + 1} = arith.maxnumf %x{n}, %x{n} : !x" for n in range(80)]
    body = "\n".join(["%x0 = arith.negf %x : !x", *steps, "%y = arith.negf %x80 : !x"])
    check(tmp_path, body, x, x)


def test_tiles_larger_than_the_stack(tmp_path):
    x = normal(2048, 2048)
    check(tmp_path, "%y = arith.addf %x, %x : !x", x, 2 * x)


def test_blockwise_ir_survives_upstream_cleanups(runner):
    """They fold its tile ops into other forms, and hoist some out of the kernel."""
    if runner.device == "ref":
        pytest.skip("ref does not run blockwise IR")
    mlir = generate("batch_size=2 n_head=2 n_ctx=40 d_head=16 lse causal kv_starts split_kv=2")
    inputs = [normal(2, 2, 40, 16, seed=seed) for seed in range(3)] + [np.array([0, 7], np.int32)]
    chip = "chip=" + runner.device.partition(":")[2]
    passes = [f"--attn-split-kv={chip}", f"--attn-to-blockwise={chip}"]
    passes += ["--canonicalize", "--loop-invariant-code-motion", "--cse"]
    cleaned = succeed("attn-opt", *passes, stdin=mlir)
    for got, expected in zip(runner.run(cleaned, inputs), runner.run(mlir, inputs), strict=True):
        np.testing.assert_allclose(got, expected, atol=2e-3)


def test_exp2(tmp_path):
    specials = [-np.inf, -1e30, -200, -126.5, 128, 1e30, np.inf, np.nan]
    sweeps = np.linspace(-126, 127.99, 3000), np.linspace(-1, 1, 3000)
    x = np.concatenate([specials, np.arange(-126, 128), *sweeps, [-1e-9, 1e-9]], dtype=np.float32)
    y = run_tiles(tmp_path, "%y = math.exp2 %x : !x", x[None], (1, len(x)))[0]
    np.testing.assert_array_equal(y[:8], [0, 0, 0, 0, np.inf, np.inf, np.inf, np.nan])
    np.testing.assert_array_equal(y[8:262], np.exp2(x[8:262].astype(np.float64)))
    np.testing.assert_allclose(y[8:], np.exp2(x[8:].astype(np.float64)), rtol=2**-23)


def test_rows_that_are_not_stored_still_count_for_those_that_are(tmp_path):
    x = whole_numbers(32, 32)
    body = """%three = arith.constant dense<3> : vector<32x1xi32>
      %kept = arith.cmpi slt, %y_row, %three : vector<32x1xi32>
      %zeros = arith.constant dense<0.0> : vector<32xf32>
      %again = attn.load_tile %source[%x_row, %x_column]
          : memref<32x32xf32>, vector<32x1xi32>, vector<1x32xi32> -> !x
      %square = vector.contract {indexing_maps = [affine_map<(m, n, k) -> (m, k)>,
          affine_map<(m, n, k) -> (k, n)>, affine_map<(m, n, k) -> (m, n)>],
          iterator_types = ["parallel", "parallel", "reduction"]} %x, %again, %x : !x, !x into !x
      %sums = vector.multi_reduction <add>, %square, %zeros [1] : !x to vector<32xf32>
      %y = vector.broadcast %sums : vector<32xf32> to !y"""
    got = run_tiles(tmp_path, body, x, x.shape, has_mask=True)
    np.testing.assert_array_equal(got[:3], np.tile((x @ x + x).sum(1), (3, 1)))


def test_a_tile_is_whole_after_the_loop_that_stores_a_few_of_its_rows(tmp_path):
    x = whole_numbers(32, 32)
    body = """%zero = arith.constant 0 : i32
      %one = arith.constant 1 : i32
      %two = arith.constant 2 : i32
      %y = scf.for %n = %zero to %two step %one iter_args(%a = %x) -> !x : i32 {
        %limit = vector.broadcast %n : i32 to vector<32x1xi32>
        %few = arith.cmpi slt, %x_row, %limit : vector<32x1xi32>
        %half = arith.constant dense<0.5> : !x
        %next = arith.divf %a, %half : !x
        attn.store_tile %next, %target[%x_row, %x_column] where(%few)
            : !x, memref<32x32xf32>, vector<32x1xi32>, vector<1x32xi32>, vector<32x1xi1>
        scf.yield %next : !x
      }"""
    check(tmp_path, body, x, 4 * x)


def test_a_loop_reads_a_tile_after_its_memory_and_its_successor_are_written(tmp_path):
    x = whole_numbers(16, 16) % 2
    types = "memref<16x16xf32>, vector<16x1xi32>, vector<1x16xi32>"
    body = f"""%zero = arith.constant 0 : i32
      %one = arith.constant 1 : i32
      %three = arith.constant 3 : i32
      attn.store_tile %x, %target[%x_row, %x_column] : !x, {types}
      %last:2 = scf.for %n = %zero to %three step %one
          iter_args(%a = %x, %b = %x) -> (!x, !x) : i32 {{
        %old = attn.load_tile %target[%x_row, %x_column] : {types} -> !x
        %next = vector.contract {{indexing_maps = [affine_map<(m, n, k) -> (m, k)>,
            affine_map<(m, n, k) -> (k, n)>, affine_map<(m, n, k) -> (m, n)>],
            iterator_types = ["parallel", "parallel", "reduction"]}} %x, %x, %a : !x, !x into !x
        attn.store_tile %next, %target[%x_row, %x_column] : !x, {types}
        %both = arith.mulf %old, %a : !x
        scf.yield %next, %both : !x, !x
      }}
      %y = arith.addf %last#0, %last#1 : !x"""
    check(tmp_path, body, x, x + 3 * x @ x + (x + 2 * x @ x) ** 2)


DECODE = "n_head=6 n_kv_head=2 n_ctx_q=1 n_ctx_kv=150 d_head=76 d_value=20 page_size=16 type=bf16"
PREFILL = "n_head=2 n_ctx_q=75 n_ctx_kv=133 d_head=36 causal align=bottom_right mask q_lens"
CPU_FLAGS = {"generic": "", "avx2": "avx2", "avx512": "avx512f", "avx512bf16": "avx512_bf16"}


@pytest.mark.parametrize(
    ("isa", "settings"),
    [
        *(
            (isa, settings)
            for isa in ("generic", "avx2", "avx512")
            for settings in (DECODE, PREFILL)
        ),
        ("avx512bf16", f"{PREFILL} type=bf16"),
    ],
)
def test_each_instruction_set_runs_or_is_refused(isa, settings, tmp_path):
    runner = Runner("cpu", tmp_path)
    if CPU_FLAGS[isa] in Path("/proc/cpuinfo").read_text():
        runner.verify(settings, "--options", f"isa={isa}")
    else:
        assert "this CPU lacks" in runner.refusal(generate(settings), (), "--options", f"isa={isa}")


@pytest.mark.parametrize(
    ("settings", "is_split"),
    [
        ("n_ctx_q=1 n_ctx_kv=3333 batch_size=3 kv_lens sinks page_size=16", True),
        ("n_ctx_q=3 n_ctx_kv=9000 causal align=bottom_right window_left=2500 type=f32", True),
        ("n_ctx_q=1 n_ctx_kv=3333 split_kv=1", False),
        ("n_ctx_q=1 n_ctx_kv=2000", False),
    ],
)
def test_a_long_decode_of_few_heads_is_split(settings, is_split, tmp_path):
    settings += " n_head=4 n_kv_head=2 d_head=32"
    blockwise = succeed("attn-opt", "--attn-to-blockwise=isa=generic", stdin=generate(settings))
    assert blockwise.count("attn.kernel") == 1 + is_split
    Runner("cpu", tmp_path).verify(settings)


def test_tiles_of_a_few_live_rows_and_of_many_share_a_kernel(tmp_path):
    lengths = [1, 4, 0, 5, 131, 9]
    q, k, v = (normal(sum(lengths), 1, 40, seed=seed) for seed in range(3))
    starts = np.cumsum([0, *lengths]).tolist()
    clauses = {"layout": "thd", "cu_seqlens_q": starts, "cu_seqlens_kv": starts, "type": "f32"}
    Runner("cpu", tmp_path).matches_formula(q, k, v, **clauses)
