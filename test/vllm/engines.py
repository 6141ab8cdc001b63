"""vLLM's engine in this process, and what Transformers gives for the same prompts."""

import contextlib
from unittest import mock

import attn_mlir
import torch
from vllm import LLM, ModelRegistry, SamplingParams
from vllm.distributed import cleanup_dist_env_and_memory

SMOL_LM = "HuggingFaceTB/SmolLM2-135M-Instruct"
PAGE_SIZE = 16
STEP_TOKENS = 24  # The longer prompts take several steps.


@contextlib.contextmanager
def engine(model, architecture, **settings):
    # By name, vLLM would start a process to look at the class.
    ModelRegistry.register_model(architecture, ModelRegistry.models[architecture].load_model_cls())
    defaults = dict(
        attention_backend="ATTN_MLIR",
        dtype="float32",
        max_model_len=128,
        max_num_seqs=4,
        max_num_batched_tokens=STEP_TOKENS,
        block_size=PAGE_SIZE,
        kv_cache_memory_bytes=1 << 25,
        enforce_eager=True,
        compilation_config={"custom_ops": ["none"]},
    )
    with contextlib.ExitStack() as stack:
        # vLLM collects garbage ten times as it starts and stops, which takes longer than the rest.
        stack.enter_context(mock.patch("gc.collect", return_value=0))
        stack.callback(cleanup_dist_env_and_memory)
        llm = LLM(str(model), **defaults | settings)
        stack.callback(llm.llm_engine.engine_core.shutdown)
        yield llm


def generate(llm, prompts, count):
    greedy = SamplingParams(
        temperature=0, max_tokens=count, ignore_eos=True, logprobs=0, detokenize=False
    )
    return llm.generate([{"prompt_token_ids": x} for x in prompts], greedy, use_tqdm=False)


def assert_greedy(model, prompts, results, count):
    """Each token is the one that `model` likes best after those before it, and is as likely."""
    for prompt, result in zip(prompts, results, strict=True):
        tokens = list(result.outputs[0].token_ids)
        assert len(tokens) == count
        with torch.no_grad():
            logits = model(torch.tensor([prompt + tokens[:-1]])).logits[0, -count:]
        best = logits.log_softmax(-1).max(-1)
        assert tokens == best.indices.tolist()
        steps = zip(tokens, result.outputs[0].logprobs, strict=True)
        found = torch.tensor([logprobs[token].logprob for token, logprobs in steps])
        torch.testing.assert_close(found, best.values, rtol=0, atol=2e-4)


def record_calls(monkeypatch):
    """A list that gains, for each attention, its keywords and each request's number of queries."""
    calls, attention = [], attn_mlir.attention

    def recorded(*arrays, **keywords):
        calls.append(keywords | {"arrays": arrays, "queries": keywords["cu_seqlens_q"].diff()})
        return attention(*arrays, **keywords)

    monkeypatch.setattr(attn_mlir, "attention", recorded)
    return calls
