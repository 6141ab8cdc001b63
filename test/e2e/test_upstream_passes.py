"""Upstream's tiling, fusion, canonicaliser and bufferization leave an attention's results alone."""

import re

import formula
import numpy as np
import pytest
from harness import Runner, describe, inputs_of, normal, refusal, succeed

BATCH, HEADS, KV_HEADS, ROWS, KEYS = 3, 8, 2, 20, 28
Q, K, V = (normal(BATCH, h, n, 16, seed=n + h + s) for s, (h, n) in enumerate(
    [(HEADS, ROWS), (KV_HEADS, KEYS), (KV_HEADS, KEYS)]))  # fmt: skip
RANDOM = np.random.default_rng(0)
POSITIONS = """
  %a = arith.addi %b, %h : index  %c = arith.muli %a, %i : index  %d = arith.addi %c, %p : index
  %e = arith.muli %d, %j : index  %f = arith.index_cast %e : index to i32
  %g = arith.sitofp %f : i32 to f32  %k2 = math.sin %g : f32  %new = arith.addf %s, %k2 : f32
  attn.yield %new : f32"""
BOTTOM_RIGHT = {"causal": True, "align": "bottom_right"}
PROBLEMS = {
    "top_left": {"causal": True, "align": "top_left", "sinks": normal(HEADS), "q_lens": [20, 9, 0]},
    "bottom_right": BOTTOM_RIGHT
    | {"window_left": 5, "kv_lens": [28, 11, 0], "kv_starts": [0, 3, 0]},
    "regions": BOTTOM_RIGHT | {"score": POSITIONS, "visible": "dilated", "origin": (1, 2, 5, 3)},
    "dropout": {"dropout": 0.5, "seed": [1, 2], "bias": normal(HEADS, 1, KEYS)},
    "tables": {
        "mask": RANDOM.random((BATCH, 1, ROWS, KEYS)) < 0.7,
        "blocks": RANDOM.integers(0, 3, (HEADS, 2, 2)),
        "block_rows": 16,
        "q_scale": normal(BATCH, HEADS, ROWS),
        "k_scale": normal(BATCH, KV_HEADS),
    },
    "paged": BOTTOM_RIGHT | {"block_table": [[0, 2], [1, 1], [2, 0]], "kv_lens": [50, 7, 31]},
}


def transformed(mlir, script, directory, *passes, run=succeed):
    """`script` has the handles %root and %attention."""
    library = directory / "script.mlir"
    library.write_text(f"""!op = !transform.any_op
module attributes {{transform.with_named_sequence}} {{
  transform.named_sequence @__transform_main(%root: !op) {{
    %attention = transform.structured.match ops{{["attn.attention"]}} in %root : (!op) -> !op
    {script}
    transform.yield
  }}
}}""")
    preload = f"--transform-preload-library=transform-library-paths={library}"
    return run("attn-opt", preload, "--transform-interpreter", *passes, stdin=mlir)


def tile(how, sizes):
    loops = 1 if how == "forall" else np.count_nonzero(sizes)
    handles = ", ".join(["!op"] * (1 + loops))
    return (
        f"%tiled:{1 + loops} = transform.structured.tile_using_{how} %attention "
        f"tile_sizes {list(sizes)} : (!op) -> ({handles})"
    )


def with_dynamic_sizes(mlir):
    return re.sub(rf"(?<=[<x])({BATCH}|{ROWS}|{KEYS})(?=x)", "?", mlir)


def assert_same(got, expected):
    for ours, theirs in zip(got, expected, strict=True):
        np.testing.assert_array_equal(ours, theirs)


@pytest.mark.parametrize("name", PROBLEMS)
@pytest.mark.parametrize(("how", "sizes"), [("for", (2, 4, 8)), ("forall", (1, 2, 16))])
def test_tiles_give_what_the_whole_does(ref, tmp_path, name, how, sizes):
    whole = describe(Q, K, V, PROBLEMS[name])
    whole = with_dynamic_sizes(whole) if how == "for" and name != "paged" else whole
    inputs = inputs_of({"q": Q, "k": K, "v": V} | PROBLEMS[name])
    tiled = transformed(whole, tile(how, sizes), tmp_path, "--canonicalize")
    assert f"scf.{how} " in tiled
    assert_same(ref.run(tiled, inputs), ref.run(whole, inputs))


@pytest.mark.parametrize("heads", [3, 6])
def test_tiles_may_straddle_groups_of_heads(ref, tmp_path, heads):
    k, v, clauses = normal(BATCH, 4, KEYS, 16), normal(BATCH, 4, KEYS, 8), PROBLEMS["regions"]
    whole, inputs = describe(Q, k, v, clauses), inputs_of({"q": Q, "k": k, "v": v} | clauses)
    tiled = transformed(whole, tile("for", (0, heads, 0)), tmp_path)
    assert_same(ref.run(tiled, inputs), ref.run(whole, inputs))


