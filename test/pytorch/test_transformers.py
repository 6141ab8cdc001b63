"""Pretrained models generate the same tokens with our AMD code, in the simulator."""

import attn_mlir
import attn_mlir.transformers
import pytest
import torch
import transformers
from attn_mlir._program import Program
from support import SIM

PROMPTS = ["The capital of France is", "Once upon a time, in a small village by the sea, there"]
NEW_TOKENS = 8


@pytest.fixture
def runs(monkeypatch):
    """The programs that have run."""
    programs, run = [], Program.run
    monkeypatch.setattr(Program, "run", lambda *call: programs.append(call[0]) or run(*call))
    return programs


@pytest.mark.parametrize("name", ["distilbert/distilgpt2", "HuggingFaceTB/SmolLM2-135M-Instruct"])
def test_greedy_tokens(name, runs):
    tokenizer = transformers.AutoTokenizer.from_pretrained(name, padding_side="left")
    tokenizer.pad_token = tokenizer.eos_token
    batch = tokenizer(PROMPTS, padding=True, return_tensors="pt")
    assert not batch.attention_mask[0, 0]

    def generate(**keywords):
        model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype="float32", **keywords)
        lengths = dict(min_new_tokens=NEW_TOKENS, max_new_tokens=NEW_TOKENS)
        outputs = dict(output_logits=True, return_dict_in_generate=True)
        return model.config, model.generate(**batch, do_sample=False, **lengths, **outputs)

    config, expected = generate()
    assert not runs
    with attn_mlir.default_device(SIM):
        _, generated = generate(attn_implementation="attn_mlir")
    assert generated.sequences.tolist() == expected.sequences.tolist()
    torch.testing.assert_close(generated.logits, expected.logits, rtol=0, atol=1e-3)
    assert len(runs) == config.num_hidden_layers * NEW_TOKENS
    assert all(p.request.device == SIM and p.binary.code_object[:4] == b"\x7fELF" for p in runs)


SMALL = dict(
    vocab_size=50,
    hidden_size=32,
    intermediate_size=32,
    num_hidden_layers=2,
    head_dim=8,
    num_attention_heads=4,
    num_key_value_heads=2,
    sliding_window=4,
    initializer_range=0.3,
)
FAMILIES = {
    "soft cap": lambda: transformers.Gemma2Config(attn_logit_softcapping=0.5, **SMALL),
    "sinks": lambda: transformers.GptOssConfig(num_local_experts=2, num_experts_per_tok=1, **SMALL),
    "encoder": lambda: transformers.BertConfig(**SMALL),
}


@pytest.mark.parametrize("is_padded", [False, True])
@pytest.mark.parametrize("family", FAMILIES)
def test_other_families_on_random_weights(family, is_padded, runs):
    torch.manual_seed(0)
    model = transformers.AutoModel.from_config(
        FAMILIES[family](), attn_implementation="eager"
    ).eval()
    tokens = torch.randint(50, (2, 9))
    is_token = torch.arange(9) >= torch.tensor([[3 * is_padded], [0]])
    expected = model(tokens, attention_mask=is_token).last_hidden_state
    model.set_attn_implementation("attn_mlir")
    states = model(tokens, attention_mask=is_token).last_hidden_state
    torch.testing.assert_close(states[is_token], expected[is_token], rtol=0, atol=1e-4)
    assert len(runs) == 2
