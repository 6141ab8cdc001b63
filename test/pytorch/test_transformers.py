"""Models give what eager attention gives, or are refused. sweep_transformers.py tries them all."""

import attn_mlir
import attn_mlir.transformers
import pytest
import torch
import transformers
from attn_mlir import _replay
from attn_mlir._program import Program
from attn_mlir.transformers import attention_forward
from support import SIM
from sweep_transformers import LEFT, PACKED, TOKENS, judge
from tiny_models import build, eager_model, tiny_config
from unfused import DEVICE

PROMPTS = ["The capital of France is", "Once upon a time, in a small village by the sea, there"]
NEW_TOKENS = 8


@pytest.fixture
def runs(monkeypatch):
    """The programs that have run. Nothing is recorded, since a replay would pass this by."""
    _replay.forget_recordings()
    monkeypatch.setattr(_replay, "_record", lambda table, call, run: run())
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


TRAINED = FAMILIES | {
    "encoder": lambda: transformers.BertConfig(attention_probs_dropout_prob=0, **SMALL),
    "plain": lambda: transformers.LlamaConfig(**SMALL),
}


@pytest.mark.parametrize("is_padded", [False, True])
@pytest.mark.parametrize("family", TRAINED)
def test_training_gives_eagers_gradients(family, is_padded):
    torch.manual_seed(0)
    model = transformers.AutoModel.from_config(TRAINED[family]()).to(DEVICE).train()
    getattr(model, "activation_checkpointing_enable", model.gradient_checkpointing_enable)()
    tokens, weights = torch.randint(50, (2, 9)).to(DEVICE), torch.randn(2, 9, 32).to(DEVICE)
    is_token = (torch.arange(9) >= torch.tensor([[3 * is_padded], [0]])).to(DEVICE)

    def gradients(implementation):
        torch.manual_seed(0)  # For the dropout outside attention.
        model.set_attn_implementation(implementation)
        model.zero_grad()
        states = model(tokens, attention_mask=is_token, use_cache=False).last_hidden_state
        (states * weights)[is_token].mean().backward()
        return {name: parameter.grad for name, parameter in model.named_parameters()}

    torch.testing.assert_close(gradients("attn_mlir"), gradients("eager"), rtol=1e-3, atol=2e-5)


def test_attention_dropout_acts_in_training_alone():
    config = transformers.LlamaConfig(attention_dropout=0.1, **SMALL)
    model = transformers.AutoModel.from_config(config, attn_implementation="attn_mlir")
    for is_training in (False, True):
        first, second = (model.train(is_training)(TOKENS % 50)[0] for _ in range(2))
        assert torch.equal(first, second) != is_training


def test_sparse_attention_gives_eagers_logits():
    assert tiny_config("causal", "deepseek_v32").index_topk == 4
    assert judge("causal", "deepseek_v32") == ("matches", "in 9 of 9 uses")


@pytest.mark.parametrize("name", ["bloom", "codegen", "falcon", "git", "gptj", "mpt"])
def test_a_model_with_its_own_attention_is_refused(name):
    model, config = eager_model("causal", name)
    with pytest.raises(ValueError, match="computes attention itself"):
        build(type(model), config, "attn_mlir")
    with pytest.raises(ValueError, match="computes attention itself"):
        model.set_attn_implementation("attn_mlir")
    assert model.config._attn_implementation == "eager"


def test_a_pretrained_encoder_with_its_own_attention_is_refused():
    with pytest.raises(ValueError, match="itself, in MPNetSelfAttention"):
        transformers.AutoModel.from_pretrained(
            "sentence-transformers/all-mpnet-base-v2", attn_implementation="attn_mlir"
        )


def assert_as_eager(model, call, implementation="attn_mlir"):
    expected = call(model)
    model.set_attn_implementation(implementation)
    torch.testing.assert_close(call(model), expected, rtol=0, atol=1e-4)