def test_packed_heads(ref, tmp_path):
    q, k = normal(ROWS, HEADS, 16), normal(KEYS, KV_HEADS, 16)
    clauses = BOTTOM_RIGHT | {
        "layout": "thd",
        "cu_seqlens_q": [0, 7, 20],
        "cu_seqlens_kv": [0, 9, 28],
    }
    whole = with_dynamic_sizes(describe(q, k, k, clauses))
    inputs = inputs_of({"q": q, "k": k, "v": k} | clauses)
    tiled = transformed(whole, tile("for", (0, 4, 0)), tmp_path)
    assert_same(ref.run(tiled, inputs), ref.run(whole, inputs))
    assert "layout(thd) packs them" in transformed(
        whole, tile("for", (0, 0, 4)), tmp_path, run=refusal
    )


def test_tiles_of_memrefs(ref, tmp_path):
    clauses = PROBLEMS["top_left"] | {"memrefs": "strided"}
    whole, inputs = describe(Q, K, V, clauses), inputs_of({"q": Q, "k": K, "v": V} | clauses)
    tiled = transformed(whole, tile("forall", (2, 2, 8)), tmp_path)
    assert_same(ref.run(tiled, inputs), ref.run(whole, inputs))


def test_tiles_are_written_in_place(runner, tmp_path):
    clauses = PROBLEMS["bottom_right"]
    bufferize = "--one-shot-bufferize=bufferize-function-boundaries"
    passes = ["--eliminate-empty-tensors", bufferize, "--cse", "--canonicalize"]
    tiled = transformed(describe(Q, K, V, clauses), tile("for", (0, 4, 8)), tmp_path, *passes)
    assert "memref.copy" not in tiled
    out, lse = runner.run(tiled, inputs_of({"q": Q, "k": K, "v": V} | clauses))
    expected_out, expected_lse = formula.attention(Q, K, V, **clauses)
    np.testing.assert_allclose(out, expected_out, atol=4e-3)
    np.testing.assert_allclose(lse, expected_lse, atol=1e-4)


@pytest.mark.parametrize("sizes", [(1, 8, 4, 0), (0, 6, 0, 8)])
def test_fusion_into_a_consumer_and_of_a_producer(ref, tmp_path, sizes):
    whole = """!q = tensor<3x20x8x16xf32>
!k = tensor<3x28x2x16xf32>
func.func @f(%x: !q, %k: !k, %v: !k) -> !q {
  %empty = tensor.empty() : !q
  %q = linalg.negf ins(%x : !q) outs(%empty : !q) -> !q
  %out = attn.attention %q, %k, %v layout(bshd) causal align(bottom_right) : !q, !k, !k -> !q
  %gated = linalg.mul ins(%out, %x : !q, !q) outs(%empty : !q) -> !q
  return %gated : !q
}"""
    handles = 1 + np.count_nonzero(sizes)
    script = f"""%mul = transform.structured.match ops{{["linalg.mul"]}} in %root : (!op) -> !op
    %fused:{handles} = transform.structured.fuse %mul tile_sizes {list(sizes)}
        : (!op) -> ({", ".join(["!op"] * handles)})"""
    fused = transformed(whole, script, tmp_path, "--canonicalize")
    assert fused.index("scf.for") < fused.index("linalg.negf") < fused.index("attn.attention")
    inputs = [array.swapaxes(1, 2) for array in (Q, K, V)]
    assert_same(ref.run(fused, inputs, outputs=1), ref.run(whole, inputs, outputs=1))


