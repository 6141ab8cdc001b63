"""The kernels that attn is compared with. Each is None for a shape that it cannot run."""

import functools
import warnings
from collections.abc import Callable
from typing import Any

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.attention.flex_attention import create_block_mask, flex_attention

from bench.cuda.problem import Kernel, Problem, fastest
from bench.peers import triton_kernels, triton_peer
from bench.shapes import DECODE, PREFILL

LARGEST_HEAD = 256  # Beyond it the tiles of Triton's kernels do not fit.
# Rows, keys, warps and stages. The fastest is taken for each shape.
TRITON_TILES = ((128, 128, 8, 2), (128, 64, 8, 3), (128, 64, 4, 3), (64, 64, 4, 3))


def _is_visible(problem: Problem, batch: Any, row: Any, key: Any) -> Any:
    shape = problem.shape
    visible = key < problem.lengths[batch] if shape.padded else key <= row
    return visible if shape.window is None else visible & (key >= row - shape.window)


def _dense_mask(problem: Problem) -> torch.Tensor | None:
    """As a bias, which is what PyTorch would turn a mask into at every call."""
    shape = problem.shape
    if not shape.padded and shape.window is None:
        return None
    batch = torch.arange(shape.batch_size, device="cuda").view(-1, 1, 1, 1)
    keys = torch.arange(shape.n_ctx, device="cuda")
    visible = _is_visible(problem, batch, keys.view(1, 1, -1, 1), keys.view(1, 1, 1, -1))
    return torch.where(visible, 0.0, -torch.inf).to(problem.q.dtype)


def _pytorch(backend: SDPBackend, problem: Problem) -> Kernel | None:
    shape, mask = problem.shape, _dense_mask(problem)
    if shape.page or problem.k.element_size() == 1:
        return None
    causal = shape.causal and mask is None

    def launch() -> torch.Tensor:
        with sdpa_kernel(backend):
            return torch.nn.functional.scaled_dot_product_attention(
                problem.q, problem.k, problem.v, mask, is_causal=causal, enable_gqa=shape.group > 1
            )

    try:
        with warnings.catch_warnings(action="ignore"):
            launch()
    except RuntimeError as error:
        if "No available kernel" not in str(error):
            raise
        return None
    return launch


def _flex(problem: Problem) -> Kernel | None:
    shape, mask = problem.shape, None
    if shape.decode or shape.d_head > LARGEST_HEAD or shape.element:
        return None
    if shape.causal or shape.padded:
        sizes = (shape.batch_size if shape.padded else None, None, shape.n_ctx, shape.n_ctx)
        mask = create_block_mask(lambda b, _, i, j: _is_visible(problem, b, i, j), *sizes)
    torch.compiler.reset()  # Past a few shapes it would stop compiling.
    compiled = torch.compile(flex_attention, dynamic=False)
    return lambda: compiled(
        problem.q, problem.k, problem.v, block_mask=mask, enable_gqa=shape.group > 1
    )


def _triton_prefill(problem: Problem, rows: int, keys: int, warps: int, stages: int) -> Kernel:
    shape, out = problem.shape, torch.empty_like(problem.q)
    tensors = (problem.q, problem.k, problem.v, problem.lengths, out)
    constants = triton_peer.prefill_constants(shape, rows, keys)

    def launch() -> torch.Tensor:
        grid = (shape.batch_size * shape.n_head, shape.n_ctx // rows)
        triton_kernels.prefill[grid](
            *tensors, shape.n_ctx_q, shape.n_ctx, **constants, num_warps=warps, num_stages=stages
        )
        return out

    return launch


def _triton_decode(problem: Problem, splits: int, keys: int) -> Kernel:
    shape, out = problem.shape, torch.empty_like(problem.q)
    heads = shape.batch_size * shape.n_head
    outs = torch.empty((heads, splits, shape.d_head), device="cuda")
    lses = torch.empty((heads, splits), device="cuda")
    tensors = (problem.q, problem.k, problem.v, problem.lengths, problem.table, outs, lses)
    is_huge = problem.k.numel() >= 1 << 31
    constants = (shape.n_head, shape.n_kv_head, shape.d_head, shape.page, is_huge, keys)

    def launch() -> torch.Tensor:
        grid = (shape.batch_size * shape.n_kv_head, splits)
        triton_kernels.decode[grid](*tensors, shape.n_ctx, splits, *constants)
        triton_kernels.combine[(heads,)](outs, lses, out, shape.d_head, splits)
        return out

    return launch


def _triton(problem: Problem) -> Kernel | None:
    shape = problem.shape
    if shape.d_head > LARGEST_HEAD or shape not in PREFILL + DECODE:
        return None
    if not shape.decode:
        return fastest([_triton_prefill(problem, *tile) for tile in TRITON_TILES])
    counts = (16, 32, 64) if shape.batch_size == 1 else (1, 2, 4)
    return fastest(
        [_triton_decode(problem, splits, keys) for splits in counts for keys in (64, 128)]
    )


PEERS: dict[str, Callable[[Problem], Kernel | None]] = {
    "flash": functools.partial(_pytorch, SDPBackend.FLASH_ATTENTION),
    "cuDNN": functools.partial(_pytorch, SDPBackend.CUDNN_ATTENTION),
    "efficient": functools.partial(_pytorch, SDPBackend.EFFICIENT_ATTENTION),
    "Flex": _flex,
    "Triton": _triton,
}
