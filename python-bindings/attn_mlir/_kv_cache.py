"""New keys on their way into a cache, in PyTorch's ops, up to `append_kv`. The layout is bshd."""

import torch
from torch import Tensor


def _is_readable(tensor: Tensor) -> bool:
    """What is on a GPU is not read back."""
    return bool(tensor.is_cpu and not torch.compiler.is_compiling())


def check_room(
    lengths: Tensor, k: Tensor, v: Tensor, k_cache: Tensor, v_cache: Tensor, batch: int, room: int
) -> None:
    """Before anything is written."""
    for name, new, cache in (("k", k, k_cache), ("v", v, v_cache)):
        shape = (batch, k.size(1), *cache.shape[2:])
        if new.shape != shape or new.dtype != cache.dtype:
            raise ValueError(
                f"{name} must be {cache.dtype} of shape {list(shape)}, "
                f"not {new.dtype} of {list(new.shape)}"
            )
    if lengths.shape != (batch,):
        raise ValueError(f"cache_seqlens must have shape [{batch}], not {list(lengths.shape)}")
    if _is_readable(lengths) and ((lengths < 0) | (lengths + k.size(1) > room)).any():
        raise ValueError(f"a cache of {room} has no room for {k.size(1)} keys at cache_seqlens")


def rotate(x: Tensor, cos: Tensor, sin: Tensor, places: Tensor, is_interleaved: bool) -> Tensor:
    """Turns the first `cos.size(1)` pairs of features, in f32. A pair is two neighbours, or else
    one from each half."""
    pairs = cos.size(-1)
    if cos.dim() != 2 or cos.shape != sin.shape or 2 * pairs > x.size(-1):
        raise ValueError(
            f"rotary_cos and rotary_sin must both be [places, at most {x.size(-1) // 2}], not "
            f"{list(cos.shape)} and {list(sin.shape)}"
        )
    if _is_readable(places) and (places >= cos.size(0)).any():
        raise ValueError(f"rotary_cos has {cos.size(0)} places, and lacks {int(places.max())}")
    cos, sin = (table[places][:, :, None].float() for table in (cos, sin))
    shape, axis = ((pairs, 2), -1) if is_interleaved else ((2, pairs), -2)
    first, second = x[..., : 2 * pairs].float().unflatten(-1, shape).unbind(axis)
    turned = torch.stack([first * cos - second * sin, first * sin + second * cos], axis)
    return torch.cat([turned.flatten(-2).to(x.dtype), x[..., 2 * pairs :]], -1)


def slots_of(places: Tensor, page_size: int, block_table: Tensor | None) -> Tensor:
    """A place that its sequence has no room for gets -1, and never another sequence's slot."""
    if block_table is None:
        block_table = torch.arange(places.size(0), device=places.device)[:, None]
    inside = places.clamp(0, block_table.size(1) * page_size - 1)
    pages = block_table.gather(1, inside // page_size).long()
    return torch.where(inside == places, pages * page_size + inside % page_size, -1)