EXPORTED = """!q = tensor<?x8x20x16xf32>
!k = tensor<?x8x28x16xf32>
!few = tensor<?x2x28x16xf32>
!many = tensor<?x2x4x28x16xf32>
!x = tensor<?x20x8x16xf32>
!y = tensor<?x28x2x16xf32>
func.func private @repeat(%y: !y, %n: index) -> !k {
  %few = tensor.empty(%n) : !few
  %many = tensor.empty(%n) : !many
  %t = linalg.transpose ins(%y : !y) outs(%few : !few) permutation = [0, 2, 1, 3]
  %b = linalg.broadcast ins(%t : !few) outs(%many : !many) dimensions = [2]
  %k = tensor.collapse_shape %b [[0], [1, 2], [3], [4]] : !many into !k
  return %k : !k
}
func.func @f(%x: !x, %keys: !y, %values: !y) -> !x {
  %c0 = arith.constant 0 : index
  %n = tensor.dim %x, %c0 : !x
  %heads = tensor.empty(%n) : !q
  %q = linalg.transpose ins(%x : !x) outs(%heads : !q) permutation = [0, 2, 1, 3]
  %k = call @repeat(%keys, %n) : (!y, index) -> !k
  %v = call @repeat(%values, %n) : (!y, index) -> !k
  %all = arith.constant dense<true> : tensor<20x28xi1>
  %none = arith.constant dense<0.0> : tensor<28xf32>
  %loose = tensor.cast %q : !q to tensor<?x8x?x16xf32>
  %out, %lse = attn.attention %loose, %k, %v mask(%all : tensor<20x28xi1>)
      bias(%none : tensor<28xf32>) causal align(bottom_right)
      : tensor<?x8x?x16xf32>, !k, !k -> tensor<?x8x?x16xf32>, tensor<?x8x?xf32>
  %tight = tensor.cast %out : tensor<?x8x?x16xf32> to !q
  %m = tensor.dim %lse, %c0 : tensor<?x8x?xf32>
  %rows = tensor.empty(%m) : !x
  %y = linalg.transpose ins(%tight : !q) outs(%rows : !x) permutation = [0, 2, 1, 3]
  return %y : !x
}"""


def test_the_canonical_form_is_the_op_alone(ref):
    canonical = succeed("attn-opt", "--inline", "--canonicalize", stdin=EXPORTED)
    assert re.findall(r"= ([a-z]+\.\w+)", canonical) == ["attn.attention"]
    inputs = [array.swapaxes(1, 2) for array in (Q, K, V)]
    assert_same(ref.run(canonical, inputs, outputs=1), ref.run(EXPORTED, inputs, outputs=1))


@pytest.mark.parametrize("destination", ["%dest", "%q"])
@pytest.mark.parametrize("step", [1, 2])
def test_a_destination_gets_the_result(tmp_path, destination, step):
    """An input that is also the destination, and one whose elements lie apart, need a copy."""
    mlir = f"""!x = tensor<3x20x16xf32>
!wide = tensor<3x20x32xf32>
func.func @f(%wide: !wide, %q: !x) -> !wide {{
  %dest = tensor.extract_slice %wide[0, 0, 0] [3, 20, 16] [1, 1, {step}] : !wide to !x
  %out = attn.attention %q, %q, %q causal outs({destination} : !x) : !x, !x, !x -> !x
  %all = tensor.insert_slice %out into %wide[0, 0, 0] [3, 20, 16] [1, 1, {step}] : !x into !wide
  return %all : !wide
}}"""
    bufferize = "--one-shot-bufferize=bufferize-function-boundaries function-boundary-type-conversion=identity-layout-map"  # noqa: E501
    bufferized = succeed("attn-opt", bufferize, "--cse", "--canonicalize", stdin=mlir)
    assert ("memref.copy" in bufferized) == (destination == "%q" or step > 1)
    wide, q = normal(3, 20, 32), normal(3, 20, 16)
    expected = wide.copy()
    expected[..., : 16 * step : step] = formula.attention(q, q, q, causal=True)[0]
    for source in (mlir, bufferized):
        (got,) = Runner("cpu", tmp_path).run(source, [wide, q], outputs=1)
        np.testing.assert_allclose(got, expected, atol=1e-5)


def test_a_hoisted_attention(ref):
    mlir = """!x = tensor<3x20x16xf32>
func.func @f(%q: !x, %n: index) -> !x {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %sum = scf.for %i = %c0 to %n step %c1 iter_args(%total = %q) -> !x {
    %out = attn.attention %q, %q, %q causal : !x, !x, !x -> !x
    %next = arith.addf %total, %out : !x
    scf.yield %next : !x
  }
  return %sum : !x
}"""
    hoisted = succeed("attn-opt", "--loop-invariant-code-motion", stdin=mlir)
    assert hoisted.index("attn.attention") < hoisted.index("scf.for")
    inputs = [normal(3, 20, 16), np.int64(3)]
    assert_same(ref.run(hoisted, inputs, outputs=1), ref.run(mlir, inputs, outputs=1))


def test_tiles_clamp_a_length_as_kernels_do(ref, tmp_path):
    clauses = {"q_lens": np.array([-(2**31), 2**31 - 1, 9], np.int32)}
    tiled = transformed(describe(Q, K, V, clauses), tile("for", (0, 0, 10)), tmp_path)
    out, _ = ref.run(tiled, inputs_of({"q": Q, "k": K, "v": V} | clauses))
    np.testing.assert_allclose(out, formula.attention(Q, K, V, q_lens=[0, ROWS, 9])[0], atol=2e-3)