def test_parts_of_a_composite_model(runs):
    parts = tiny_config("masked", "mpnet"), tiny_config("causal", "gpt2")
    config = transformers.EncoderDecoderConfig.from_encoder_decoder_configs(*parts)
    inputs = dict(input_ids=TOKENS[:, :12], attention_mask=LEFT, decoder_input_ids=TOKENS)
    model = build(transformers.EncoderDecoderModel, config, "eager")
    with pytest.raises(ValueError, match="itself, in MPNetSelfAttention"):
        model.set_attn_implementation({"encoder": "attn_mlir"})
    with pytest.warns(UserWarning, match="does not replace .* in MPNetSelfAttention"):
        mixed = build(transformers.EncoderDecoderModel, config, "attn_mlir")
    mixed.load_state_dict(model.state_dict())
    torch.testing.assert_close(mixed(**inputs).logits, model(**inputs).logits)
    assert len(runs) == 8
    assert_as_eager(model, lambda m: m(**inputs).logits, {"decoder": "attn_mlir"})
    assert len(runs) == 16


class OwnAttention(torch.nn.Module):
    """As custom code is often written: for an additive mask, and causal by that alone."""

    def forward(self, hidden_states, attention_mask=None, **_):
        scores = hidden_states @ hidden_states.mT / 64
        scores = scores if attention_mask is None else scores + attention_mask[:, 0]
        return scores.softmax(-1) @ hidden_states, None


@pytest.mark.parametrize("mask", [None, LEFT])
def test_a_custom_layer_reads_our_mask_as_eagers(mask):
    model, _ = eager_model("causal", "llama")
    model.model.layers[1].self_attn = OwnAttention()
    with pytest.warns(UserWarning, match="in OwnAttention"):
        assert_as_eager(model, lambda m: m(TOKENS[:, :12], mask, use_cache=False).logits)


def test_a_plain_prefill_is_causal_and_reads_no_mask(runs):
    model, _ = eager_model("causal", "llama")
    assert_as_eager(model, lambda m: m(TOKENS).logits)
    assert runs and all(b"causal" in (s := p.request.source) and b"bias" not in s for p in runs)


LONG = 600
LONG_INPUTS = {
    "window": {},
    "padding": dict(attention_mask=(torch.arange(LONG) >= torch.tensor([[130], [0]])).long()),
    "documents": dict(position_ids=torch.arange(LONG).expand(2, -1) % 250, use_cache=False),
}


@pytest.mark.parametrize("use", LONG_INPUTS)
def test_structure_reaches_the_kernel_without_a_square_mask(use, runs, monkeypatch):
    torch.manual_seed(0)
    config = transformers.MistralConfig(**SMALL | dict(sliding_window=200))
    model = transformers.AutoModel.from_config(config, attn_implementation="eager").eval()
    tokens = torch.randint(50, (2, LONG))
    monkeypatch.delattr(attn_mlir._masks, "_dense_mask")
    assert_as_eager(model, lambda m: m(tokens, **LONG_INPUTS[use]).last_hidden_state)
    sources = [program.request.source for program in runs]
    assert [b"attn.block_map" in source for source in sources] == [True, False, False]
    assert all(b"blocks(" in source and b"bias" not in source for source in sources[1:])


def test_a_static_cache_is_read_as_far_as_it_is_used(runs):
    model, config = eager_model("causal", "llama")

    def decode(model):
        cache = transformers.StaticCache(config=config, max_cache_len=2048)
        model(TOKENS[:, :8], past_key_values=cache)
        return model(TOKENS[:, 8:9], past_key_values=cache).logits

    with torch.no_grad():
        assert_as_eager(model, decode)
    assert b"kv_lens(" in runs[-1].request.source


def test_keys_that_are_not_selected_are_not_read():
    q, k, v = torch.randn(3, 2, 2, 6, 8)
    indices = torch.tensor([4, 1, -1, 4]).expand(2, 6, 4)
    expected = torch.nn.functional.scaled_dot_product_attention(q, k[:, :, 1::3], v[:, :, 1::3])
    k[:, :, [0, 2, 3, 5]] = v[:, :, [0, 2, 3, 5]] = torch.nan
    out, _ = attention_forward(torch.nn.Module(), q, k, v, None, indices=indices)
    torch.testing.assert_close(out.transpose(1, 2), expected)


