"""Attention, compiled by MLIR for AMD matrix cores. See `attention` and `compile`.

`attn_mlir.torch`, `attn_mlir.transformers` and `attn_mlir.distributed` need PyTorch, and are
imported on their own.
"""

from . import score
from ._append import append_kv
from ._attention import attention
from ._backward import attention_backward
from ._blocks import BlockMap
from ._cache import CacheInfo, cache_info, clear_cache
from ._calls import combine
from ._devices import default_device
from ._kernel import AttentionKernel, FunctionKernel, Kernel, compile
from ._library import version as _version
from ._mapping import block_map
from ._problem import Clauses
from ._threads import set_num_threads

__all__ = [
    "AttentionKernel",
    "BlockMap",
    "CacheInfo",
    "Clauses",
    "FunctionKernel",
    "Kernel",
    "append_kv",
    "attention",
    "attention_backward",
    "block_map",
    "cache_info",
    "clear_cache",
    "combine",
    "compile",
    "default_device",
    "score",
    "set_num_threads",
]

__version__: str = _version()
