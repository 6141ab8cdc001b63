"""The operator among PyTorch's tools for training. ATTN_TEST_TORCH_DEVICE=cuda uses a GPU."""

import functools
import io
import weakref

import attn_mlir
import pytest
import torch
import unfused
from attn_mlir import score
from attn_mlir._program import Program
from attn_mlir.torch import attention_op, backward_op, forward_op, scaled_dot_product_attention
from torch.autograd import forward_ad
from torch.utils.checkpoint import checkpoint
from unfused import DEVICE, assert_same_gradients, integers, leaf

SHAPE = (2, 2, 5, 16)
FUNCTIONS = [attn_mlir.attention, scaled_dot_product_attention]
on_the_host = pytest.mark.skipif(DEVICE != "cpu", reason="is about host tensors")


@pytest.fixture(autouse=True)
def fresh():
    """`ref` compiles nothing, and test_gradients.py covers the kernels."""
    torch.manual_seed(0)
    torch.compiler.reset()
    with attn_mlir.default_device("ref"):
        yield


@pytest.fixture
def requests(monkeypatch):
    """Those of the programs that have run."""
    seen = []

    def watch(method):
        return lambda program, *rest: seen.append(program.request) or method(program, *rest)

    for name in ("run", "launch"):
        monkeypatch.setattr(Program, name, watch(getattr(Program, name)))
    return seen


def qkv(shape=SHAPE, dtype=torch.float32):
    return [leaf(*shape, dtype=dtype) for _ in range(3)]


def plain(*arrays, **clauses):
    return unfused.attention(*arrays, **clauses)[0]


def test_the_operators_carry_every_clause():
    for op in (forward_op, backward_op):
        names = {argument.name for argument in op._schema.arguments}
        assert attn_mlir.Clauses.__annotations__.keys() - names == {"visible_tables"}


def test_opcheck():
    q, k, v = (x.detach().transpose(1, 2).requires_grad_() for x in qkv((2, 5, 2, 16)))
    clauses = dict(bias=leaf(5, 5), sinks=leaf(2), kv_lens=integers(3, 5))
    clauses["seed"] = integers(1, 2).long()
    plain = dict(dropout=0.5, origin=[1, 2, 3, 4])
    torch.library.opcheck(
        forward_op, (q, k, v, []), clauses | plain | dict(return_lse=True, like_q=True)
    )
    torch.library.opcheck(attention_op, (q, k, v, *[None] * 6))
    q, k, v, clauses = (
        q.detach(),
        k.detach(),
        v.detach(),
        {n: x.detach() for n, x in clauses.items()} | plain,
    )
    out, lse = forward_op(q, k, v, [], return_lse=True, **clauses)
    given = out, lse, torch.randn_like(out), torch.randn_like(lse)
    torch.library.opcheck(backward_op, (*given, True, True, [], q, k, v, []), clauses)


def sloped(factor, functions=score):
    def function(s, b, h, i, j, p, slopes):
        near = (abs(j - p) <= 2) | (j % 2 != 0)
        return functions.where(near, functions.tanh(s * factor), -1 - s) - slopes[h] * (p - j) / 4

    return function


class Layer(torch.nn.Module):
    """It has a clause of each kind."""

    def __init__(self, attention=None, functions=score):
        super().__init__()
        self.attention = attention or functools.partial(attn_mlir.attention, return_lse=True)
        self.functions, self.factor = functions, 0.5

    def forward(self, q, k, v, sinks, slopes, lengths):
        function = sloped(self.factor, self.functions)
        clauses = dict(causal=True, align="bottom_right", window_left=3, softcap=5.0, sinks=sinks)
        clauses |= dict(dropout=0.25, seed=(3, 4), origin=(1, 0, 2, 2))
        clauses |= dict(visible=lambda b, h, i, j, p, ends: j != ends[b], visible_tables=[lengths])
        return self.attention(
            q, k, v, score=function, score_tables=[slopes], kv_lens=lengths, **clauses
        )


