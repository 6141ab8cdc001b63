"""The real engine on a real model, against Transformers."""

import attn_mlir
import pytest
import torch
from engines import PAGE_SIZE, SMOL_LM, STEP_TOKENS, assert_greedy, engine, generate, record_calls
from transformers import AutoModelForCausalLM, AutoTokenizer

STORY = (
    "The lighthouse keeper climbed the stairs every evening, lit the great lamp, wrote the weather "
    "in his book, and then sat by the window to watch"
)
NEW_TOKENS = {"cpu": 12, "sim:gfx942": 3}


@pytest.fixture(scope="module")
def llm():
    with engine(SMOL_LM, "LlamaForCausalLM") as started:
        yield started


@pytest.fixture(scope="module")
def eager():
    return AutoModelForCausalLM.from_pretrained(
        SMOL_LM, dtype=torch.float32, attn_implementation="eager"
    )


@pytest.mark.parametrize("device", NEW_TOKENS)
def test_greedy_tokens(llm, eager, device, monkeypatch):
    encode, count = AutoTokenizer.from_pretrained(SMOL_LM).encode, NEW_TOKENS[device]
    first = [encode("The capital of France is"), encode(f"{STORY} the")]
    second = [encode(f"{STORY} for a ship called")]
    assert len(first[1]) > STEP_TOKENS and llm.reset_prefix_cache()
    calls, compiled = record_calls(monkeypatch), attn_mlir.cache_info().compiled
    with attn_mlir.default_device(device):
        results = generate(llm, first, count) + generate(llm, second, count)
    assert_greedy(eager, first + second, results, count)
    assert attn_mlir.cache_info().compiled > compiled, "this device has kernels of its own"

    # One call a layer serves a decode together with the second chunk of a prefill.
    layers, rest = eager.config.num_hidden_layers, sum(map(len, first)) - STEP_TOKENS
    assert [call["queries"].tolist() for call in calls[layers : 2 * layers]] == [[1, rest]] * layers
    assert len(calls) == layers * (2 * count + 1)
    assert results[2].num_cached_tokens >= PAGE_SIZE
