"""attn-to-linalg, run on the CPU, against the reference."""

import re
import shlex

import numpy as np
import pytest
from harness import Runner, generate, normal, succeed

SMALL = (
    "batch_size=3 n_head=4 n_kv_head=2 n_ctx_q=7 n_ctx_kv=11 d_head=5 d_value=3 lse out_type=f32"
)
DYNAMIC = "batch_size=dynamic n_ctx=dynamic"
PROBLEMS = [
    "causal align=bottom_right q_lens kv_lens kv_starts",
    "layout=bshd type=bf16 mask=bx1xqxk bias=hx1xk window_left=1 window_right=2 align=top_left",
    "rank=3 n_head=1 n_kv_head=1 mask bias scale=-1 softcap=2 sinks",
    "layout=thd causal align=bottom_right kv_starts sinks score=alibi",
    "layout=thd page_size=3 window_left=2 align=bottom_right score=document",
    "page_size=4 kv_type=f8E4M3FNUZ q_scale k_scale v_scale=scalar mask",
    "type=f8E4M3FN score=relative align=top_left q_lens split_kv=3",
    f"{DYNAMIC} type=f32 kv_lens causal align=bottom_right bias",
    f"{DYNAMIC} layout=thd page_size=2 pages=dynamic max_pages=dynamic",
]


def reference_and_inputs(ref, mlir, *flags):
    """Runs `ref` on attn-run's random data, and gets that data back as further results."""
    arguments = re.findall(r"(%\w+): (tensor<[^>]*>)", mlir[: mlir.index("attn.attention")])
    names, types = (", ".join(column) for column in zip(*arguments, strict=True))
    count = 2 if "%lse" in mlir else 1
    mlir = re.sub(r"-> \(?(tensor[^{)]*)\)? \{", rf"-> (\1, {types}) {{", mlir, count=1)
    mlir = re.sub(r"return (.*) : (.*)", rf"return \1, {names} : \2, {types}", mlir)
    arrays = ref.run(mlir, (), *flags, outputs=count + len(arguments))
    return arrays[:count], arrays[count:]


def assert_agrees(directory, mlir, inputs, expected, *passes):
    unfused = succeed("attn-opt", *passes, "--attn-to-linalg", stdin=mlir)
    assert not re.search(r"attn\.(attention|partial|combine)", unfused)
    got = Runner("cpu", directory).run(unfused, inputs, outputs=len(expected))
    for ours, theirs in zip(got, expected, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-4)
        np.testing.assert_array_equal(ours[theirs == 0], 0)


@pytest.mark.parametrize("settings", PROBLEMS)
def test_every_clause_with_nan_in_the_padding(settings, ref, tmp_path):
    mlir = generate(f"{SMALL} {settings}")
    flags = shlex.split("--data nan-padding --sizes batch_size=3,n_ctx_q=7,n_ctx_kv=11")
    expected, inputs = reference_and_inputs(ref, mlir, *flags)
    assert_agrees(tmp_path, mlir, inputs, expected)


def test_partial_attentions_and_their_combine(ref, tmp_path):
    mlir = generate(f"{SMALL} layout=bshd split_kv=3 sinks q_lens kv_lens")
    expected, inputs = reference_and_inputs(ref, mlir, "--data", "nan-padding")
    assert_agrees(tmp_path, mlir, inputs, expected, "--attn-split-kv")


def test_the_memref_form(ref, tmp_path):
    mlir = generate(f"{SMALL} kv_lens score=relative align=top_left")
    expected, inputs = reference_and_inputs(ref, mlir, "--data", "nan-padding")
    bufferize = "--one-shot-bufferize=bufferize-function-boundaries"
    assert_agrees(tmp_path, mlir, inputs, expected, bufferize)


def test_empty_rows_ignore_nan_values(tmp_path):
    mlir = generate("rank=3 n_ctx=2 d_head=2 type=f32 bias=qxk lse")
    q, v = normal(1, 2, 2), np.full((1, 2, 2), np.nan, np.float32)
    bias = np.full((2, 2), -np.inf, np.float32)
    assert_agrees(tmp_path, mlir, [q, q, v, bias], [np.zeros((1, 2, 2)), np.full((1, 2), -np.inf)])


def test_combine_ignores_the_output_of_an_empty_part(tmp_path):
    mlir = """!outs = tensor<3x1x2x1xf16>
    !lses = tensor<3x1x2xf32>
    func.func @join(%outs: !outs, %lses: !lses) -> (tensor<1x2x1xf32>, tensor<1x2xf32>) {
      %out, %lse = attn.combine %outs, %lses : !outs, !lses -> tensor<1x2x1xf32>, tensor<1x2xf32>
      return %out, %lse : tensor<1x2x1xf32>, tensor<1x2xf32>
    }"""
    outs = np.array([[0, np.nan], [1, np.nan], [np.nan, np.nan]]).reshape(3, 1, 2, 1)
    lses = np.array([[np.log(3), -np.inf], [0, -np.inf], [-np.inf, -np.inf]]).reshape(3, 1, 2)
    expected = [np.array([[[0.25], [0]]]), np.array([[np.log(4), -np.inf]])]
    assert_agrees(tmp_path, mlir, [outs, lses], expected)