def layer_inputs(batch=2, length=5):
    slopes = torch.rand(2, device=DEVICE, requires_grad=True)
    return *qkv((batch, 2, length, 16)), leaf(2), slopes, integers(*range(3, 3 + batch))


def assert_as_unfused(layer, inputs, factor=0.5):
    theirs = Layer(unfused.attention, torch)
    theirs.factor = factor
    keywords = dict(zip(("sinks", "slopes", "lengths"), inputs[3:], strict=True))
    assert_same_gradients(lambda *x, **y: layer(*x, *y.values()), theirs, *inputs[:3], **keywords)


def test_torch_compile_takes_every_clause_at_any_length():
    compiled = torch.compile(Layer(), fullgraph=True, dynamic=True)
    assert_as_unfused(compiled, layer_inputs(3, 7))
    with torch.compiler.set_stance("fail_on_recompile"):
        assert_as_unfused(compiled, layer_inputs(4, 11))


def test_torch_compile_notices_a_new_number_in_a_score_function():
    layer = Layer()
    compiled = torch.compile(layer, fullgraph=True, backend="aot_eager")
    for layer.factor in (0.5, 2.0, 3.0):
        assert_as_unfused(compiled, layer_inputs(), layer.factor)


@on_the_host
def test_torch_compile_takes_lists_and_names():
    def call(q, k, v):
        return attn_mlir.attention(
            q, k, v, kv_lens=[2, 5], q_scale=2, out_dtype="f32", device="ref"
        )

    compiled = torch.compile(call, fullgraph=True, backend="aot_eager")
    assert_same_gradients(compiled, functools.partial(plain, kv_lens=[2, 5], q_scale=2), *qkv())


@pytest.mark.parametrize("strict", [False, True])
def test_an_exported_program_is_stored_and_trains(strict):
    file = io.BytesIO()
    torch.export.save(torch.export.export(Layer(), layer_inputs(), strict=strict), file)
    file.seek(0)
    assert_as_unfused(torch.export.load(file).module(), layer_inputs())


@pytest.mark.parametrize("use_reentrant", [False, True])
def test_activation_checkpointing(use_reentrant):
    arrays, inner = qkv(), []

    def block(q, k, v):
        inner.append(weakref.ref(doubled := 2 * q))
        return attn_mlir.attention(doubled, k, v, causal=True).sin()

    out = checkpoint(block, *arrays, use_reentrant=use_reentrant)
    assert inner[0]() is None
    out.sum().backward()
    expected = torch.autograd.grad(block(*arrays).sum(), arrays)
    assert all(torch.equal(x.grad, y) for x, y in zip(arrays, expected, strict=True))


@pytest.mark.parametrize("function", FUNCTIONS)
def test_autocast_with_q_and_k_wider_than_v(function):
    def ours(q, k, v):
        with torch.autocast(DEVICE, torch.bfloat16):
            out = function(q, k, v)
        assert out.dtype == torch.bfloat16
        return out

    assert_same_gradients(
        ours, plain, leaf(*SHAPE), leaf(*SHAPE), leaf(*SHAPE, dtype=torch.bfloat16)
    )


@pytest.mark.skipif(DEVICE == "cpu", reason="needs a GPU")
@pytest.mark.parametrize("function", FUNCTIONS)
def test_a_graph_captures_both_passes(function):
    arrays = qkv(dtype=torch.bfloat16)

    def step():
        return torch.autograd.grad(function(*arrays).square().sum(), arrays)

    stream = torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        step()
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph(), stream=stream):
        gradients = step()
    arrays[0].detach().neg_()
    graph.replay()
    assert all(map(torch.equal, gradients, step()))


@pytest.mark.parametrize("function", FUNCTIONS)
def test_gradients_are_laid_out_as_their_inputs(function):
    arrays = [x.transpose(1, 2) for x in qkv((2, 5, 2, 16))]
    gradients = torch.autograd.grad(function(*arrays).sum(), arrays)
    assert [x.stride() for x in gradients] == [x.stride() for x in arrays]
    assert_same_gradients(function, plain, *(x.mT for x in qkv((2, 2, 16, 5))))


