"""vLLM's attention back ends ATTN_MLIR and ATTN_MLIR_MLA. vLLM calls `register` by entry point."""

from typing import Any

from vllm.v1.attention.backends.mla.prefill.registry import MLAPrefillBackendEnum
from vllm.v1.attention.backends.registry import AttentionBackendEnum

__all__ = ["register"]

# By path, since every process of vLLM registers them and most never use one.
_BACKENDS = {
    (AttentionBackendEnum, "ATTN_MLIR"): "paged.AttnMlirBackend",
    (AttentionBackendEnum, "ATTN_MLIR_MLA"): "latent.AttnMlirMLABackend",
    (MLAPrefillBackendEnum, "ATTN_MLIR"): "latent.AttnMlirPrefillBackend",
}


def _member(table: Any, name: str) -> Any:
    if name not in table.__members__:
        member = table.register(name, f"{__name__}.{_BACKENDS[table, name]}")
        # A process that vLLM spawns unpickles its settings before it loads any plugin.
        member.__reduce_ex__ = lambda _: (_member, (table, name))
    return table[name]


def register() -> None:
    """Adds the names to vLLM's tables. No default changes."""
    for table, name in _BACKENDS:
        _member(table, name)
