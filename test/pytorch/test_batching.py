"""Transformers' continuous batching gives the tokens that eager attention gives for each prompt."""

import dataclasses

import attn_mlir
import attn_mlir.transformers
import pytest
import torch
import transformers
from attn_mlir import _batching
from support import SIM, snippets
from transformers.generation.continuous_batching import continuous_api, model_runner
from unfused import DEVICE

COUNT, PAGE_SIZE, STEP_TOKENS = 6, 8, 16
WORDS = torch.randint(3, 50, (50,), generator=torch.Generator().manual_seed(0)).tolist()
# One takes three steps, and the last starts as that one does.
PROMPTS = [WORDS[40:45], WORDS[:37], WORDS[45:48], WORDS[:33] + WORDS[48:]]
SMALL = dict(vocab_size=50, hidden_size=32, intermediate_size=32, num_hidden_layers=2, head_dim=16)
SMALL |= dict(num_attention_heads=4, num_key_value_heads=2, initializer_range=0.3)
FAMILIES = {
    "plain": lambda: transformers.LlamaConfig(**SMALL),
    "windows": lambda: transformers.MistralConfig(sliding_window=9, **SMALL),
    "soft cap": lambda: transformers.Gemma2Config(
        attn_logit_softcapping=0.5, sliding_window=9, **SMALL
    ),
    "sinks": lambda: transformers.GptOssConfig(
        num_local_experts=2, num_experts_per_tok=1, sliding_window=9, **SMALL
    ),
}


def build(family, implementation):
    torch.manual_seed(0)
    # This form of the experts reads nothing back, so a graph can capture it.
    settings = dict(attn_implementation=implementation, experts_implementation="batched_mm")
    settings = settings if family == "sinks" else dict(attn_implementation=implementation)
    model = transformers.AutoModelForCausalLM.from_config(FAMILIES[family](), **settings)
    return model.to(DEVICE).eval()


def batching(**settings):
    names = {field.name for field in dataclasses.fields(transformers.ContinuousBatchingConfig)}
    settings["page_size" if "page_size" in names else "block_size"] = PAGE_SIZE
    sizes = dict(num_blocks=64, max_batch_tokens=STEP_TOKENS, max_requests_per_batch=3)
    return transformers.ContinuousBatchingConfig(return_logprobs=True, **sizes, **settings)


def generate(model, persistent=False, **settings):
    greedy = transformers.GenerationConfig(do_sample=False, max_new_tokens=COUNT, eos_token_id=-1)
    results = model.generate_batch(
        PROMPTS, greedy, batching(**settings), progress_bar=False, persistent_manager=persistent
    )
    return list(results.values())


def assert_as_eager(family, results):
    eager = build(family, "eager")
    for prompt, result in zip(PROMPTS, results, strict=True):
        assert result.error is None and len(result.generated_tokens) == COUNT
        tokens = torch.tensor([prompt + result.generated_tokens[:-1]], device=DEVICE)
        best = eager(tokens).logits[0, -COUNT:].detach().cpu().log_softmax(-1).max(-1)
        assert result.generated_tokens == best.indices.tolist()
        torch.testing.assert_close(torch.tensor(result.logprobs), best.values, rtol=0, atol=2e-4)


@pytest.fixture
def calls(monkeypatch):
    """The keywords of each attention."""
    seen, attention = [], _batching.attention
    monkeypatch.setattr(
        _batching, "attention", lambda *x, **named: seen.append(named) or attention(*x, **named)
    )
    return seen


@pytest.mark.parametrize("family", FAMILIES)
def test_families(family, calls):
    model = build(family, "attn_mlir")
    assert_as_eager(family, generate(model))
    assert model.config._attn_implementation == "attn_mlir"
    # Decodes read the cache in place, unless a window has made it a ring.
    assert {"block_table" in call for call in calls} == {False, family == "plain"}


@pytest.mark.parametrize("family", ["plain", "soft cap"])
def test_steps_that_are_padded_for_graphs(family, monkeypatch):
    """On a GPU that is the default, and this is the run without them."""
    start = model_runner.ModelRunner.__init__

    def padding(self, *arguments, **keywords):
        start(self, *arguments, **keywords)
        self.pad_inputs = True

    monkeypatch.setattr(model_runner.ModelRunner, "__init__", padding)
    settings = dict(use_cuda_graph=False, q_padding_interval_size=8, kv_padding_interval_size=32)
    assert_as_eager(family, generate(build(family, "attn_mlir"), **settings))


def test_flash_attention_does_not_take_over(monkeypatch, calls):
    monkeypatch.setattr(continuous_api, "is_flash_attn_2_available", lambda **_: True)
    assert_as_eager("plain", generate(build("plain", "attn_mlir"), max_blocks_per_request=0))
    assert calls and not any("block_table" in call for call in calls)


def test_a_manager_that_is_kept_and_the_model_between_its_runs(calls):
    model, tokens = build("plain", "attn_mlir"), torch.tensor(PROMPTS[:1], device=DEVICE)
    for _ in range(2):
        assert_as_eager("plain", generate(model, persistent=True))
        torch.testing.assert_close(model(tokens).logits, build("plain", "eager")(tokens).logits)
    model.destroy_cached_continuous_batching_manager()


@pytest.mark.skipif(DEVICE != "cpu", reason="tensors on a GPU run there")
def test_the_managers_thread_has_the_default_device():
    with attn_mlir.default_device(SIM):
        assert_as_eager("plain", generate(build("plain", "attn_mlir")))
    with attn_mlir.default_device("sim:no_such_chip"):
        results = generate(build("plain", "attn_mlir"))
    assert "no_such_chip" in results[0].error


def test_other_implementations_are_left_alone(calls):
    assert_as_eager("plain", generate(build("plain", "paged|eager")))
    assert not calls


@pytest.mark.skipif(DEVICE != "cpu", reason="it downloads a model")
def test_the_documented_snippet():
    (code,), names = snippets("docs/serving.md", "python"), {}
    exec(code, names)
    assert [len(result.generated_tokens) for result in names["results"].values()] == [4, 4]


def test_refusals():
    model = build("plain", "attn_mlir")
    manager = model.init_continuous_batching(continuous_batching_config=batching())
    with pytest.raises(ValueError, match="no paged cache"):
        model(torch.tensor(PROMPTS[:1], device=DEVICE))
    manager.destroy()

    model = build("plain", "attn_mlir")
    layer = model.model.layers[0].self_attn
    asking = lambda _, x, named: (x, named | {"output_attentions": True})  # noqa: E731
    layer.register_forward_pre_hook(asking, with_kwargs=True)
    results = generate(model, use_cuda_graph=False)
    assert "never forms the attention weights" in results[0].error
