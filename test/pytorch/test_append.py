"""`append_kv` among PyTorch's tracers. ATTN_TEST_TORCH_DEVICE=cuda uses a GPU."""

import attn_mlir
import pytest
import torch
from attn_mlir.torch import append_op
from unfused import DEVICE


def problem(dtype):
    """As in vLLM, both caches are views of one tensor, and k and v of another."""
    torch.manual_seed(0)
    caches = torch.zeros(2, 3, 16, 2, 32, device=DEVICE).to(dtype)
    rows = torch.randn(4, 2, 2, 32, device=DEVICE, dtype=torch.float16)
    return caches, rows, torch.tensor([33, -1, 0, 47], device=DEVICE)


def assert_holds(caches, rows, slots):
    expected = torch.zeros(2, 48, 2, 32, device=DEVICE)
    expected[:, slots[slots >= 0]] = rows[slots >= 0].transpose(0, 1).to(caches.dtype).float()
    assert torch.equal(caches.float().flatten(1, 2), expected)


def append(caches, rows, slots, scale=None):
    attn_mlir.append_kv(*caches, *rows.unbind(1), slots, k_scale=scale, v_scale=scale)


@pytest.mark.parametrize("dtype", [torch.float16, torch.float8_e4m3fn, torch.float8_e5m2])
@pytest.mark.parametrize("backend", [None, "aot_eager", "inductor"])
def test_it_writes_in_place(backend, dtype):
    torch.compiler.reset()
    caches, rows, slots = problem(dtype)
    call = torch.compile(append, fullgraph=True, backend=backend) if backend else append
    call(caches, rows, slots, torch.tensor(0.5, device=DEVICE))
    assert_holds(caches, 2 * rows, slots)


def test_a_compiled_graph_sees_the_computed_scales():
    def dequantized(cache, scale, k, slots):
        attn_mlir.append_kv(cache, None, k, None, slots, k_scale=scale, compute_scales=True)
        return (cache * scale[..., None]).flatten(0, 1)

    caches, rows, slots = problem(torch.int8)
    scale, k = torch.zeros(3, 16, 2, device=DEVICE), rows[:, 0]
    whole = torch.compile(dequantized, fullgraph=True, backend="aot_eager")(
        caches[0], scale, k, slots
    )
    error = (whole[slots] - k)[slots >= 0].abs().max()
    assert error <= k.abs().max().float() / 254 * 1.001


def test_the_operator_keeps_pytorchs_rules():
    caches, rows, slots = problem(torch.float16)
    torch.library.opcheck(append_op, (caches[0].clone(), caches[1].clone(), *rows.unbind(1), slots))


@pytest.mark.parametrize("is_compiled", [False, True])
def test_it_has_no_gradients(is_compiled):
    caches, rows, slots = problem(torch.float16)
    call = torch.compile(append, backend="aot_eager") if is_compiled else append
    with pytest.raises(ValueError, match="requires grad"):
        call(caches, rows.requires_grad_(), slots)


@pytest.mark.skipif(DEVICE == "cpu", reason="needs a GPU")
def test_a_captured_graph_reads_the_slots_when_it_runs():
    caches, rows, slots = problem(torch.float16)
    append(caches, rows, slots)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        append(caches, rows, slots)
    caches.zero_()
    slots.copy_(torch.tensor([-1, 5, 48, 20]))
    graph.replay()
    assert_holds(caches, rows, slots.where(slots < 48, -1))


@pytest.mark.parametrize("backend", [None, "aot_eager"])
@pytest.mark.parametrize("dtype", [torch.int8, torch.float8_e5m2])
def test_a_step_on_a_vectorized_cache_with_factors_for_each_token(backend, dtype):
    def step(q, k, v, caches, scales, slots, table, lengths):
        how = {"kv_layout": "vectorized", "k_scale": scales[0], "v_scale": scales[1]}
        attn_mlir.append_kv(*caches, k, v, slots, compute_scales=True, **how)
        return attn_mlir.attention(q, *caches, block_table=table, kv_lens=lengths, **how)

    torch.compiler.reset()
    q, k, v = (
        torch.randn(shape, device=DEVICE) for shape in [(1, 2, 1, 32), (20, 2, 32), (20, 2, 8)]
    )
    shapes = (3, 2, 2, 16, 16), (3, 2, 1, 8, 16)
    caches = [torch.zeros(shape, device=DEVICE).to(dtype) for shape in shapes]
    scales = [torch.full((3, 2, 16), torch.nan, device=DEVICE) for _ in "kv"]
    slots, table, lengths = (
        torch.tensor(x, dtype=torch.int32, device=DEVICE)
        for x in ([*range(16, 36)], [[1, 2]], [20])
    )
    call = torch.compile(step, fullgraph=True, backend=backend) if backend else step
    out = call(q, k, v, caches, scales, slots, table, lengths)

    def rounded(x):
        scale = x.abs().amax(-1, keepdim=True) / torch.tensor(top, device=DEVICE)
        steps = (x / scale).round() if dtype == torch.int8 else (x / scale).to(dtype).float()
        return (steps * scale).transpose(0, 1)[None]

    top = 127.0 if dtype == torch.int8 else 57344.0
    torch.testing.assert_close(out, attn_mlir.attention(q, rounded(k), rounded(v)))


def test_int8_queries_give_the_type_of_v_and_no_gradient():
    q, k = torch.randint(-3, 4, (2, 1, 2, 5, 16), dtype=torch.int8, device=DEVICE)
    v = torch.randn(1, 2, 5, 16, device=DEVICE, requires_grad=True)
    out = attn_mlir.attention(q, k, v)
    torch.testing.assert_close(out, attn_mlir.attention(q.float(), k.float(), v))
    with pytest.raises(NotImplementedError, match="8-bit"):
        out.sum().backward()
    out = attn_mlir.attention(v, v, v, k_scale=torch.ones(1, 2, 5, device=DEVICE))
    with pytest.raises(NotImplementedError, match="a factor for each token"):
        out.sum().backward()
