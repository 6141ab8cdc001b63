"""PyTorch's own flash attention ops, with attn activated, against the unfused formula."""

import inspect

import attn_mlir.torch  # noqa: F401
import pytest
import torch
import unfused
from attn_mlir import _flash_provider
from torch.nn import attention as registry
from torch.nn.attention import SDPBackend, sdpa_kernel, varlen
from unfused import DEVICE, assert_same_gradients, integers, leaf

aten = torch.ops.aten
HALF = dict(dtype=torch.float16)
CORNER = dict(align="bottom_right")
STARTS = integers(0, 3, 20), integers(0, 30, 41)
needs_pages = pytest.mark.skipif(
    "block_table" not in inspect.signature(varlen.varlen_attn).parameters,
    reason="this PyTorch's ops take no block table",
)


@pytest.fixture(autouse=True)
def calls(monkeypatch):
    """The names of attn's functions that have run. Without attn, a GPU would pass these tests."""
    seen = []
    for name in ("attention", "attention_backward"):
        function = getattr(_flash_provider, name)
        counted = lambda *x, _f=function, **named: seen.append(_f.__name__) or _f(*x, **named)  # noqa: E731
        monkeypatch.setattr(_flash_provider, name, counted)
    registry.activate_flash_attention_impl("attn_mlir")
    yield seen
    registry.restore_flash_attention_impl(_raise_warn=False)


def flash(q, k, v, starts=(None, None), longest=(0, 0), dropout=0.0, causal=False, **keywords):
    arguments = (*starts, *longest, dropout, causal, False)
    return aten._flash_attention_forward(q, k, v, *arguments, **keywords)


def assert_near(found, expected):
    torch.testing.assert_close(found.cpu().double(), expected, rtol=0, atol=3e-3)


def wide(*tensors):
    return [x.detach().cpu().double() for x in tensors]


def test_it_is_listed_and_can_be_taken_back(calls):
    assert "attn_mlir" in registry.list_flash_attention_impls()
    assert registry.current_flash_attention_impl() == "attn_mlir"
    registry.restore_flash_attention_impl()
    q = leaf(1, 4, 2, 16, **HALF)
    if DEVICE == "cpu":
        with pytest.raises(NotImplementedError, match="'CPU' backend"):
            flash(q, q, q)
    else:
        flash(q, q, q, longest=(4, 4))
    assert not calls


@pytest.mark.skipif(DEVICE == "cpu", reason="on the host PyTorch's function has another op")
@pytest.mark.parametrize("d_head", [64, 20])
def test_scaled_dot_product_attention(d_head, calls):
    """PyTorch pads the smaller head."""

    def ours(*arrays):
        with sdpa_kernel(SDPBackend.FLASH_ATTENTION):
            function = torch.nn.functional.scaled_dot_product_attention
            return function(*arrays, is_causal=True, enable_gqa=True)

    arrays = [leaf(2, heads, 70, d_head, **HALF) for heads in (4, 2, 2)]
    assert_same_gradients(ours, lambda *x: unfused.attention(*x, causal=True)[0], *arrays)
    assert calls == ["attention", "attention_backward"]


@pytest.mark.parametrize("n_ctx_q", [5, 20])
def test_the_op_behind_it(n_ctx_q, calls):
    """With more queries than keys, some see none."""

    def ours(q, k, v):
        q, k, v = (x.transpose(1, 2) for x in (q, k, v))
        out, lse, *_ = aten._scaled_dot_product_flash_attention(q, k, v, 0.0, True, scale=0.3)
        assert out.stride() == q.stride() and lse.shape == q.shape[:3] and lse.is_contiguous()
        return out.transpose(1, 2)

    def theirs(*arrays):
        return unfused.attention(*arrays, "bshd", causal=True, scale=0.3, **CORNER)[0]

    q, k, v = leaf(2, n_ctx_q, 4, 16, **HALF), *(leaf(2, 13, 2, 16, **HALF) for _ in "kv")
    assert_same_gradients(ours, theirs, q, k, v)
    assert calls == ["attention", "attention_backward"]


def test_a_window_and_the_gradient_of_a_sum():
    q, k, v = (leaf(2, 20, 2, 16, **HALF) for _ in "qkv")
    out, lse, *_ = flash(q, k, v, window_size_left=5, window_size_right=2)
    exact = [x.requires_grad_() for x in wide(q, k, v)]
    expected = unfused.attention(*exact, "bshd", window_left=5, window_right=2)
    assert_near(lse, expected[1])
    assert_near(
        torch.autograd.grad(out.sum(), v)[0], torch.autograd.grad(expected[0].sum(), exact)[2]
    )


def test_both_passes_drop_the_same_weights():
    q, k, v = (leaf(2, 20, 2, 16, **HALF) for _ in "qkv")
    seeds = []

    def ours(*arrays):
        out, _, *state, _ = flash(*arrays, dropout=0.25)
        seed = torch.stack(state) if torch.version.hip else state[0].view(torch.int64)
        seeds.append(seed.tolist())
        return out

    def theirs(*arrays):
        return unfused.attention(*arrays, "bshd", dropout=0.25, seed=seeds[-1])[0]

    assert_same_gradients(ours, theirs, q, k, v)
    ours(q, k, v)
    assert seeds[0] != seeds[1]


