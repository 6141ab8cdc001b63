"""Training and masks through the Python calls that users get, each beside its peers."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import attn_mlir
import torch
from attn_mlir.flash_attn import flash_attn_func, flash_attn_with_kvcache
from attn_mlir.torch import flex_attention, scaled_dot_product_attention
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.attention import flex_attention as flex

from bench.shapes import BACKWARD, Shape

LONG, MEDIUM = 16384, 4096
Call = Callable[[], Tensor]


@dataclass(frozen=True)
class Contest:
    calls: dict[str, Call]  # attn's is the first.
    agree: bool = True  # Whether all give one result.
    in_graphs: bool = True  # Without, the host's time counts too.
    is_on_host: bool = False  # Nothing may hide the host's time.
    flops: int = 0
    cache_bytes: int = 0


def _qkv(shape: Shape) -> list[Tensor]:
    heads = shape.n_head, shape.n_kv_head, shape.n_kv_head
    sizes = [(shape.batch_size, count, shape.n_ctx, shape.d_head) for count in heads]
    return [torch.randn(size, dtype=torch.bfloat16, requires_grad=shape.backward) for size in sizes]


def _pytorch(backend: SDPBackend, *arrays: Tensor, **keywords: Any) -> Tensor:
    with sdpa_kernel(backend):
        return torch.nn.functional.scaled_dot_product_attention(*arrays, **keywords)


_SDPA: dict[str, Callable[..., Tensor]] = {
    "attn": scaled_dot_product_attention,
    "cuDNN": functools.partial(_pytorch, SDPBackend.CUDNN_ATTENTION),
    "flash": functools.partial(_pytorch, SDPBackend.FLASH_ATTENTION),
}


def _passes(shape: Shape, functions: dict[str, Callable[..., Tensor]], **how: bool) -> Contest:
    """The forward, or the backward alone. That runs on the forward's stream, so not in a graph."""
    qkv = _qkv(shape)
    if not shape.backward:
        return Contest({name: functools.partial(f, *qkv) for name, f in functions.items()}, **how)
    d_out = torch.randn_like(qkv[0])

    def backward(out: Tensor) -> Call:
        return lambda: torch.autograd.grad(out, qkv, d_out, retain_graph=True)[1]

    calls = {name: backward(function(*qkv)) for name, function in functions.items()}
    return Contest(calls, in_graphs=False, **how)


def _backward(shape: Shape) -> Contest:
    keywords = {"is_causal": shape.causal, "enable_gqa": shape.group > 1}
    return _passes(shape, {n: functools.partial(f, **keywords) for n, f in _SDPA.items()})


def _dropout(is_backward: bool) -> Contest:
    rates = {"attn": 0.1, "no dropout": 0.0}
    functions: Any = {
        name: functools.partial(scaled_dot_product_attention, dropout_p=rate)
        for name, rate in rates.items()
    }
    return _passes(Shape("", 4, MEDIUM, backward=is_backward), functions, agree=False)


def _causal(b: Tensor, h: Tensor, i: Tensor, j: Tensor) -> Tensor:
    return j <= i


def _documents(length: int) -> Tensor:
    starts = torch.tensor([0.05, 0.08, 0.3, 0.32, 0.45, 0.7, 0.74, 0.9]) * length
    return torch.bucketize(torch.arange(length), starts.long(), right=True)


