"""ATTN_MLIR_MLA, which decodes from a latent cache, and the prefill that goes with it.

vLLM's own layer chooses between the two, and does the projections round them.
"""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from vllm.model_executor.layers.attention.mla_attention import (
    MLACommonBackend,
    MLACommonDecodeMetadata,
    MLACommonImpl,
    MLACommonMetadataBuilder,
    QueryLenSupport,
)
from vllm.v1.attention.backend import AttentionCGSupport, AttentionType
from vllm.v1.attention.backends.mla.prefill.base import MLAPrefillBackend

import attn_mlir

from ._common import DTYPES, E4M3_CACHES, PLAIN_CACHES, eight_bit_type, first_rows, packed, refuse


@dataclass
class AttnMlirDecodeMetadata(MLACommonDecodeMetadata):
    query_start_loc: Tensor
    max_query_len: int


class AttnMlirMLAMetadataBuilder(MLACommonMetadataBuilder):
    # vLLM plans a prefill on the host, so a graph holds only decodes.
    _cudagraph_support = AttentionCGSupport.UNIFORM_BATCH
    query_len_support = QueryLenSupport.VARLEN

    def _build_decode(
        self,
        block_table_tensor: Tensor,
        seq_lens_device: Tensor,
        max_seq_len: int,
        query_start_loc_cpu: Tensor,
        query_start_loc_device: Tensor,
        num_decode_tokens: int,
        max_query_len: int,
        dcp_tot_seq_lens_device: Tensor | None,
    ) -> AttnMlirDecodeMetadata:
        refuse(dcp_tot_seq_lens_device=dcp_tot_seq_lens_device)
        return AttnMlirDecodeMetadata(
            block_table=block_table_tensor,
            seq_lens=seq_lens_device,
            dcp_tot_seq_lens=None,
            query_start_loc=query_start_loc_device,
            max_query_len=max(max_query_len, 1),
        )


class AttnMlirMLAImpl(MLACommonImpl):
    supports_pcp = False

    def __init__(
        self,
        *,
        alibi_slopes: list[float] | None,
        sliding_window: int | None,
        logits_soft_cap: float | None,
        attn_type: str,
        **others: Any,
    ) -> None:
        # vLLM's base class takes these and drops them, so its prefill would too.
        dropped = dict(
            alibi_slopes=alibi_slopes,
            sliding_window=sliding_window,
            logits_soft_cap=logits_soft_cap or None,
        )
        refuse(**dropped, attn_type=None if attn_type == AttentionType.DECODER else attn_type)
        super().__init__(**dropped, attn_type=attn_type, **others)
        self.supports_quant_query_input = False  # Only the cache is rounded to fp8.
        self._stored_as = eight_bit_type(self.kv_cache_dtype)
        self._clauses: dict[str, Any] = packed(self.scale) | {"causal": True}

    def _open(self, kv_cache: Tensor, scale: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
        """The cache with its one head, and its scales."""
        if self._stored_as is None:
            return kv_cache.unsqueeze(2), {}
        return kv_cache.view(self._stored_as).unsqueeze(2), {"k_scale": scale, "v_scale": scale}

    def do_kv_cache_update(
        self,
        kv_c_normed: Tensor,
        k_pe: Tensor,
        kv_cache: Tensor,
        slot_mapping: Tensor,
        kv_cache_dtype: str,
        k_scale: Tensor,
        skip_scale: bool = False,
    ) -> None:
        """The cache's type is the constructor's, and `skip_scale` only says that the scale is 1."""
        if kv_cache.numel() == 0:  # vLLM is measuring memory.
            return
        cache, scales = self._open(kv_cache, k_scale)
        slots = slot_mapping.flatten()
        latent, rotary = (first_rows(x, len(slots)) for x in (kv_c_normed.unsqueeze(1), k_pe))
        if self.qk_rope_head_dim == 0:
            scale = scales.get("k_scale")
            attn_mlir.append_kv(cache, None, latent, None, slots, layout="thd", k_scale=scale)
            return
        # The two parts of a key are written as a k and a v would be, so nothing joins them first.
        of_latent, of_rotary = cache.tensor_split((self.kv_lora_rank,), -1)
        attn_mlir.append_kv(of_latent, of_rotary, latent, rotary, slots, layout="thd", **scales)

    def forward_mqa(
        self,
        q: Tensor | tuple[Tensor, Tensor],
        kv_c_and_k_pe_cache: Tensor,
        attn_metadata: Any,
        layer: Any,
    ) -> tuple[Tensor, None]:
        query = torch.cat(q, -1) if isinstance(q, tuple) else q
        cache, scales = self._open(kv_c_and_k_pe_cache, layer._k_scale)
        step = attn_metadata.decode
        out = query.new_empty((*query.shape[:2], self.kv_lora_rank))
        attn_mlir.attention(
            query,
            cache,
            cache[..., : self.kv_lora_rank],
            out=out,
            cu_seqlens_q=step.query_start_loc,
            max_n_ctx_q=step.max_query_len,
            block_table=step.block_table,
            kv_lens=step.seq_lens,
            **scales,
            **self._clauses,
        )
        return out, None


class AttnMlirMLABackend(MLACommonBackend):
    supported_dtypes = DTYPES
    supported_kv_cache_dtypes = [*PLAIN_CACHES, *E4M3_CACHES]

    @staticmethod
    def get_name() -> str:
        return "ATTN_MLIR_MLA"

    @staticmethod
    def get_impl_cls() -> type[AttnMlirMLAImpl]:
        return AttnMlirMLAImpl

    @staticmethod
    def get_builder_cls() -> type[AttnMlirMLAMetadataBuilder]:
        return AttnMlirMLAMetadataBuilder


class AttnMlirPrefillBackend(MLAPrefillBackend):
    """Attention on keys and values that vLLM has projected up from the latent ones."""

    supported_dtypes = DTYPES

    @staticmethod
    def get_name() -> str:
        return "ATTN_MLIR"

    def supports_out(self) -> bool:
        return True

    def _attend(self, q: Tensor, k: Tensor, v: Tensor, step: Any, **clauses: Any) -> Any:
        clauses |= {"cu_seqlens_q": step.query_start_loc, "max_n_ctx_q": step.max_query_len}
        return attn_mlir.attention(q, k, v, **packed(self.scale), **clauses)

    def run_prefill_new_tokens(
        self,
        q: Tensor,
        k: Tensor,
        v: Tensor,
        return_softmax_lse: bool,
        out: Tensor | None = None,
        output_scale: Tensor | None = None,
    ) -> Any:
        refuse(output_scale=output_scale)
        step = self._prefill_metadata
        keys = {"cu_seqlens_kv": step.query_start_loc, "causal": True}
        return self._attend(q, k, v, step, out=out, return_lse=return_softmax_lse, **keys)

    def run_prefill_context_chunk(
        self, chunk: Any, q: Tensor, k: Tensor, v: Tensor, out: Tensor | None = None
    ) -> Any:
        """Every query comes after every cached key."""
        return self._attend(
            q, k, v, chunk, out=out, return_lse=True, cu_seqlens_kv=chunk.cu_seq_lens
        )
