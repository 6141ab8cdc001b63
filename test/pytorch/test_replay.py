"""A repeated call is replayed in C, and gives what a first one would.
ATTN_TEST_TORCH_DEVICE=cuda uses a GPU."""

import random
from concurrent.futures import ThreadPoolExecutor

import attn_mlir
import pytest
import torch
from attn_mlir import _calls, _replay
from attn_mlir.flash_attn import flash_attn_func, flash_attn_varlen_func, flash_attn_with_kvcache
from attn_mlir.torch import scaled_dot_product_attention
from torch.utils._python_dispatch import TorchDispatchMode
from unfused import DEVICE


def normal(*shape):
    return torch.randn(shape, device=DEVICE)


def integers(*values):
    return torch.tensor(values, dtype=torch.int32, device=DEVICE)


@pytest.fixture(autouse=True)
def full_calls(monkeypatch):
    """Those that took Python's path."""
    _replay.forget_recordings()
    calls, execute = [], _calls.execute
    monkeypatch.setattr(_calls, "execute", lambda *x: (calls.append(x), execute(*x)))
    return calls


def afresh(function, *arguments, **keywords):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(_replay, "_replay", lambda *_: (False, None))
        return function(*arguments, **keywords)


def assert_as_afresh(function, *arguments, **keywords):
    got, wanted = function(*arguments, **keywords), afresh(function, *arguments, **keywords)
    torch.testing.assert_close(got, wanted, rtol=0, atol=0)
    if isinstance(got, torch.Tensor):
        assert all(
            n < 2 or a == b
            for n, a, b in zip(got.shape, got.stride(), wanted.stride(), strict=True)
        )


def train(n):
    q, k, v = (normal(1, 2, n, 16).requires_grad_() for _ in range(3))
    scaled_dot_product_attention(q, k, v, is_causal=True).sum().backward()


CALLS = {
    "attention": lambda n: attn_mlir.attention(
        normal(3, 4, 1, 16), *normal(2, 3, 2, n, 16), kv_lens=integers(n, 5, 0), return_lse=True
    ),
    "out": lambda n: attn_mlir.attention(*normal(3, 1, 2, n, 16), out=normal(1, 2, n, 16)),
    "origin": lambda n: attn_mlir.attention(
        *normal(3, 1, 2, n, 16), causal=True, origin=(0, 0, 3, 0)
    ),
    "score": lambda n: scaled_dot_product_attention(*normal(3, 1, 2, n, 16), normal(n, n)),
    "rank 3": lambda n: scaled_dot_product_attention(*normal(3, 2, n, 16)),
    "dropout": lambda n: scaled_dot_product_attention(*normal(3, 1, 2, n, 16), dropout_p=0.5),
    "training": train,
    "flash": lambda n: flash_attn_func(*normal(3, 1, n, 2, 16), causal=True),
    "varlen": lambda n: flash_attn_varlen_func(
        *normal(3, n, 2, 16), integers(0, 3, n), integers(0, 3, n), n, n
    ),
    "kvcache": lambda n: flash_attn_with_kvcache(
        normal(1, 1, 2, 16), *normal(2, 1, n, 2, 16), *normal(2, 1, 1, 2, 16), cache_seqlens=7
    ),
    "append": lambda n: attn_mlir.append_kv(
        *normal(2, n, 8, 2, 16), *normal(2, 3, 2, 16), integers(9, -1, 0)
    ),
}


@pytest.mark.parametrize("name", CALLS)
def test_other_lengths_are_replayed(name, full_calls):
    for _ in range(3):  # Each layer of Python finds out in turn whether it can be left out.
        CALLS[name](20)
    full_calls.clear()
    torch.manual_seed(0)
    got = CALLS[name](36)
    assert not full_calls
    torch.manual_seed(0)
    torch.testing.assert_close(got, afresh(CALLS[name], 36), rtol=0, atol=0)


def test_gradients_are_those_of_a_first_call():
    def gradients(*arrays):
        arrays = [x.detach().requires_grad_() for x in arrays]
        return torch.autograd.grad(scaled_dot_product_attention(*arrays).square().sum(), arrays)

    for length in (20, 21, 22, 23, 24):
        assert_as_afresh(gradients, *normal(3, 2, length, 3, 16).transpose(2, 3))


def draw(rng, shape):
    """Any order of the outer dimensions, perhaps padded, offset or broadcast."""
    order = rng.choice([(0, 1, 2), (0, 2, 1), (2, 0, 1)])
    padding, first = rng.choice([(0, 0), (0, 0), (4, 0), (4, 1)])
    whole = normal(*(shape[d] for d in order), shape[3] + padding)
    tensor = whole.permute(*map(order.index, range(3)), 3)[..., first : first + shape[3]]
    return tensor[:1].expand(shape) if rng.random() < 0.1 else tensor


def test_any_calls_in_a_row_give_what_each_would_alone(full_calls):
    rng = random.Random(0)
    for _ in range(40):
        seed, is_causal = rng.random(), rng.random() < 0.5
        for _ in range(6):
            batch, heads, features = rng.choice([1, 2, 3]), rng.choice([2, 2, 3]), 16
            rows, keys = rng.choice([1, 5, 7, 16]), rng.choice([5, 7, 9])
            layouts = random.Random(seed)
            arrays = [draw(layouts, (batch, heads, n, features)) for n in (rows, keys, keys)]
            assert_as_afresh(scaled_dot_product_attention, *arrays, is_causal=is_causal)
    assert len(full_calls) < 2 * 40 * 6


