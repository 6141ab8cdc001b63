"""Seven architectures of Transformers, tiny and with random weights."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
import transformers
from models import Case
from torch.export import Dim

SIZES = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 2}
SIZES |= {"initializer_range": 0.2}  # With the usual 0.02 all keys would weigh the same.
DECODER = {**SIZES, "num_attention_heads": 4, "num_key_value_heads": 2, "head_dim": 16}
DECODER |= {"vocab_size": 8, "use_cache": False}
ENCODER = {**SIZES, "num_attention_heads": 2}
BATCH_SIZE, N_CTX, N_CTX_DECODER, N_CTX_IMAGE = 3, 20, 13, 17


class HiddenStates(torch.nn.Module):
    """A model as a function of tensors, which it takes by these names."""

    def __init__(self, model: Any, names: list[str]) -> None:
        super().__init__()
        self.model, self.names = model, names
        for module in model.modules():  # The exporter finds only the buffers that a state holds.
            module._non_persistent_buffers_set.clear()

    def forward(self, *inputs: torch.Tensor) -> Any:
        return self.model(**dict(zip(self.names, inputs, strict=True))).last_hidden_state


@dataclass
class Input:
    tensor: torch.Tensor
    length: str = ""  # The name of its second dimension, if that may be dynamic.


def text(prefix: str = "", n_ctx: int = N_CTX) -> dict[str, Input]:
    """One sequence is padded on the left, so that its first rows see no key."""
    position = torch.arange(n_ctx)
    padding = torch.stack([position >= 0, position < n_ctx - 7, position >= 4])
    name = f"{prefix}n_ctx"
    return {
        f"{prefix}inputs_embeds": Input(torch.randn(BATCH_SIZE, n_ctx, 32), name),
        f"{prefix}attention_mask": Input(padding.long(), name),
    }


def image() -> dict[str, Input]:
    return {"pixel_values": Input(torch.randn(BATCH_SIZE, 3, 16, 16))}


def translation() -> dict[str, Input]:
    return text() | text("decoder_", N_CTX_DECODER)


def speech() -> dict[str, Input]:
    features = Input(torch.randn(BATCH_SIZE, 8, 2 * N_CTX))
    return {"input_features": features} | text("decoder_", N_CTX_DECODER)


@dataclass
class Architecture:
    model_type: str
    settings: dict[str, Any]
    inputs: Callable[[], dict[str, Input]]
    count: int = 2
    dynamic: tuple[str, ...] = ("batch", "n_ctx", "decoder_n_ctx")
    implementations: tuple[str, ...] = ("eager", "sdpa")


ARCHITECTURES = {
    "llama": Architecture("llama", DECODER, text),
    "gemma2": Architecture(
        "gemma2",
        DECODER | {"sliding_window": 6, "attn_logit_softcapping": 0.5, "hidden_activation": "silu"},
        text,
        implementations=("eager",),
    ),
    "t5": Architecture(
        "t5",
        {"d_model": 32, "d_kv": 16, "d_ff": 32, "num_layers": 2, "num_heads": 2, "vocab_size": 8}
        | {"use_cache": False},
        translation,
        count=6,
    ),
    "bert": Architecture("bert", ENCODER | {"vocab_size": 8, "max_position_embeddings": 64}, text),
    "vit": Architecture("vit", ENCODER | {"image_size": 16, "patch_size": 4}, image),
    "whisper": Architecture(
        "whisper",
        {"d_model": 32, "num_mel_bins": 8, "max_source_positions": N_CTX, "use_cache": False}
        | {"max_target_positions": 64, "vocab_size": 8, "init_std": 0.2}
        | {f"{token}_token_id": 0 for token in ("pad", "bos", "eos", "decoder_start")}
        | {f"{side}_layers": 1 for side in ("encoder", "decoder")}
        | {f"{side}_attention_heads": 2 for side in ("encoder", "decoder")}
        | {f"{side}_ffn_dim": 32 for side in ("encoder", "decoder")},
        speech,
        count=3,
    ),
    "gpt-oss": Architecture(
        "gpt_oss",
        DECODER
        | {
            "sliding_window": 6,
            "num_local_experts": 2,
            "num_experts_per_tok": 2,
            "experts_implementation": "batched_mm",
        },
        text,
        dynamic=("n_ctx",),  # Its experts merge the batch with the length: see `batched_linear`.
        implementations=("eager",),
    ),
}


def build(name: str, implementation: str, is_dynamic: bool) -> Case:
    architecture = ARCHITECTURES[name]
    config = transformers.AutoConfig.for_model(architecture.model_type, **architecture.settings)
    model = transformers.AutoModel.from_config(config, attn_implementation=implementation)
    inputs = architecture.inputs()
    tensors = tuple(each.tensor for each in inputs.values())
    case = Case(HiddenStates(model, list(inputs)), tensors, count=architecture.count)
    if is_dynamic:
        dims = {name: Dim(name, min=2, max=63) for name in architecture.dynamic}
        shapes = [{0: dims.get("batch"), 1: dims.get(each.length)} for each in inputs.values()]
        case.dynamic_shapes = (tuple(shapes),)
    return case
