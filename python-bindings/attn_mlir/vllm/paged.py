"""ATTN_MLIR: the prefills and the decodes of a step, in one call on the paged cache."""

from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor
from vllm.v1.attention.backend import (
    AttentionBackend,
    AttentionCGSupport,
    AttentionImpl,
    AttentionMetadataBuilder,
    AttentionType,
    CommonAttentionMetadata,
)

import attn_mlir

from ._common import (
    DTYPES,
    E4M3_CACHES,
    PLAIN_CACHES,
    eight_bit_type,
    first_rows,
    packed,
    refuse,
    window,
)

_MAX_HEAD_SIZE = 1024
_WITHOUT_CACHE = (AttentionType.ENCODER, AttentionType.ENCODER_ONLY)


@dataclass
class AttnMlirMetadata:
    """The tensors are the runner's own, which it refills before it replays a graph. The fields
    have the names by which vLLM's wrappers and connectors read them."""

    query_start_loc: Tensor
    seq_lens: Tensor
    block_table: Tensor
    slot_mapping: Tensor
    max_query_len: int  # In a capture, a bound on every batch that the graph will serve.
    causal: bool


class AttnMlirMetadataBuilder(AttentionMetadataBuilder):
    # Lengths are read on the device, and a launch depends only on the tensors' shapes.
    _cudagraph_support = AttentionCGSupport.ALWAYS
    supports_update_block_table = True
    supports_draft_decode_metadata_update = True

    def __init__(
        self, kv_cache_spec: Any, layer_names: list[str], vllm_config: Any, device: torch.device
    ) -> None:
        """vLLM declares it abstract."""
        super().__init__(kv_cache_spec, layer_names, vllm_config, device)

    def build(
        self,
        common_prefix_len: int,
        common_attn_metadata: CommonAttentionMetadata,
        fast_build: bool = False,
    ) -> AttnMlirMetadata:
        """The other two arguments are hints for back ends that plan on the host."""
        step = common_attn_metadata
        if isinstance(step.causal, Tensor):
            raise NotImplementedError("attn_mlir needs all of a batch to be causal, or none of it")
        return AttnMlirMetadata(
            step.query_start_loc,
            step.seq_lens,
            step.block_table_tensor,
            step.slot_mapping,
            max(step.max_query_len, 1),
            step.causal,
        )

    def update_block_table(
        self, metadata: AttnMlirMetadata, blk_table: Tensor, slot_mapping: Tensor
    ) -> AttnMlirMetadata:
        return replace(metadata, block_table=blk_table, slot_mapping=slot_mapping)

    def update_draft_decode_metadata(self, metadata: AttnMlirMetadata) -> None:
        """Nothing is derived from the runner's tensors, so nothing goes stale."""


def _alibi(s: Any, b: Any, h: Any, i: Any, j: Any, p: Any, slopes: Any) -> Any:
    return s - slopes[h] * abs(p - j)


def _alibi_sqrt(s: Any, b: Any, h: Any, i: Any, j: Any, p: Any, slopes: Any) -> Any:
    return s - slopes[h] * attn_mlir.score.sqrt(attn_mlir.score.maximum(p - j, 0))