def test_v_is_taken_for_a_slice_of_k_only_where_it_is_one():
    q, k, other = normal(3, 1, 2, 9, 64)
    for v in (k[..., :32], k[..., 32:], other[..., :32], k[..., :32], k.flip(2)[..., :32]):
        assert_as_afresh(attn_mlir.attention, q, k, v)
    for arrays in ((q, q, q), (q, k, other), (q, k, k), (q, q, other)):
        assert_as_afresh(attn_mlir.attention, *arrays)


def test_numbers_count_by_value_and_type():
    arrays = normal(3, 1, 2, 9, 16)
    for scale in (0.5, 0.25, 0.5):
        assert_as_afresh(attn_mlir.attention, *arrays, scale=scale)
    attn_mlir.attention(*arrays, causal=True)
    with pytest.raises(TypeError, match="causal must be a bool"):
        attn_mlir.attention(*arrays, causal=1)


def test_what_a_first_call_refuses_a_later_one_does():
    q, k, v = normal(3, 1, 2, 130, 16)
    blocks = attn_mlir.block_map(q, k)
    attn_mlir.attention(q, k, v, blocks=blocks)
    with pytest.raises(ValueError, match="blocks is for 130 queries"):
        attn_mlir.attention(*normal(3, 1, 2, 131, 16), blocks=blocks)
    attn_mlir.attention(
        q[:, :, :9], k[:, :, :20], v[:, :, :20], out=normal(1, 2, 130, 16)[:, :, :9]
    )
    with pytest.raises(ValueError, match="must not share memory"):
        attn_mlir.attention(q[:, :, :9], k[:, :, :20], v[:, :, :20], out=k[:, :, 3:12])
    attn_mlir.attention(q, k, v)
    with pytest.raises(TypeError, match="negated lazily"):
        attn_mlir.attention(q._neg_view(), k, v)


def test_a_write_advances_the_version():
    *arrays, out = (normal(1, 2, 9, 16) for _ in range(4))
    for count in (1, 2, 3):
        assert attn_mlir.attention(*arrays, out=out) is out and out._version == count


def test_modes_see_a_call_that_was_recorded_without_them():
    class Spy(TorchDispatchMode):
        def __torch_dispatch__(self, op, types, arguments=(), keywords=None):
            seen.append(op)
            return op(*arguments, **keywords or {})

    seen, arrays = [], [normal(1, 2, 9, 16).requires_grad_() for _ in range(3)]
    with torch.no_grad():
        for _ in range(2):
            scaled_dot_product_attention(*arrays)
        with Spy():
            scaled_dot_product_attention(*arrays)
        with torch.autocast(DEVICE, torch.float16):
            assert scaled_dot_product_attention(*arrays).dtype == torch.float16
    assert torch.ops.attn_mlir.attention_forward.default in seen
    assert scaled_dot_product_attention(*arrays).requires_grad


def test_the_default_device_counts():
    arrays = torch.randn(3, 1, 2, 9, 16)
    attn_mlir.attention(*arrays)
    with attn_mlir.default_device("sim:none"), pytest.raises(ValueError, match="none"):
        attn_mlir.attention(*arrays)


def test_threads_replay_together():
    calls = [normal(3, 1, 2, 20 + n, 16) for n in range(32)]
    wanted = [afresh(attn_mlir.attention, *arrays) for arrays in calls]
    with ThreadPoolExecutor(4) as pool:
        got = list(pool.map(lambda arrays: attn_mlir.attention(*arrays), calls))
    torch.testing.assert_close(got, wanted, rtol=0, atol=0)


@pytest.mark.skipif(DEVICE == "cpu", reason="streams are a GPU's")
def test_a_replay_is_on_the_current_stream_and_in_a_graph(full_calls):
    q, (k, v) = normal(1, 2, 1, 64), normal(2, 1, 2, 9000, 64)
    attn_mlir.attention(q, k, v)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        out = attn_mlir.attention(q, k, v)
    assert len(full_calls) == 1
    q.normal_()
    graph.replay()
    assert torch.equal(out, afresh(attn_mlir.attention, q, k, v))


def test_changing_bounds_and_scales_compile_few_kernels():
    q, k, v = normal(3, 300, 2, 16)
    before = attn_mlir.cache_info().compiled
    for longest in (1, 2, 3, 5, 9, 17, 33, 65, 100, 299):
        offsets = integers(0, longest)
        packed = {"layout": "thd", "cu_seqlens_q": offsets, "cu_seqlens_kv": offsets}
        scale = torch.tensor(1 / longest, device=DEVICE)
        out = attn_mlir.attention(q, k, v, scale=scale, max_n_ctx_q=longest, **packed)
        a, b, c = (x[:longest].transpose(0, 1) for x in (q, k, v))
        wanted = (a @ b.mT / longest).softmax(-1) @ c
        torch.testing.assert_close(out[:longest], wanted.transpose(0, 1))
    assert attn_mlir.cache_info().compiled - before == 5


def test_a_block_map_follows_its_tables_its_function_and_its_lengths(full_calls):
    def classes(length, document, reach):
        q, documents = normal(1, 2, length, 8), integers(*(n // document for n in range(length)))
        blocks = attn_mlir.block_map(
            q,
            q,
            visible=lambda b, h, i, j, p, table: (table[i] == table[j]) & (i - j <= reach),
            visible_tables=[documents],
            block_size=2,
        )
        assert blocks.lengths == (length, length)
        return blocks.classes[0, 0].tolist()

    assert classes(4, 2, 9) == [[2, 0], [0, 2]]
    assert classes(4, 4, 9) == [[2, 2], [2, 2]]
    assert len(full_calls) == 1
    assert classes(4, 4, 0) == [[1, 2], [0, 1]]
    assert classes(6, 2, 9) == [[2, 0, 0], [0, 2, 0], [0, 0, 2]]