@pytest.mark.parametrize("function", FUNCTIONS)
def test_inference_makes_no_lse(function, requests):
    arrays = qkv()
    function(*(x.detach() for x in arrays))
    with torch.no_grad():
        function(*arrays)
        torch.compile(function, fullgraph=True, backend="aot_eager")(*arrays)
    function(*arrays)
    assert [b"%lse" in request.source for request in requests] == [False, False, False, True]


@on_the_host
def test_the_backward_runs_where_the_forward_ran(requests):
    with attn_mlir.default_device("cpu"):
        out = attn_mlir.attention(*qkv(), options="exp=exact")
    out.sum().backward()
    assert [(request.device, request.options) for request in requests] == [("cpu", "exp=exact")] * 2


def test_the_backward_has_the_score_function_as_the_forward_saw_it():
    def ours(*arrays):
        factor = 2.0
        out = attn_mlir.attention(*arrays, score=lambda s, *_: s * factor)
        factor = 3.0
        return out

    assert_same_gradients(ours, functools.partial(plain, scale=0.5), *qkv())


LACKING = {
    "q_scale requires grad": lambda: dict(q_scale=leaf(2)),
    "k_scale requires grad": lambda: dict(k_scale=leaf(2)),
    "v_scale requires grad": lambda: dict(v_scale=leaf(2)),
    "a paged cache": lambda: dict(block_table=integers([0], [1]), kv_lens=integers(5, 2)),
}


@pytest.mark.parametrize("reason", LACKING)
def test_a_gradient_that_is_lacking_raises_when_it_is_needed(reason):
    compiled = torch.compile(attn_mlir.attention, fullgraph=True, backend="aot_eager")
    for function in (attn_mlir.attention, compiled):
        out = function(*qkv(), **LACKING[reason]())
        with pytest.raises(NotImplementedError, match=reason):
            out.sum().backward()


def test_fp8_has_no_gradient():
    q, k, v = qkv(dtype=torch.float16)
    out = attn_mlir.attention(q, *(x.detach().to(torch.float8_e4m3fn) for x in (k, v)))
    with pytest.raises(NotImplementedError, match="8-bit inputs"):
        out.sum().backward()


def test_a_derivative_of_a_gradient_is_refused():
    q, k, v = qkv()
    (dq,) = torch.autograd.grad(attn_mlir.attention(q, k, v).sum(), q, create_graph=True)
    with pytest.raises(NotImplementedError, match="no double backward"):
        (dq.sum() + q.sum()).backward()
    out = attn_mlir.attention(q, k, v)
    with forward_ad.dual_level(), pytest.raises(NotImplementedError, match="forward-mode"):
        out.backward(forward_ad.make_dual(torch.ones_like(out), torch.ones_like(out)))


def test_calls_that_autograd_cannot_see_are_refused():
    q, k, v = qkv()
    out, lse = attn_mlir.attention(q, k, v, return_lse=True)
    for call in (
        lambda: attn_mlir.attention(q, k, v, out=torch.empty_like(q)),
        lambda: attn_mlir.attention(q, k, v, sinks=[leaf(), leaf()]),
        lambda: attn_mlir.attention_backward(q, k, v, out, lse, out),
        lambda: attn_mlir.combine(out[None], lse[None]),
        lambda: scaled_dot_product_attention(q, k, v, scale=leaf()),
    ):
        with pytest.raises(ValueError, match="requires? grad"):
            call()


def test_bad_arguments_are_named_as_without_gradients():
    q, k, v = qkv()
    with pytest.raises(TypeError, match="no keyword 'casual'"):
        attn_mlir.attention(q, k, v, casual=True)
    with pytest.raises(TypeError, match="softcap must be a number, not Tensor"):
        attn_mlir.attention(q, k, v, softcap=leaf())
    with pytest.raises(ValueError, match="d_head"):
        attn_mlir.attention(q, k[..., :8], v)
