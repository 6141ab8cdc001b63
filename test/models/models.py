"""PyTorch modules that hold attention, and what attn-raise must make of each."""

import math
from dataclasses import dataclass, field

import torch
import torch.nn.functional as F
import transformers


@dataclass
class Case:
    module: torch.nn.Module
    inputs: tuple
    clauses: str = ""  # Those of every raised op, but for its scale.
    count: int = 1
    dynamic_shapes: tuple | None = None
    tolerance: dict = field(default_factory=lambda: {"atol": 2e-5, "rtol": 2e-5})
    decomposes: bool = True  # Else the export keeps `tm_tensor.attention`.


class Function(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *inputs):
        return self.function(*inputs)


def qkv(n_ctx_q=48, n_ctx_kv=48, n_kv_head=4, d_head=32, d_value=32, dtype=torch.float32):
    shapes = [(4, n_ctx_q, d_head), (n_kv_head, n_ctx_kv, d_head), (n_kv_head, n_ctx_kv, d_value)]
    return tuple(torch.randn(2, *shape).to(dtype) for shape in shapes)


def sdpa(**arguments):
    return Function(lambda *inputs: F.scaled_dot_product_attention(*inputs, **arguments))


def narrow(dtype, **arguments):
    unit = torch.finfo(dtype).eps
    case = Case(sdpa(**arguments), qkv(dtype=dtype), "causal" if arguments else "")
    case.tolerance = {"atol": 2 * unit, "rtol": 2 * unit}
    return case


def mask_with_an_empty_row():
    mask = torch.rand(2, 1, 48, 48) < 0.7
    mask[1, 0, 5] = False
    return mask


def sliding_window(q, k, v):
    distance = torch.arange(48)[:, None] - torch.arange(48)
    return F.scaled_dot_product_attention(q, k, v, (distance >= 0) & (distance <= 9))


def capped(q, k, v):
    scores = torch.tanh(q @ k.transpose(-1, -2) * 0.3 / 5) * 5
    return scores.softmax(-1) @ v


def with_lse(q, k, v):
    scores = torch.einsum("bhid,bhjd->bhij", q, k) / 4
    return torch.einsum("bhij,bhjd->bhid", scores.softmax(-1), v), scores.logsumexp(-1)


def alibi(q, k, v, slopes):
    distance = torch.arange(48)[:, None] - torch.arange(48)
    scores = q @ k.transpose(-1, -2) / 8 - slopes[:, None, None] * distance
    return scores.masked_fill(distance < 0, -math.inf).softmax(-1) @ v


def dynamic_lengths():
    n_ctx_q, n_ctx_kv = ({2: torch.export.Dim(name, max=4096)} for name in ("n_ctx_q", "n_ctx_kv"))
    shapes = ((n_ctx_q, n_ctx_kv, n_ctx_kv),)
    return Case(sdpa(is_causal=True), qkv(40, 56), "causal", dynamic_shapes=shapes)


def dynamic_batch():
    def attend(x):
        q = x.view(x.shape[0], 17, 4, 16).transpose(1, 2)
        return (q @ q.mT).softmax(-1) @ q

    shapes = (({0: torch.export.Dim("batch")},),)
    return Case(Function(attend), (torch.randn(3, 17, 64) / 2,), dynamic_shapes=shapes)


def windowed_decode(q, k, v, last):
    """rocMLIR's `currentSeqLen` and `slidingWindowSize`."""
    key, last = torch.arange(k.shape[2]), last[:, None, None, None]
    scores = (q @ k.mT / 4).masked_fill(key > last, -math.inf)
    return scores.masked_fill(key < (last - 5).clamp(min=0), -math.inf).softmax(-1) @ v


def paged(is_dynamic=False):
    def attend(q, k, v, table, lengths):
        k, v = (cache[table].flatten(1, 2).transpose(1, 2) for cache in (k, v))
        keep = torch.arange(k.shape[2]) < lengths[:, None, None, None]
        return F.scaled_dot_product_attention(q, k, v, keep, enable_gqa=True)

    caches = torch.randn(2, 9, 8, 2, 32)
    inputs = (qkv(1)[0], *caches, torch.randint(9, (2, 3)), torch.tensor([13, 24]))
    batch, pages, entries = [torch.export.Dim.DYNAMIC] * 3
    shapes = (({0: batch}, {0: pages}, {0: pages}, {0: batch, 1: entries}, {0: batch}),)
    return Case(
        Function(attend), inputs, "kv_lens block_table gqa", 1, shapes if is_dynamic else None
    )


def latent():
    def attend(q, q_rope, cache):
        values, k_rope = cache.split(32, -1)
        return ((q @ values.mT + q_rope @ k_rope.mT) / 7).softmax(-1) @ values

    inputs = (torch.randn(2, 4, 3, 32), torch.randn(2, 4, 3, 16), torch.randn(2, 1, 40, 48))
    return Case(Function(attend), inputs, "gqa")


def kernelbench(batch_size):
    """Level 1, problem 97. Its own batch size is 32."""
    inputs = tuple(torch.rand(batch_size, 32, 512, 1024, dtype=torch.float16) for _ in "qkv")
    return Case(sdpa(), inputs, tolerance={"atol": 1e-3, "rtol": 1e-3})


