"""Views and elementwise ops around an attention run in its kernels, under the function's name."""

import functools
import json
import math
import random

import formula
import numpy as np
import pytest
from harness import Runner, call, normal, succeed

on_a_chip = pytest.mark.always()


def compiled(mlir, directory, chip="gfx942"):
    """The manifest's functions by name, and what attn-compile said."""
    files = ["-o", directory / "out.bin", "--manifest", directory / "out.json"]
    done = call("attn-compile", "-", "--chip", chip, *files, stdin=mlir)
    assert done.returncode == 0, done.stderr
    functions = json.loads((directory / "out.json").read_text())["functions"]
    return {function["name"]: function for function in functions}, done.stderr


def run_whole(runner, mlir, inputs, outputs=1):
    """On the CPU through the pass, and on a chip as the tools do by themselves."""
    if runner.device == "cpu":
        fused = succeed("attn-opt", "--attn-to-blockwise", "--attn-fuse", stdin=mlir)
        assert not any(
            f" {op}" in fused for op in ("linalg.", "tensor.ex", "tensor.col", "memref.sub")
        )
        return runner.run(fused, inputs, outputs=outputs)
    if not runner.device.startswith("sim"):
        return runner.run(mlir, inputs, outputs=outputs)
    profile = runner.directory / "profile.txt"
    results = runner.run(mlir, inputs, "--profile", profile, outputs=outputs)
    assert "f_attention" in profile.read_text() and "f_attention_0" not in profile.read_text()
    return results