@pytest.mark.parametrize(
    ("window", "clauses"),
    [((-1, -1), {}), ((-1, 0), dict(causal=True)), ((4, 1), dict(window_left=4, window_right=1))],
)
def test_varlen_attn(window, clauses, calls):
    def theirs(*arrays):
        starts = dict(cu_seqlens_q=STARTS[0].cpu(), cu_seqlens_kv=STARTS[1].cpu())
        return unfused.attention(*arrays, "thd", scale=0.2, **starts, **clauses, **CORNER)[0]

    def ours(*arrays):
        return varlen.varlen_attn(*arrays, *STARTS, 17, 30, scale=0.2, window_size=window)

    assert_same_gradients(ours, theirs, *(leaf(n, 2, 16, **HALF) for n in (20, 41, 41)))
    assert calls == ["attention", "attention_backward"]


def packed_formula(q, keys, values, **clauses):
    starts = torch.tensor([0, len(keys[0]), len(keys[0]) + len(keys[1])])
    arrays = wide(q, torch.cat(keys), torch.cat(values))
    return unfused.attention(
        *arrays, "thd", cu_seqlens_q=STARTS[0].cpu(), cu_seqlens_kv=starts, **clauses, **CORNER
    )


@torch.no_grad()
def test_packed_keys_that_are_partly_used_and_alibi():
    q, k, v = (leaf(n, 2, 16, **HALF) for n in (20, 41, 41))
    k[25:30] = v[39:] = torch.nan
    slopes = torch.tensor([0.5, 0.1], device=DEVICE)
    out = flash(q, k, v, STARTS, (17, 30), seqused_k=integers(25, 9), alibi_slopes=slopes)[0]
    score = lambda s, b, h, i, j, p: s - slopes.cpu()[h] * abs(p - j)  # noqa: E731
    assert_near(out, packed_formula(q, (k[:25], k[30:39]), (v[:25], v[30:39]), score=score)[0])


@needs_pages
@torch.no_grad()
def test_a_paged_cache_and_an_output_of_ones_own():
    q, k, v = leaf(20, 4, 16, **HALF), leaf(6, 8, 2, 16, **HALF), leaf(6, 8, 2, 16, **HALF)
    table, out = integers(4, 1, 0, 2, 5, 3).view(2, 3), torch.empty_like(q)
    pages = dict(block_table=table, seqused_k=integers(11, 23), num_splits=2, enable_gqa=True)
    varlen.varlen_attn_out(out, q, k, v, STARTS[0], None, 17, 23, window_size=(-1, 0), **pages)
    rows = ([x[table[b]].flatten(0, 1)[:n] for b, n in enumerate((11, 23))] for x in (k, v))
    assert_near(out, packed_formula(q, *rows, causal=True)[0])


def test_fp8_with_a_factor_for_each_kv_head():
    q, k, v = (torch.randn(2, n, 20, 32).to(DEVICE, torch.float8_e4m3fn) for n in (4, 2, 2))
    factors = (torch.rand(3, 2, 2) + 0.5).to(DEVICE)
    out = aten._scaled_dot_product_flash_attention.quantized(q, k, v, *factors, 0.0, True)[0]
    named = dict(zip(("q_scale", "k_scale", "v_scale"), factors, strict=True))
    named["q_scale"] = named["q_scale"][:, [0, 0, 1, 1]]
    assert out.dtype == torch.bfloat16
    assert torch.equal(out, attn_mlir.attention(q, k, v, causal=True, **named))
    arguments = (None, None, 20, 20, 0.0, True, False, *factors)
    other = aten._flash_attention_forward.quantized(
        *(x.transpose(1, 2) for x in (q, k, v)), *arguments
    )
    assert torch.equal(other[0].transpose(1, 2), out)


def test_under_torch_compile(calls):
    ours = torch.compile(lambda *x: flash(*x, causal=True)[0], backend="aot_eager", fullgraph=True)
    arrays = [leaf(2, 20, 2, 16, **HALF) for _ in "qkv"]
    assert_same_gradients(ours, lambda *x: unfused.attention(*x, "bshd", causal=True)[0], *arrays)
    assert calls == ["attention", "attention_backward"]


def test_refusals():
    q = leaf(1, 4, 2, 16, **HALF)
    with pytest.raises(NotImplementedError, match="return_debug_mask"):
        aten._scaled_dot_product_flash_attention(q, q, q, 0.1, False, True)
    with pytest.raises(NotImplementedError, match="does not pass alibi_slopes"):
        flash(q, q, q, alibi_slopes=torch.ones(2, device=DEVICE))
    with pytest.raises(NotImplementedError, match="does not pass seqused_k"):
        flash(q, q, q, seqused_k=integers(2))
    with pytest.raises(ValueError, match="value must have query's 16 features"):
        flash(q, q, q[..., :8])
    with pytest.raises(ValueError, match="innermost stride"):
        flash(*[q[..., ::2]] * 3)
