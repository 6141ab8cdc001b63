"""`BlockMap`: which blocks of an attention's scores are hidden, mixed and whole."""

import numbers
from typing import Any, NamedTuple

import numpy as np

from ._replay import note_sizes_matter
from ._tensors import torch_of

HIDDEN, MIXED, WHOLE = range(3)
_LONGEST = 2**29


def checked_block_size(size: Any) -> tuple[int, int]:
    pair = tuple(size) if isinstance(size, list | tuple) else (size, size)
    if len(pair) != 2 or not all(isinstance(part, numbers.Integral) for part in pair):
        raise TypeError("block_size must be an integer, or one for the rows and one for the keys")
    if min(pair) < 1:
        raise ValueError(f"block_size must be at least 1, not {size}")
    return min(int(pair[0]), _LONGEST), min(int(pair[1]), _LONGEST)


def count_blocks(lengths: tuple[int, int], size: tuple[int, int]) -> tuple[int, int]:
    return -(-lengths[0] // size[0]), -(-lengths[1] // size[1])


def _are_listed(counts: Any, indices: Any, blocks: int) -> Any:
    """As int8. Entries past a row's count go to one more block, which is then cut off."""
    if not (torch := torch_of(indices)):
        indices = np.asarray(indices, np.int64)
    shape = (*indices.shape[:-1], blocks + 1)
    if torch:
        counts = torch.as_tensor(counts, device=indices.device)
        is_used = torch.arange(indices.size(-1), device=indices.device) < counts[..., None]
        places = torch.where(is_used, indices.long().clamp(0, blocks - 1), blocks)
        return indices.new_zeros(shape, dtype=torch.int8).scatter_(-1, places, 1)[..., :-1]
    is_used = np.arange(indices.shape[-1]) < np.asarray(counts)[..., None]
    listed = np.zeros(shape, np.int8)
    np.put_along_axis(listed, np.where(is_used, indices.clip(0, blocks - 1), blocks), 1, -1)
    return listed[..., :-1]


class BlockMap(NamedTuple):
    """What `attention` takes as `blocks`. `attn_mlir.block_map` makes one from a mask.

    `classes` is int8, and broadcasts to [batch_size, n_head, row_blocks, key_blocks]. No score of a
    block of 0 is visible. `mask` and `visible` decide those of a block of 1, and are not asked
    about one of 2.
    """

    classes: Any
    lengths: tuple[int, int] | None  # n_ctx_q and n_ctx_kv. With None, any that the blocks fit.
    block_size: int | tuple[int, int] = 128

    @classmethod
    def from_lists(
        cls,
        counts: Any,
        indices: Any,
        lengths: tuple[int, int],
        block_size: int | tuple[int, int] = 128,
        whole: tuple[Any, Any] | None = None,
    ) -> "BlockMap":
        """Row `r` of blocks has the mixed blocks `indices[..., r, :counts[..., r]]`.

        `whole` is such a pair for the whole ones. They are NumPy's arrays or PyTorch's tensors.
        """
        size = checked_block_size(block_size)
        blocks = count_blocks(lengths, size)[1]
        classes = _are_listed(counts, indices, blocks)
        if whole is not None:
            classes = (classes + WHOLE * _are_listed(*whole, blocks)).clip(HIDDEN, WHOLE)
        return cls(classes, (lengths[0], lengths[1]), size)


def check_fit(blocks: Any, lengths: tuple[int, int]) -> None:
    if not isinstance(blocks, BlockMap):
        raise TypeError(f"blocks must be a BlockMap, not {type(blocks).__name__}")
    note_sizes_matter()
    if blocks.lengths is not None and tuple(blocks.lengths) != lengths:
        raise ValueError(
            f"blocks is for {blocks.lengths[0]} queries and {blocks.lengths[1]} keys, not "
            f"{lengths[0]} and {lengths[1]}"
        )