def _recipe(name: str) -> tuple[Any, Any]:
    """A `score_mod` and a `mask_mod`."""
    documents, slopes = _documents(LONG), 2 ** -torch.linspace(0.25, 8, 32)
    return {
        "documents": (None, lambda b, h, i, j: (j <= i) & (documents[i] == documents[j])),
        "prefix": (None, lambda b, h, i, j: (j <= i) | (j < LONG // 5)),
        "window": (None, lambda b, h, i, j: (j <= i) & (i - j <= 1024)),
        "dilated": (None, lambda b, h, i, j: ((i - j).abs() <= 1024) & ((i - j) % 2 == 0)),
        "neighbourhood": (
            None,
            lambda b, h, i, j: ((i // 128 - j // 128).abs() < 7) & ((i % 128 - j % 128).abs() < 7),
        ),
        "causal": (None, _causal),
        "alibi": (lambda s, b, h, i, j: s + slopes[h] * (j - i), _causal),
        "soft-cap": (lambda s, b, h, i, j: 30 * torch.tanh(s / 30), _causal),
    }[name]


def _flex(name: str, is_backward: bool) -> Contest:
    score_mod, mask_mod = _recipe(name)
    mask = flex.create_block_mask(mask_mod, None, None, LONG, LONG, torch.get_default_device())
    torch.compiler.reset()  # Past a few recipes it would stop compiling.
    compiled = torch.compile(flex.flex_attention, dynamic=False)
    functions: Any = {
        name: functools.partial(function, score_mod=score_mod, block_mask=mask)
        for name, function in {"attn": flex_attention, "Flex": compiled}.items()
    }
    return _passes(Shape("", 1, LONG, backward=is_backward), functions)


def _map() -> Contest:
    from torch._inductor.lowering import make_fallback

    # Inductor's own sort does not finish compiling in minutes, at this length.
    for sort in torch.ops.aten.sort.stable, torch.ops.aten.sort.default:
        make_fallback(sort, warn=False, override_decomp=True)
    documents, (q, k, _) = _documents(LONG).int(), _qkv(Shape("", 1, LONG))
    mask_mod, compiled = _recipe("documents")[1], torch.compile(flex.create_block_mask)

    def visible(b: Any, h: Any, i: Any, j: Any, p: Any, table: Any) -> Any:
        return (j <= i) & (table[i] == table[j])

    calls = {
        "attn": lambda: (
            attn_mlir.block_map(q, k, visible=visible, visible_tables=[documents]).classes
        ),
        "Flex": lambda: compiled(mask_mod, None, None, LONG, LONG, q.device).kv_num_blocks,
    }
    return Contest(calls, agree=False, in_graphs=False)


def _as_tensor(window: int | None) -> Contest:
    mask = torch.ones(MEDIUM, MEDIUM, dtype=torch.bool).tril().triu(-(window or MEDIUM))
    functions: Any = {
        "attn": functools.partial(attn_mlir.attention, mask=mask),
        "the clause": functools.partial(attn_mlir.attention, causal=True, window_left=window),
    }
    return _passes(Shape("", 4, MEDIUM), functions)


def _dense(is_bias: bool) -> Contest:
    noise = torch.randn(MEDIUM, MEDIUM, dtype=torch.bfloat16)
    functions: Any = {
        name: functools.partial(_SDPA[name], attn_mask=noise if is_bias else noise > 0)
        for name in ("attn", "cuDNN")
    }
    return _passes(Shape("", 4, MEDIUM), functions)


def _model(use: str) -> Contest:
    import attn_mlir.transformers  # noqa: F401
    import transformers

    sizes = {"hidden_size": 2048, "intermediate_size": 8192, "num_hidden_layers": 2}
    sizes |= {"num_attention_heads": 16, "num_key_value_heads": 4, "max_position_embeddings": LONG}
    window = {"sliding_window": 1024} if use == "window" else {}
    config = transformers.AutoConfig.for_model("mistral" if window else "llama", **sizes, **window)
    model = transformers.AutoModel.from_config(config, dtype=torch.bfloat16).train(use == "step")
    inputs = {"input_ids": torch.randint(1000, (1, LONG)), "use_cache": False}
    if use == "documents":
        documents = _documents(LONG)
        inputs["position_ids"] = torch.arange(LONG)[None] - torch.searchsorted(documents, documents)

    def call(implementation: str) -> Tensor:
        model.set_attn_implementation(implementation)
        with torch.set_grad_enabled(model.training):
            states: Tensor = model(**inputs).last_hidden_state
        if model.training:
            states[..., 0].sum().backward()
            model.zero_grad()
        return states.detach()

    calls: Any = {"attn": lambda: call("attn_mlir"), "sdpa": lambda: call("sdpa")}
    return Contest(calls, in_graphs=False)


def _eager(interface: str) -> Contest:
    """A hundred calls whose kernels take less time than the host does."""
    is_trained, sdpa = interface == "training", torch.nn.functional.scaled_dot_product_attention
    q, k, v = (
        torch.randn(1, 8, length, 64, dtype=torch.bfloat16, requires_grad=is_trained)
        for length in (64 if is_trained else 1, 128, 128)
    )
    by_position = [x.transpose(1, 2) for x in (q, k, v)]
    ours: Any = {
        "attention": functools.partial(attn_mlir.attention, q, k, v),
        "flash": functools.partial(flash_attn_func, *by_position),
        "kvcache": functools.partial(flash_attn_with_kvcache, *by_position),
        "flex": functools.partial(flex_attention, q, k, v),
    }.get(interface, functools.partial(scaled_dot_product_attention, q, k, v))

    def repeat(call: Call) -> Tensor:
        for _ in range(100):
            out = call()
            if is_trained:
                torch.autograd.grad(out, (q, k, v), out)
        return out.detach().flatten()

    calls: Any = {"attn": lambda: repeat(ours), "sdpa": lambda: repeat(lambda: sdpa(q, k, v))}
    return Contest(calls, in_graphs=False, is_on_host=True)


def _generate() -> Contest:
    """16 tokens after 500, from a model with the layers of Llama-3.2-1B."""
    import attn_mlir.transformers  # noqa: F401
    import transformers

    sizes = {"hidden_size": 2048, "intermediate_size": 8192, "num_hidden_layers": 16}
    config = transformers.LlamaConfig(**sizes, num_attention_heads=32, num_key_value_heads=8)
    model = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).eval()
    prompt = torch.randint(1000, (1, 500))

    def call(implementation: str) -> Tensor:
        model.set_attn_implementation(implementation)
        tokens: Tensor = model.generate(
            prompt, min_new_tokens=16, max_new_tokens=16, pad_token_id=2000
        )
        return tokens

    calls: Any = {"attn": lambda: call("attn_mlir"), "sdpa": lambda: call("sdpa")}
    return Contest(calls, agree=False, in_graphs=False, is_on_host=True)


_RECIPES = "documents prefix window dilated neighbourhood causal alibi soft-cap"
_INTERFACES = "attention", "sdpa", "flash", "kvcache", "flex", "training"
_PASSES = {"forward": False, "backward": True}
_p = functools.partial
TRAINING: dict[str, Callable[[], Contest]] = {
    **{shape.name: _p(_backward, shape) for shape in BACKWARD},
    **{f"dropout-{name}": _p(_dropout, x) for name, x in _PASSES.items()},
    **{
        f"flex-{name}-{r}": _p(_flex, r, x) for name, x in _PASSES.items() for r in _RECIPES.split()
    },
    "map-documents": _map,
    "tensor-causal": _p(_as_tensor, None),
    "tensor-window": _p(_as_tensor, 1024),
    "dense-bias": _p(_dense, True),
    "dense-mask": _p(_dense, False),
    **{f"model-{use}": _p(_model, use) for use in ("step", "documents", "window")},
    **{f"eager-{x}": _p(_eager, x) for x in _INTERFACES},
    "generate": _generate,
}