class Chain:
    """Writes random ops on tensors of f32, beside what they compute."""

    def __init__(self, seed):
        self.random, self.lines, self.arguments = random.Random(seed), [], []

    @staticmethod
    def type(array):
        return f"tensor<{''.join(f'{size}x' for size in array.shape)}f32>"

    def emit(self, text):
        self.lines.append(f"%v{len(self.lines)} = {text}")
        return f"%v{len(self.lines) - 1}"

    def argument(self, array):
        self.arguments.append(array)
        return f"%a{len(self.arguments) - 1}"

    def transpose(self, name, source, order):
        result = source.transpose(order)
        empty = self.emit(f"tensor.empty() : {self.type(result)}")
        return result, self.emit(
            f"linalg.transpose ins({name} : {self.type(source)}) "
            f"outs({empty} : {self.type(result)}) permutation = {list(map(int, order))}"
        )

    def reshape(self, name, source, shape):
        result, kind = source.reshape(shape), f"tensor<{len(shape)}xi64>"
        sizes = self.emit(f"arith.constant dense<{list(shape)}> : {kind}")
        types = f"({self.type(source)}, {kind}) -> {self.type(result)}"
        return result, self.emit(f"tensor.reshape {name}({sizes}) : {types}")

    def slice(self, name, source, offsets, sizes, steps):
        parts = zip(offsets, sizes, steps, strict=True)
        result = source[tuple(slice(at, at + size * step, step) for at, size, step in parts)]
        types = f"{self.type(source)} to {self.type(result)}"
        return result, self.emit(f"tensor.extract_slice {name}{offsets} {sizes} {steps} : {types}")

    def other_shape(self, shape):
        d = self.random.randrange(len(shape))
        if d + 1 < len(shape) and len(shape) > 2 and self.random.random() < 0.6:
            return (*shape[:d], shape[d] * shape[d + 1], *shape[d + 2 :])
        outer = math.gcd(shape[d], 2)
        return (*shape[:d], outer, shape[d] // outer, *shape[d + 1 :])

    def operand(self, wanted, steps, may_compute):
        """Ops that make `wanted` of a new argument."""
        if steps == 0:
            return self.argument(wanted)
        kind = self.random.choice(["transpose", "reshape", "slice"] + ["shift"] * may_compute)
        if kind == "transpose":
            order = self.random.sample(range(wanted.ndim), wanted.ndim)
            source, how = wanted.transpose(np.argsort(order)), [order]
        elif kind == "reshape":
            source, how = wanted.reshape(self.other_shape(wanted.shape)), [wanted.shape]
        elif kind == "slice":
            offsets = [self.random.choice([0, 0, 1, 8]) for _ in wanted.shape]
            strides = [self.random.choice([1, 1, 1, 2]) for _ in wanted.shape]
            parts = list(zip(offsets, wanted.shape, strides, strict=True))
            source = np.full([at + size * step for at, size, step in parts], np.nan, np.float32)
            source[tuple(slice(at, None, step) for at, _, step in parts)] = wanted
            how = [offsets, list(wanted.shape), strides]
        else:
            name = self.operand(wanted - 2, steps - 1, may_compute)
            two = self.emit(f"arith.constant dense<2.0> : {self.type(wanted)}")
            return self.emit(f"arith.addf {name}, {two} : {self.type(wanted)}")
        return getattr(self, kind)(self.operand(source, steps - 1, may_compute), source, *how)[1]

    def step(self, name, array):
        kind = self.random.choice(["transpose", "reshape", "slice", "gate", "square"])
        if kind == "transpose":
            return self.transpose(name, array, self.random.sample(range(array.ndim), array.ndim))
        if kind == "reshape":
            return self.reshape(name, array, self.other_shape(array.shape))
        if kind == "slice":
            offsets = [self.random.choice([0, size // 2]) for size in array.shape]
            steps = [self.random.choice([1, 1, 2]) for _ in array.shape]
            parts = zip(offsets, array.shape, steps, strict=True)
            return self.slice(
                name, array, offsets, [max((n - at) // s, 1) for at, n, s in parts], steps
            )
        factor = array if kind == "square" else normal(*array.shape)
        other = name if kind == "square" else self.operand(factor, 1, True)
        return array * factor, self.emit(f"arith.mulf {name}, {other} : {self.type(array)}")

    def function(self, q, k, v, clauses):
        names = [self.operand(x, self.random.randrange(4), x is q) for x in (q, k, v)]
        types = ", ".join(map(self.type, (q, k, v)))
        array = formula.attention(q, k, v, causal=True, align="bottom_right")[0]
        name = self.emit(
            f"attn.attention {', '.join(names)} {clauses} : {types} -> {self.type(array)}"
        )
        for _ in range(self.random.randrange(1, 5)):
            array, name = self.step(name, array)
        arguments = ", ".join(f"%a{n}: {self.type(x)}" for n, x in enumerate(self.arguments))
        body = "\n".join([*self.lines, f"return {name} : {self.type(array)}"])
        return f"func.func @f({arguments}) -> {self.type(array)} {{\n{body}\n}}", array


@pytest.mark.parametrize("seed", range(3))
def test_random_chains(runner, seed):
    seed = f"{seed}{runner.device}"
    chain = Chain(seed)
    q, k, v = normal(2, 4, 6, 12), normal(2, 2, 20, 12), normal(2, 2, 20, 8)
    splits = chain.random.choice([1, 2])
    mlir, expected = chain.function(q, k, v, f"causal align(bottom_right) split_kv({splits})")
    (got,) = run_whole(runner, mlir, chain.arguments)
    np.testing.assert_allclose(got, expected, atol=1e-4, rtol=1e-4)


LAYER = """!x = tensor<?x?x128xf16>
!qkv = tensor<?x?x256xf16>
!kv = tensor<?x?x64xf16>
!q = tensor<?x?x4x32xf16>
!heads = tensor<?x?x2x32xf16>
func.func @f(%qkv: !qkv, %gate: !x, %scale: f16, %skip: index, %last: tensor<?xi64>)
    -> tensor<?x?x128xf8E4M3FN> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %b = tensor.dim %qkv, %c0 : !qkv
  %n = tensor.dim %qkv, %c1 : !qkv
  %m = arith.subi %n, %skip : index
  %qs = tensor.extract_slice %qkv[0, %skip, 0] [%b, %m, 128] [1, 1, 1] : !qkv to !x
  %ks = tensor.extract_slice %qkv[0, 0, 128] [%b, %n, 64] [1, 1, 1] : !qkv to !kv
  %vs = tensor.extract_slice %qkv[0, 0, 192] [%b, %n, 64] [1, 1, 1] : !qkv to !kv
  %scales = tensor.splat %scale[%b, %m] : !x
  %scaled = arith.mulf %qs, %scales : !x
  %q = tensor.expand_shape %scaled [[0], [1], [2, 3]] output_shape [%b, %m, 4, 32] : !x into !q
  %k = tensor.expand_shape %ks [[0], [1], [2, 3]] output_shape [%b, %n, 2, 32] : !kv into !heads
  %v = tensor.expand_shape %vs [[0], [1], [2, 3]] output_shape [%b, %n, 2, 32] : !kv into !heads
  %one = arith.constant 1 : i64
  %ones = tensor.splat %one[%b] : tensor<?xi64>
  %ends = arith.addi %last, %ones : tensor<?xi64>
  %lens = arith.trunci %ends : tensor<?xi64> to tensor<?xi32>
  %out = attn.attention %q, %k, %v layout(bshd) kv_lens(%lens : tensor<?xi32>)
      causal align(bottom_right) : !q, !heads, !heads -> !q
  %rows = tensor.collapse_shape %out [[0], [1], [2, 3]] : !q into !x
  %soft = math.tanh %gate : !x
  %gated = arith.mulf %rows, %soft : !x
  %small = arith.truncf %gated : !x to tensor<?x?x128xf8E4M3FN>
  return %small : tensor<?x?x128xf8E4M3FN>
}"""


@on_a_chip
@pytest.mark.parametrize("rows", [1, 40])
def test_a_layer_with_dynamic_sizes(runner, rows):
    """One row is a decode, whose splits the combine joins."""
    qkv, gate, lens = normal(2, 300, 256), normal(2, rows, 128), np.array([300, 77])
    inputs = [qkv, gate, np.float32(0.5), np.int64(300 - rows), lens - 1]
    (got,) = run_whole(runner, LAYER, inputs)
    q, k, v = (x.reshape(2, 300, -1, 32) for x in np.split(qkv, [128, 192], axis=2))
    clauses = {"layout": "bshd", "kv_lens": lens, "causal": True, "align": "bottom_right"}
    out = formula.attention(q[:, -rows:] / 2, k, v, **clauses)[0].reshape(gate.shape)
    np.testing.assert_allclose(got, out * np.tanh(gate), rtol=2**-4, atol=2**-8)


def evaluate(expression, symbols):
    if not isinstance(expression, list):
        return symbols.get(expression, expression)
    x, y, z = (*(evaluate(operand, symbols) for operand in expression[1:]), 0)[:3]
    results = {"add": x + y, "sub": x - y, "mul": x * y, "and": x & y, "select": y if x else z}
    return (results | {"eq": x == y, "lt": x < y, "le": x <= y})[expression[0]]


@pytest.mark.parametrize("chip", ["gfx942", "sm_90"])
def test_the_manifest_has_the_signature_and_its_requirements(tmp_path, chip):
    functions, said = compiled(LAYER, tmp_path, chip)
    assert list(functions) == ["f_attention_0", "f"] and not said
    whole = functions["f"]
    roles = [buffer["role"] for buffer in whole["buffers"] if buffer["role"] != "workspace"]
    assert roles == ["input", "input", "scalar", "scalar", "input", "result"]

    def holds(keys, rows, skip):
        qkv, gate, _, offset = whole["buffers"][:4]
        symbols = {symbol["name"]: 2 for symbol in whole["symbols"]}
        symbols |= {qkv["shape"][1]: keys, gate["shape"][1]: rows, offset["value"]: skip}
        return all(evaluate(each["holds"], symbols) for each in whole["requirements"])

    assert holds(keys=30, rows=20, skip=10) and holds(keys=30, rows=0, skip=30)
    assert not holds(keys=30, rows=21, skip=10) and not holds(keys=30, rows=31, skip=-1)


def test_memref_views_and_a_destination(runner):
    mlir = """!part = memref<2x9x16xf32, strided<[288, 32, 1]>>
!next = memref<2x9x16xf32, strided<[288, 32, 1], offset: 16>>
!turned = memref<2x9x16xf32, strided<[16, 32, 1]>>
!x = tensor<2x9x16xf32>
func.func @f(%qk: memref<2x9x32xf32>, %x: !x, %out: memref<9x2x16xf32>, %to: memref<2x9x16xf32>) {
  %q = memref.subview %qk[0, 0, 0] [2, 9, 16] [1, 1, 1] : memref<2x9x32xf32> to !part
  %k = memref.subview %qk[0, 0, 16] [2, 9, 16] [1, 1, 1] : memref<2x9x32xf32> to !next
  %turned = memref.transpose %out (i, b, d) -> (b, i, d) : memref<9x2x16xf32> to !turned
  attn.attention %q, %k, %k outs(%turned : !turned) : !part, !next, !next
  %own = attn.attention %x, %x, %x : !x, !x, !x -> !x
  bufferization.materialize_in_destination %own in restrict writable %to
      : (!x, memref<2x9x16xf32>) -> ()
  return
}"""
    qk, x = normal(2, 9, 32), normal(2, 9, 16)
    turned, own = run_whole(runner, mlir, [qk, x], outputs=2)
    q, k = np.split(qk, 2, axis=2)
    np.testing.assert_allclose(turned.swapaxes(0, 1), formula.attention(q, k, k)[0], atol=1e-5)
    np.testing.assert_allclose(own, formula.attention(x, x, x)[0], atol=1e-5)


@on_a_chip
def test_two_attentions_an_lse_and_tosa(runner):
    mlir = """!x = tensor<2x9x16xf32>
!t = tensor<2x16x9xf32>
!lse = tensor<2x9xf32>
func.func @f(%x: !x, %keys: !t) -> (!x, !x, !lse) {
  %k = tosa.transpose %keys {perms = array<i32: 0, 2, 1>} : (!t) -> !x
  %first, %lse = attn.attention %x, %k, %x : !x, !x, !x -> !x, !lse
  %soft = tosa.sigmoid %first : (!x) -> !x
  %second = attn.attention %soft, %first, %x : !x, !x, !x -> !x
  %difference = tosa.sub %first, %second : (!x, !x) -> !x
  %sum = tosa.exp %lse : (!lse) -> !lse
  return %second, %difference, %sum : !x, !x, !lse
}"""
    x, k = normal(2, 9, 16), normal(2, 9, 16, seed=1)
    first, lse = formula.attention(x, k, x)
    second = formula.attention(1 / (1 + np.exp(-first)), first, x)[0]
    got = run_whole(runner, mlir, [x, k.swapaxes(1, 2)], outputs=3)
    for ours, expected in zip(got, [second, first - second, np.exp(lse)], strict=True):
        np.testing.assert_allclose(ours, expected, rtol=1e-4, atol=1e-5)


def test_a_given_code_object_may_have_the_pieces_alone(tmp_path):
    mlir = """!x = tensor<1x9x16xf32>
func.func @f(%x: !x) -> !x {
  %out = attn.attention %x, %x, %x : !x, !x, !x -> !x
  %twice = arith.addf %out, %out : !x
  return %twice : !x
}"""
    pieces = succeed("attn-compile", "-", "--chip=gfx942", "--emit=attention", stdin=mlir)
    profile = tmp_path / "profile.txt"
    for source, is_whole in (pieces, False), (mlir, True):
        assert ("f" in compiled(source, tmp_path)[0]) == is_whole
        flags = ["--verify", "--code-object", tmp_path / "out.bin", "--profile", profile]
        Runner("sim:gfx942", tmp_path).run(mlir, (), *flags, outputs=1)
        assert ("f_attention_0" not in profile.read_text()) == is_whole


def test_views_that_overlap_are_refused(tmp_path):
    mlir = """!low = memref<1x9x16xf32, strided<[160, 16, 1]>>
!high = memref<1x9x16xf32, strided<[160, 16, 1], offset: 16>>
func.func @f(%all: memref<1x10x16xf32>) {
  %q = memref.subview %all[0, 0, 0] [1, 9, 16] [1, 1, 1] : memref<1x10x16xf32> to !low
  %out = memref.subview %all[0, 1, 0] [1, 9, 16] [1, 1, 1] : memref<1x10x16xf32> to !high
  attn.attention %q, %q, %q outs(%out : !high) : !low, !low, !low
  return
}"""
    assert "shares memory" in Runner("sim:gfx942", tmp_path).refusal(mlir)


def test_dynamic_heads_in_the_batch(runner):
    mlir = """!x = tensor<?x?x9x16xf32>
!q = tensor<?x9x16xf32>
func.func @f(%x: !x) -> !x {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %b = tensor.dim %x, %c0 : !x
  %h = tensor.dim %x, %c1 : !x
  %q = tensor.collapse_shape %x [[0, 1], [2], [3]] : !x into !q
  %out = attn.attention %q, %q, %q : !q, !q, !q -> !q
  %heads = tensor.expand_shape %out [[0, 1], [2], [3]] output_shape [%b, %h, 9, 16] : !q into !x
  return %heads : !x
}"""
    x = normal(2, 3, 9, 16)
    run = runner.run if runner.device == "cpu" else functools.partial(run_whole, runner)
    (got,) = run(mlir, [x], outputs=1)
    np.testing.assert_allclose(got, formula.attention(x, x, x)[0], atol=1e-5)


def test_a_length_past_a_view_is_refused(tmp_path):
    mlir = """!q = tensor<1x2x16xf32>
!k = tensor<1x?x16xf32>
func.func @f(%q: !q, %cache: !k, %used: index, %lens: tensor<1xi32>) -> !q {
  %k = tensor.extract_slice %cache[0, 0, 0] [1, %used, 16] [1, 1, 1] : !k to !k
  %out = attn.attention %q, %k, %k kv_lens(%lens : tensor<1xi32>) : !q, !k, !k -> !q
  return %out : !q
}"""
    inputs = ["random", normal(1, 30, 16), np.int64(20), np.array([21])]
    said = Runner("sim:gfx942", tmp_path).refusal(mlir, inputs)
    assert "kv_lens[0] is 21, but must be from 0 to n_ctx_kv (20)" in said


def test_functions_of_f64_keep_its_range_and_accuracy(tmp_path):
    mlir = """!x = tensor<1x4x16xf32>
!wide = tensor<1x4x16xf64>
func.func @f(%x: !x, %y: !wide) -> !wide {
  %out = attn.attention %x, %x, %x : !x, !x, !x -> !x
  %wide = arith.extf %out : !x to !wide
  %sum = arith.addf %wide, %y : !wide
  %power = math.exp %sum : !wide
  return %power : !wide
}"""
    y = normal(1, 4, 16).astype(np.float64) * 100
    (got,) = Runner("sim:gfx942", tmp_path).run(mlir, [np.zeros(y.shape), y], outputs=1)
    np.testing.assert_allclose(got, np.exp(y), rtol=1e-12)


def test_a_memref_is_read_before_it_is_overwritten(tmp_path):
    mlir = """!x = tensor<1x8x16xf32>
!all = tensor<2x8x16xf32>
!m = memref<2x8x16xf32>
func.func @f(%x: !x, %y: !m, %state: !m) -> !x {
  %old = bufferization.to_tensor %state restrict : !m to !all
  %part = tensor.extract_slice %old[1, 0, 0] [1, 8, 16] [1, 1, 1] : !all to !x
  %q = arith.addf %part, %part : !x
  attn.attention %y, %y, %y outs(%state : !m) : !m, !m, !m
  %out = attn.attention %q, %x, %x : !x, !x, !x -> !x
  return %out : !x
}"""
    x, y, state = normal(1, 8, 16), normal(2, 8, 16), normal(2, 8, 16, seed=1)
    (got,) = Runner("sim:gfx942", tmp_path).run(mlir, [x, y, state], outputs=1)
    np.testing.assert_allclose(got, formula.attention(2 * state[1:], x, x)[0], atol=1e-5)
