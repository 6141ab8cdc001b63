"""Paged caches through the Python call: latent ones, uneven requests and mixed batches."""

import functools
import itertools
from collections.abc import Callable, Sequence

import attn_mlir
import torch
from torch import Tensor

from bench.cuda.contests import Call, Contest
from bench.shapes import UNEVEN_LENGTHS


def _table(lengths: Sequence[int], page: int) -> tuple[Tensor, int]:
    """Shuffled pages, and their number."""
    counts = [-(-length // page) for length in lengths]
    pages = torch.randperm(sum(counts), dtype=torch.int32).split(counts)
    return torch.nn.utils.rnn.pad_sequence(list(pages), batch_first=True), sum(counts)


def _latent(heads: int, batch_size: int, length: int) -> Contest:
    table, pages = _table([length] * batch_size, 64)
    cache = torch.randn(pages, 64, 1, 576, dtype=torch.bfloat16)
    q = torch.randn(batch_size, 1, heads, 576, dtype=torch.bfloat16)
    lengths, flat = torch.full((batch_size,), length).int(), cache[table].flatten(1, 3)

    def ours() -> Tensor:
        paging = {"block_table": table, "kv_lens": lengths}
        return attn_mlir.attention(q, cache, cache[..., :512], layout="bshd", **paging)[:, 0]

    calls = {
        "attn": ours,
        "unfused": lambda: (q[:, 0] @ flat.mT / 24).softmax(-1) @ flat[..., :512],
    }
    keys = batch_size * length
    return Contest(calls, flops=2 * keys * heads * (576 + 512), cache_bytes=2 * 576 * keys)


def _step(queries: Sequence[int], lengths: Sequence[int]) -> Call:
    """As vLLM calls it, with 32 heads on 8."""
    table, pages = _table(lengths, 16)
    k, v = torch.randn(2, pages, 16, 8, 128, dtype=torch.bfloat16)
    return functools.partial(
        attn_mlir.attention,
        *(torch.randn(sum(queries), 32, 128, dtype=torch.bfloat16), k, v),
        layout="thd",
        causal=True,
        align="bottom_right",
        block_table=table,
        kv_lens=torch.tensor(lengths).int(),
        cu_seqlens_q=torch.tensor([0, *itertools.accumulate(queries)]).int(),
        max_n_ctx_q=max(queries),
    )


def _uneven() -> Contest:
    lengths = UNEVEN_LENGTHS
    calls = {"attn": _step([1] * 64, lengths), "even": _step([1] * 64, [sum(lengths) // 64] * 64)}
    return Contest(calls, agree=False, cache_bytes=sum(lengths) * 8 * 128 * 4)


def _mixed() -> Contest:
    prefill, decodes = _step([2048], [2048]), _step([1] * 255, [2048] * 255)
    together = _step([2048] + [1] * 255, [2048] * 256)
    return Contest({"attn": together, "apart": lambda: (prefill(), decodes())[0]}, agree=False)


SERVING: dict[str, Callable[[], Contest]] = {
    **{
        f"latent-h{heads}-b{batch_size}-{length // 1024}k": functools.partial(
            _latent, heads, batch_size, length
        )
        for heads in (128, 16)
        for batch_size, length in ((64, 4096), (128, 8192), (24, 16384))
    },
    "uneven": _uneven,
    "mixed": _mixed,
}