class AttnMlirImpl(AttentionImpl):
    def __init__(
        self,
        num_heads: int,
        head_size: int,
        scale: float,
        num_kv_heads: int | None = None,
        alibi_slopes: list[float] | None = None,
        sliding_window: int | None = None,
        kv_cache_dtype: str = "auto",
        logits_soft_cap: float | None = None,
        attn_type: str = AttentionType.DECODER,
        kv_sharing_target_layer_name: str | None = None,
        sinks: Tensor | None = None,
        use_alibi_sqrt: bool = False,
        **others: Any,
    ) -> None:
        """A layer that shares another's cache is handed it, and is never asked to write."""
        refuse(**others)
        self.num_heads, self.num_kv_heads = num_heads, num_kv_heads or num_heads
        self.head_size, self.scale = head_size, float(scale)
        self.kv_cache_dtype, self.attn_type = kv_cache_dtype, attn_type
        self.kv_sharing_target_layer_name = kv_sharing_target_layer_name
        self.sinks = sinks
        self._stored_as = eight_bit_type(kv_cache_dtype)
        clauses: dict[str, Any] = packed(self.scale) | {"softcap": logits_soft_cap or None}
        if alibi_slopes is not None:
            # vLLM builds a model with its device as PyTorch's default.
            slopes = torch.as_tensor(alibi_slopes, dtype=torch.float32)
            clauses |= {"score": _alibi_sqrt if use_alibi_sqrt else _alibi}
            clauses |= {"score_tables": [slopes]}
        self._clauses = {
            causal: clauses | window(sliding_window, causal) for causal in (True, False)
        }

    def _open(self, layer: Any, kv_cache: Tensor) -> tuple[Tensor, Tensor, dict[str, Tensor]]:
        """k, v and their scales. vLLM's cache is [pages, heads, page_size, k's and v's features],
        in any order in memory."""
        scales = {}
        if self._stored_as is not None:
            kv_cache = kv_cache.view(self._stored_as)
            scales = {"k_scale": layer._k_scale, "v_scale": layer._v_scale}
        k, v = kv_cache.transpose(1, 2).tensor_split((self.head_size,), -1)
        return k, v, scales

    def do_kv_cache_update(
        self, layer: Any, key: Tensor, value: Tensor, kv_cache: Tensor, slot_mapping: Tensor
    ) -> None:
        if self.attn_type in _WITHOUT_CACHE:
            return
        k, v, scales = self._open(layer, kv_cache)
        key, value = first_rows(key, len(slot_mapping)), first_rows(value, len(slot_mapping))
        attn_mlir.append_kv(k, v, key, value, slot_mapping, layout="thd", **scales)

    def forward(
        self,
        layer: Any,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        kv_cache: Tensor,
        attn_metadata: AttnMlirMetadata | None,
        output: Tensor,
        output_scale: Tensor | None = None,
        output_block_scale: Tensor | None = None,
    ) -> Tensor:
        """Tokens that pad the batch belong to no request, and get 0."""
        refuse(output_scale=output_scale, output_block_scale=output_block_scale)
        step = attn_metadata
        if step is None:  # vLLM is measuring memory, and has no cache yet.
            return output.zero_()
        if self.attn_type in _WITHOUT_CACHE:
            keys = {"cu_seqlens_kv": step.query_start_loc}
        else:
            key, value, keys = self._open(layer, kv_cache)
            keys |= {"block_table": step.block_table, "kv_lens": step.seq_lens}
        attn_mlir.attention(
            query,
            key,
            value,
            out=output,
            cu_seqlens_q=step.query_start_loc,
            max_n_ctx_q=step.max_query_len,
            sinks=self.sinks,
            **keys,
            **self._clauses[step.causal and self.attn_type == AttentionType.DECODER],
        )
        return output


class AttnMlirBackend(AttentionBackend):
    supported_dtypes = DTYPES
    supported_kv_cache_dtypes = [*PLAIN_CACHES, *E4M3_CACHES, "fp8_e5m2"]
    forward_includes_kv_cache_update = False

    @staticmethod
    def get_name() -> str:
        return "ATTN_MLIR"

    @staticmethod
    def get_impl_cls() -> type[AttnMlirImpl]:
        return AttnMlirImpl

    @staticmethod
    def get_builder_cls() -> type[AttnMlirMetadataBuilder]:
        return AttnMlirMetadataBuilder

    @classmethod
    def supports_head_size(cls, head_size: int) -> bool:
        return 1 <= head_size <= _MAX_HEAD_SIZE

    @classmethod
    def supports_head_size_v(cls, head_size: int, head_size_v: int) -> bool:
        return cls.supports_head_size(head_size_v)

    @classmethod
    def supports_attn_type(cls, attn_type: str) -> bool:
        return attn_type in (AttentionType.DECODER, AttentionType.ENCODER_DECODER, *_WITHOUT_CACHE)

    @classmethod
    def _yes(cls) -> bool:
        return True

    supports_alibi_sqrt = supports_batch_invariance = supports_non_causal = _yes
    supports_per_head_quant_scales = supports_sink = supports_sliding_window = _yes
