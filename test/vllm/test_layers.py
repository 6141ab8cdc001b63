"""The back ends' classes, called as vLLM calls them, for what its engine cannot show here."""

import subprocess
import sys
from pickle import dumps
from types import SimpleNamespace

import attn_mlir
import pytest
import torch
from attn_mlir.vllm import latent, paged, register
from vllm.config import DeviceConfig, VllmConfig, set_current_vllm_config
from vllm.v1.attention.backend import AttentionCGSupport, CommonAttentionMetadata
from vllm.v1.attention.backends.registry import AttentionBackendEnum

PAGES, PAGE_SIZE, MAX_PAGES = 13, 8, 4
HEADS, KV_HEADS, D_HEAD, SCALE = 4, 2, 16, 0.3
SLOPES = torch.tensor([0.5, 0.25, 0.1, 0.05])


@pytest.fixture(autouse=True)
def config():
    torch.manual_seed(0)
    with set_current_vllm_config(VllmConfig(device_config=DeviceConfig("cpu"))):
        yield


class Runner:
    """The buffers of a runner that pads each batch to one size, as it does for a graph."""

    def __init__(self, tokens=24, requests=3):
        self.starts = torch.zeros(requests + 1, dtype=torch.int32)
        self.lengths = torch.zeros(requests, dtype=torch.int32)
        self.table = torch.zeros(requests, MAX_PAGES, dtype=torch.int32)
        self.slots = torch.full((tokens,), -1)
        self.pages = 1 + torch.randperm(PAGES - 1).view(-1, MAX_PAGES)

    def fill(self, *spans):
        """Each span is the positions of a request's new tokens."""
        for buffer in (self.starts, self.lengths, self.table):
            buffer.zero_()
        self.slots.fill_(-1)
        for n, span in enumerate(spans):
            places, first = torch.tensor(span), int(self.starts[n])
            self.starts[n + 1 :], self.lengths[n] = first + len(span), span.stop
            self.table[n] = self.pages[n]
            slots = self.pages[n][places // PAGE_SIZE] * PAGE_SIZE + places % PAGE_SIZE
            self.slots[first : first + len(span)] = slots

    def metadata(self, longest, causal=True):
        return CommonAttentionMetadata(
            query_start_loc=self.starts,
            query_start_loc_cpu=self.starts.clone(),
            seq_lens=self.lengths,
            num_reqs=len(self.lengths),
            num_actual_tokens=len(self.slots),
            max_query_len=longest,
            max_seq_len=PAGE_SIZE * MAX_PAGES,
            block_table_tensor=self.table,
            slot_mapping=self.slots,
            causal=causal,
        )


def put(buffer, histories, spans):
    """The padding is NaN."""
    rows = torch.cat([x[span.start : span.stop] for x, span in zip(histories, spans, strict=False)])
    buffer.fill_(torch.nan)[: len(rows)] = rows
    return buffer


def assert_attends(out, q, k, v, spans, bias):
    """`bias` is a function of how far a key lies behind its query."""
    parts = []
    for queries, keys, values, span in zip(q, k, v, spans, strict=False):
        keys, values = (
            x[: span.stop].double().repeat_interleave(HEADS // x.size(1), 1) for x in (keys, values)
        )
        scores = SCALE * torch.einsum("ihd,jhd->hij", queries[list(span)].double(), keys)
        scores += bias(torch.tensor(span)[:, None] - torch.arange(span.stop))
        parts.append(torch.einsum("hij,jhd->ihd", scores.softmax(-1), values))
    expected = torch.cat(parts)
    tolerance = max(2e-5, 2 * torch.finfo(out.dtype).eps * v.abs().max().item())
    torch.testing.assert_close(out[: len(expected)].double(), expected, rtol=0, atol=tolerance)
    assert not out[len(expected) :].any()


def only(is_visible):
    return torch.where(is_visible, 0, -torch.inf)


def causal(behind):
    return only(behind >= 0)


def rounded(x, factors):
    return (x.float() / factors).clamp(-448, 448).to(torch.float8_e4m3fn).float() * factors


class Layer:
    """An attention layer, and all the tokens of three requests."""

    def __init__(self, dtype=torch.float32, d_value=D_HEAD, heads_first=False, **settings):
        self.impl = paged.AttnMlirImpl(HEADS, D_HEAD, SCALE, KV_HEADS, **settings)
        self.builder = paged.AttnMlirMetadataBuilder(None, ["layer"], None, torch.device("cpu"))
        self.runner = Runner()
        shapes = (HEADS, D_HEAD), (KV_HEADS, D_HEAD), (KV_HEADS, d_value)
        self.qkv = [torch.randn(3, PAGE_SIZE * MAX_PAGES, *shape).to(dtype) for shape in shapes]
        self.inputs = [torch.zeros(24, *shape, dtype=dtype) for shape in shapes]
        self.out = torch.zeros(24, HEADS, d_value, dtype=dtype)
        shape = PAGES, PAGE_SIZE, KV_HEADS, D_HEAD + d_value
        is_bytes = "kv_cache_dtype" in settings
        cache = (
            torch.full(shape, 255).byte() if is_bytes else torch.full(shape, torch.nan).to(dtype)
        )
        self.cache = cache.transpose(1, 2).contiguous() if heads_first else cache.transpose(1, 2)

    def fill(self, spans):
        self.runner.fill(*spans)
        for buffer, histories in zip(self.inputs, self.qkv, strict=True):
            put(buffer, histories, spans)

    def run(self, metadata):
        self.impl.do_kv_cache_update(self, *self.inputs[1:], self.cache, self.runner.slots)
        return self.impl.forward(self, *self.inputs, self.cache, metadata, self.out)

    def step(self, spans, causal=True):
        self.fill(spans)
        return self.run(self.builder.build(0, self.runner.metadata(max(map(len, spans)), causal)))


STEPS = [range(13), range(9)], [range(13, 14), range(9, 26), range(3)], [range(14, 15)]


def capture(monkeypatch, function):
    """As in a graph, a replay has the capture's numbers and tensors, and runs no other Python."""
    launches = []
    with monkeypatch.context() as patch:
        for name in ("append_kv", "attention"):
            real = getattr(attn_mlir, name)
            patch.setattr(attn_mlir, name, lambda *x, _f=real, **y: launches.append((_f, x, y)))
        for name in ("item", "tolist", "__bool__", "__index__", "numpy"):
            patch.setattr(torch.Tensor, name, lambda *_: pytest.fail("it reads a tensor back"))
        result = function()
    return result, lambda: [real(*arrays, **keywords) for real, arrays, keywords in launches]


@pytest.mark.parametrize(
    ("device", "dtype"), [("cpu", torch.float32), ("sim:gfx942", torch.bfloat16)]
)
def test_one_capture_serves_every_batch(device, dtype, monkeypatch):
    layer = Layer(dtype)
    assert layer.builder.get_cudagraph_support(None, None) == AttentionCGSupport.ALWAYS
    dummy = layer.runner.metadata(longest=24)
    _, replay = capture(
        monkeypatch, lambda: layer.run(layer.builder.build_for_cudagraph_capture(dummy))
    )
    for spans in STEPS:
        layer.fill(spans)
        with attn_mlir.default_device(device):
            replay()
        assert_attends(layer.out, *layer.qkv, spans, causal)


@pytest.mark.parametrize(
    ("settings", "is_causal", "bias"),
    [
        (dict(d_value=24, heads_first=True), True, causal),
        (
            dict(alibi_slopes=SLOPES.tolist(), use_alibi_sqrt=True),
            True,
            lambda behind: causal(behind) - SLOPES[:, None, None] * behind.abs().sqrt(),
        ),
        (dict(sliding_window=4), False, lambda behind: only(behind.abs() < 4)),
        (dict(attn_type="encoder_decoder"), False, torch.zeros_like),
    ],
    ids=["another order and size", "alibi's root", "a window both ways", "cross attention"],
)
def test_settings(settings, is_causal, bias):
    layer = Layer(**settings)
    for spans in STEPS[:2]:
        assert_attends(layer.step(spans, is_causal), *layer.qkv, spans, bias)


def test_fp8_with_a_scale_for_each_head():
    """The smallest scale saturates."""
    layer = Layer(kv_cache_dtype="fp8")
    layer._k_scale, layer._v_scale = torch.tensor([0.5, 2**-8]), torch.tensor([2.0, 0.25])
    q, k, v = layer.qkv
    k, v = rounded(k, layer._k_scale[:, None]), rounded(v, layer._v_scale[:, None])
    for spans in STEPS[:2]:
        assert_attends(layer.step(spans), q, k, v, spans, causal)


def test_batch_invariance(monkeypatch):
    monkeypatch.setenv("VLLM_BATCH_INVARIANT", "1")
    layer = Layer(torch.float16)
    with attn_mlir.default_device("sim:gfx942"):
        in_prefill = layer.step([range(24)])[23].clone()
        assert torch.equal(layer.step([range(23, 24)])[0], in_prefill)


def latent_impl(rotary=16, **settings):
    plain = dict(alibi_slopes=None, sliding_window=None, logits_soft_cap=None, attn_type="decoder")
    return latent.AttnMlirMLAImpl(
        **dict(num_heads=HEADS, head_size=32 + rotary, scale=SCALE, num_kv_heads=1),
        **dict(q_lora_rank=None, kv_lora_rank=32, kv_b_proj=None, v_head_dim=8),
        **dict(qk_nope_head_dim=8, qk_rope_head_dim=rotary, qk_head_dim=8 + rotary),
        **plain | dict(kv_cache_dtype="fp8", kv_sharing_target_layer_name=None) | settings,
    )


@pytest.mark.parametrize("rotary", [16, 0])
def test_a_captured_latent_decode_of_several_tokens_in_fp8(rotary, monkeypatch):
    impl, runner, scale = latent_impl(rotary), Runner(tokens=8), torch.tensor(0.25)
    q, k = (torch.randn(3, 32, heads, 32 + rotary) for heads in (HEADS, 1))
    new_q, new_k = q[0, :8].clone(), k[0, :8].clone()
    cache = torch.full((PAGES, PAGE_SIZE, 32 + rotary), 255).byte()

    def step():
        decode = latent.AttnMlirMLAMetadataBuilder._build_decode(
            None, runner.table, runner.lengths, 32, None, runner.starts, 8, 4, None
        )
        parts = new_k[:, 0, :32], new_k[..., 32:]
        impl.do_kv_cache_update(*parts, cache, runner.slots, "fp8", scale)
        metadata, layer = SimpleNamespace(decode=decode), SimpleNamespace(_k_scale=scale)
        return impl.forward_mqa(new_q, cache, metadata, layer)[0]

    out, replay = capture(monkeypatch, step)
    for spans in [range(4), range(3)], [range(4, 8), range(3, 4), range(2)], [range(8, 11)]:
        runner.fill(*spans)
        put(new_q, q, spans), put(new_k, k, spans)
        replay()
        assert_attends(out, q, rounded(k, scale), rounded(k, scale)[..., :32], spans, causal)


def test_a_fresh_process_can_read_the_choice_of_back_end():
    """vLLM hands its settings to a new process before that has loaded any plugin."""
    register()
    read = "import pickle, sys; print(pickle.load(sys.stdin.buffer).get_path())"
    done = subprocess.run(
        [sys.executable, "-c", read],
        input=dumps(AttentionBackendEnum["ATTN_MLIR"]),
        capture_output=True,
    )
    assert done.stdout.decode().endswith("paged.AttnMlirBackend\n"), done.stderr.decode()


def test_refusals():
    with pytest.raises(NotImplementedError, match="'chunk_lookback'"):
        Layer(chunk_lookback=1)
    with pytest.raises(NotImplementedError, match="cache of type 'nvfp4'"):
        Layer(kv_cache_dtype="nvfp4")
    for name, value in dict(sliding_window=8, logits_soft_cap=5.0, attn_type="encoder").items():
        with pytest.raises(NotImplementedError, match=f"'{name}'"):
            latent_impl(**{name: value})
    layer = Layer()
    with pytest.raises(NotImplementedError, match="all of a batch to be causal"):
        layer.step(STEPS[0], torch.tensor([True, False, True]))
    with pytest.raises(NotImplementedError, match="'output_scale'"):
        layer.impl.forward(layer, *layer.inputs, layer.cache, None, layer.out, torch.ones(()))