class GptBlock(torch.nn.Module):
    """A decoder block in the manner of nanoGPT: one projection, and a stored triangle."""

    def __init__(self, width=128, n_head=4, block_size=64):
        super().__init__()
        self.n_head = n_head
        self.norms = torch.nn.ModuleList(torch.nn.LayerNorm(width) for _ in range(2))
        self.project_in = torch.nn.Linear(width, 3 * width)
        self.project_out = torch.nn.Linear(width, width)
        self.mlp = torch.nn.Sequential(
            torch.nn.Linear(width, 4 * width), torch.nn.GELU(), torch.nn.Linear(4 * width, width)
        )
        self.register_buffer("triangle", torch.ones(1, 1, block_size, block_size).tril())

    def attend(self, x):
        n_ctx = x.shape[1]
        q, k, v = (
            part.unflatten(2, (self.n_head, -1)).transpose(1, 2)
            for part in self.project_in(x).chunk(3, dim=2)
        )
        scores = q @ k.transpose(2, 3) * q.shape[3] ** -0.5
        scores = scores.masked_fill(self.triangle[:, :, :n_ctx, :n_ctx] == 0, -math.inf)
        return self.project_out((scores.softmax(-1) @ v).transpose(1, 2).flatten(2))

    def forward(self, x):
        x = x + self.attend(self.norms[0](x))
        return x + self.mlp(self.norms[1](x))


class Layers(torch.nn.Module):
    """A Hugging Face model's layers, from embeddings to hidden states."""

    def __init__(self, model):
        super().__init__()
        self.model = model
        for module in model.modules():  # The exporter finds only the buffers that a state holds.
            module._non_persistent_buffers_set.clear()

    def forward(self, embeddings, padding=None):
        if (
            padding is None
        ):  # With no mask the model seeks packed sequences, by a scan in tm_tensor.
            padding = torch.ones(embeddings.shape[:2], dtype=torch.bool)
        return self.model(inputs_embeds=embeddings, attention_mask=padding).last_hidden_state


def pretrained(name, implementation, clauses, is_padded=False, **settings):
    model = transformers.AutoModel.from_pretrained(
        name, attn_implementation=implementation, **settings
    )
    inputs = (model.get_input_embeddings()(torch.randint(1000, 9000, (2, 12))).detach(),)
    if is_padded:
        inputs += ((torch.arange(12) < torch.tensor([[12], [7]])).long(),)
    tolerance = {"atol": 2e-4, "rtol": 2e-4}
    return Case(Layers(model), inputs, clauses, model.config.num_hidden_layers, None, tolerance)


def distilgpt2(implementation):
    return pretrained("distilbert/distilgpt2", implementation, "causal", use_cache=False)


def distilbert(implementation, clauses):
    return pretrained("distilbert/distilbert-base-uncased", implementation, clauses, is_padded=True)


def llama(implementation):
    config = transformers.LlamaConfig(
        hidden_size=256,
        intermediate_size=256,
        num_hidden_layers=2,
        num_attention_heads=8,
        num_key_value_heads=2,
        vocab_size=8,
        use_cache=False,
        attn_implementation=implementation,
    )
    return Case(
        Layers(transformers.LlamaModel(config)), (torch.randn(2, 40, 256),), "causal gqa", 2
    )


CASES = {
    "sdpa": lambda: Case(sdpa(), qkv()),
    "sdpa-f16": lambda: narrow(torch.float16),
    "sdpa-bf16-causal": lambda: narrow(torch.bfloat16, is_causal=True),
    "sdpa-causal-cross": lambda: Case(sdpa(is_causal=True), qkv(24, 70, d_value=48), "causal"),
    "sdpa-scale": lambda: Case(sdpa(scale=-0.3), qkv()),
    "sdpa-mask": lambda: Case(sdpa(), (*qkv(), mask_with_an_empty_row()), "mask"),
    "sdpa-bias": lambda: Case(sdpa(), (*qkv(), torch.randn(4, 48, 48)), "bias"),
    "sdpa-gqa": lambda: Case(sdpa(enable_gqa=True), qkv(n_kv_head=2), "gqa"),
    "sdpa-decode": lambda: Case(sdpa(enable_gqa=True), qkv(1, 200, n_kv_head=1), "gqa"),
    "sdpa-rank-3": lambda: Case(sdpa(), tuple(x[0] for x in qkv())),
    "sdpa-window": lambda: Case(Function(sliding_window), qkv(), "causal window_left(9)"),
    "sdpa-dynamic": dynamic_lengths,
    "tm_tensor": lambda: Case(sdpa(is_causal=True), qkv(), "causal", decomposes=False),
    "dynamic-batch": dynamic_batch,
    "windowed-decode": lambda: Case(
        Function(windowed_decode),
        (*qkv(1), torch.tensor([3, 47], dtype=torch.int32)),
        "kv_lens kv_starts causal window_left(5)",
    ),
    "paged": paged,
    "paged-dynamic": lambda: paged(is_dynamic=True),
    "latent": latent,
    "softcap": lambda: Case(Function(capped), qkv(), "softcap"),
    "lse": lambda: Case(Function(with_lse), qkv()),
    "alibi": lambda: Case(Function(alibi), (*qkv(), torch.rand(4)), "causal score"),
    "kernelbench": lambda: kernelbench(1),
    "nanogpt": lambda: Case(GptBlock(), (torch.randn(2, 40, 128),), "causal"),
    "distilgpt2-sdpa": lambda: distilgpt2("sdpa"),
    "distilgpt2-eager": lambda: distilgpt2("eager"),
    "distilbert-sdpa": lambda: distilbert("sdpa", "mask"),
    "distilbert-eager": lambda: distilbert("eager", "bias"),
    "llama-sdpa": lambda: llama("sdpa"),
    "llama-eager": lambda: llama("eager"),
}