def test_a_mask_function_that_does_not_compile_is_built_with_a_warning():
    def function(batch, head, row, key):
        return torch.lgamma((row - key).float()) < 1

    sizes = dict(batch_size=1, q_length=6, kv_length=6, mask_function=function)
    arrays = torch.nn.Module(), *torch.randn(3, 1, 2, 6, 8)
    expected, _ = attention_forward(*arrays, transformers.masking_utils.eager_mask(**sizes))
    with pytest.warns(UserWarning, match="built as a tensor, because .*lgamma"):
        out, _ = attention_forward(*arrays, attn_mlir._masks.make_mask(**sizes))
    torch.testing.assert_close(out, expected)


def test_encoders_that_pass_no_mask_see_every_key():
    """One has no `is_causal`, and the other has it set."""
    splinter = build(transformers.SplinterModel, tiny_config("masked", "splinter"), "eager")
    assert_as_eager(splinter, lambda m: m(TOKENS).last_hidden_state)
    config = transformers.LightGlueConfig(descriptor_dim=32, attn_implementation="eager")
    layer = transformers.models.lightglue.modeling_lightglue.LightGlueAttention(config, 0)
    states = torch.randn(2, 5, 32)
    expected, _ = layer(states)
    config._attn_implementation = "attn_mlir"
    torch.testing.assert_close(layer(states)[0], expected)


def test_a_compiled_model():
    model, _ = eager_model("causal", "llama")
    expected = model(TOKENS).logits
    model.set_attn_implementation("attn_mlir")
    compiled = torch.compile(model, fullgraph=True, backend="eager")
    with torch.no_grad():
        logits = compiled(TOKENS, token_type_ids=TOKENS * 0).logits
        torch.testing.assert_close(logits, expected, rtol=0, atol=1e-4)
        for layer in model.model.layers:
            layer.compile(fullgraph=True, backend="eager")
        torch.testing.assert_close(model(TOKENS).logits, expected, rtol=0, atol=1e-4)


def test_packed_sequences_stay_apart():
    model, _ = eager_model("causal", "llama")
    starts = torch.tensor([0, 5, 12])
    inputs = dict(input_ids=TOKENS[:1, :12], cu_seq_lens_q=starts, cu_seq_lens_k=starts)
    assert_as_eager(model, lambda m: m(**inputs, position_ids=PACKED, use_cache=False).logits)
    with pytest.raises(NotImplementedError, match="only if the mask keeps them apart"):
        model(**inputs)


def test_attention_weights_are_refused_where_layers_never_hear_of_them():
    model, _ = eager_model("causal", "gpt2")
    model.set_attn_implementation("attn_mlir")
    with pytest.raises(NotImplementedError, match="never forms the attention weights"):
        model(TOKENS, output_attentions=True)
    model.set_attn_implementation("eager")
    assert len(model(TOKENS, output_attentions=True).attentions) == 4


def test_a_callers_own_mask():
    model, _ = eager_model("causal", "llama")
    mask = torch.randn(2, 1, 16, 16)
    assert_as_eager(model, lambda m: m(TOKENS, mask).logits)


REFUSED = {
    "attention weights": dict(output_attentions=True),
    "cannot mask them": dict(head_mask=torch.ones(2)),
    "a window only in the mask": dict(sliding_window=2),
    "the argument 'temperature'": dict(temperature=2.0),
    "block_indices": dict(block_indices=torch.zeros(1, 1, 5, 1, dtype=torch.long)),
}


@pytest.mark.parametrize("reason", REFUSED)
def test_an_argument_is_never_dropped(reason):
    with pytest.raises(NotImplementedError, match=reason):
        attention_forward(torch.nn.Module(), *torch.randn(3, 1, 2, 5, 8), None, **REFUSED[reason])
