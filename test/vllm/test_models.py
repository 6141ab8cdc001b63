"""The real engine on tiny random models, for the kinds of attention that SmolLM2 lacks."""

import attn_mlir
import pytest
import torch
import transformers
from engines import SMOL_LM, assert_greedy, engine, generate, record_calls
from transformers import AutoConfig, AutoModel, AutoModelForCausalLM

COUNT = 6
WORDS = torch.randint(3, 100, (70,), generator=torch.Generator().manual_seed(0)).tolist()
FIRST, SECOND = [WORDS[60:65], WORDS[:53]], [WORDS[:50] + WORDS[65:]]
SIZES = dict(vocab_size=100, hidden_size=64, num_hidden_layers=2, num_attention_heads=4)
SIZES |= dict(initializer_range=0.15, pad_token_id=0, bos_token_id=1, eos_token_id=2)
GROUPED = SIZES | dict(intermediate_size=32, num_key_value_heads=2)
LATENT = GROUPED | dict(num_key_value_heads=4, first_k_dense_replace=2, q_lora_rank=16)
LATENT |= dict(kv_lora_rank=512, qk_rope_head_dim=64, qk_nope_head_dim=32, v_head_dim=48)
MLA = dict(
    attention_backend=None,
    attention_config={"backend": "ATTN_MLIR_MLA", "mla_prefill_backend": "ATTN_MLIR"},
)


def saved(folder, name, settings, kind=AutoModelForCausalLM):
    torch.manual_seed(0)
    model = kind.from_config(AutoConfig.for_model(name, **settings), attn_implementation="eager")
    for parameter_name, parameter in model.named_parameters():
        if parameter_name.endswith("sinks"):
            parameter.data.normal_(2)
    model.save_pretrained(folder)
    return model.eval()


def serve(folder, model, **settings):
    """The second batch finds most of its prompt in the cache."""
    with engine(folder, type(model).__name__, skip_tokenizer_init=True, **settings) as llm:
        results = generate(llm, FIRST, COUNT) + generate(llm, SECOND, COUNT)
    assert results[2].num_cached_tokens == 48
    return results


@pytest.mark.parametrize(
    ("name", "settings", "clauses"),
    [
        (
            "gemma2",
            GROUPED
            | dict(head_dim=16, query_pre_attn_scalar=8, sliding_window=9)
            | dict(attn_logit_softcapping=2.0),
            ("softcap", "window_left"),
        ),
        ("granite_swa", GROUPED | dict(sliding_window=9), ("sinks", "window_left")),
        ("bloom", SIZES, ("score",)),
    ],
    ids=["soft cap and window", "sinks and window", "alibi"],
)
def test_clauses(name, settings, clauses, tmp_path, monkeypatch):
    # vLLM's BLOOM has the exact GELU, and Transformers' an approximation.
    monkeypatch.setattr(transformers.models.bloom.modeling_bloom, "BloomGelu", torch.nn.GELU)
    model, calls = saved(tmp_path, name, settings), record_calls(monkeypatch)
    assert_greedy(model, FIRST + SECOND, serve(tmp_path, model), COUNT)
    assert any(all(call.get(clause) is not None for clause in clauses) for call in calls)


@pytest.mark.parametrize(
    ("kv_cache_dtype", "dtype"), [("fp8", torch.float8_e4m3fn), ("fp8_e5m2", torch.float8_e5m2)]
)
def test_an_8_bit_cache(kv_cache_dtype, dtype, tmp_path, monkeypatch):
    model, llama = saved(tmp_path, "llama", GROUPED), transformers.models.llama.modeling_llama
    results = serve(tmp_path, model, kv_cache_dtype=kv_cache_dtype)
    eager = llama.eager_attention_forward

    def rounding(layer, q, k, v, *rest, **keywords):
        return eager(layer, q, k.to(dtype).float(), v.to(dtype).float(), *rest, **keywords)

    monkeypatch.setattr(llama, "eager_attention_forward", rounding)
    assert_greedy(model, FIRST + SECOND, results, COUNT)


@pytest.mark.parametrize("device", ["cpu", "sim:gfx942"])
def test_a_latent_cache(device, tmp_path, monkeypatch):
    model, calls = saved(tmp_path, "deepseek_v3", LATENT), record_calls(monkeypatch)
    with attn_mlir.default_device(device):
        assert_greedy(model, FIRST + SECOND, serve(tmp_path, model, **MLA), COUNT)
    decodes = [call["arrays"] for call in calls if "block_table" in call]
    assert decodes and all(k.data_ptr() == v.data_ptr() for _, k, v in decodes)
    prefills = {call.get("causal", False) for call in calls if "block_table" not in call}
    assert prefills == {True, False}, "on new tokens, and on those in the cache"


def test_an_encoder(tmp_path):
    model = saved(tmp_path, "bert", SIZES | dict(intermediate_size=32), AutoModel)
    settings = dict(runner="pooling", tokenizer=SMOL_LM, max_num_batched_tokens=128)
    with engine(tmp_path, "BertModel", **settings) as llm:
        results = llm.embed([{"prompt_token_ids": x} for x in FIRST], use_tqdm=False)
    for prompt, result in zip(FIRST, results, strict=True):
        first = model(torch.tensor([prompt])).last_hidden_state[0, 0].detach()
        found = torch.tensor(result.outputs.embedding)
        torch.testing.assert_close(found, first / first.norm(), rtol=0, atol=1e-5)


def test_vllm_refuses_a_cache_that_we_lack(tmp_path):
    model = saved(tmp_path, "llama", GROUPED)
    with pytest.raises(ValueError, match="kv_cache_dtype not supported"):
        serve(tmp_path, model, kv_cache_dtype="int4_per_token_head")
