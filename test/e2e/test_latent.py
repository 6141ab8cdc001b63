"""`v_slice`: the values are some of a tensor's features, and a latent cache is read once."""

import json

import formula
import numpy as np
import pytest
from harness import CHIPS, Runner, generate, normal, succeed

PAGED = "batch_size=2 n_ctx_q=1 n_kv_head=1 page_size=16 max_pages=5 n_head=16"


@pytest.mark.parametrize(
    ("d_head", "first", "d_value"), [(576, 0, 512), (96, 32, 64), (40, 0, 24), (40, 7, 33)]
)
def test_the_values_are_a_slice_of_the_cache(anywhere, d_head, first, d_value):
    q, cache = normal(2, 16, 1, d_head), normal(10, 1, 16, d_head, seed=1)
    pages = {"kv_lens": [77, 20], "block_table": np.arange(10)[::-1].reshape(2, 5)}
    expected, _ = formula.attention(q, cache, cache[..., first : first + d_value], **pages)
    cache[5, :, 13:] = cache[3, :, 4:] = cache[:3] = np.nan
    mlir = generate(f"{PAGED} d_head={d_head} d_value={d_value} v_slice={first}")
    (out,) = anywhere.run(mlir, [q, cache, *pages.values()], "--verify", outputs=1)
    np.testing.assert_allclose(out, expected, atol=4e-3)


@pytest.mark.parametrize(
    "settings",
    [
        "n_ctx_q=200 causal align=bottom_right",
        "n_ctx_q=3 kv_type=f8E4M3FN k_scale v_scale split_kv=3",
        "n_ctx_q=3 mask=qxk type=f32 memrefs=strided",
        "n_ctx_q=3 split_kv=1",
    ],
)
def test_it_combines_with_other_clauses(runner, settings):
    runner.verify(f"n_head=4 n_kv_head=2 n_ctx_kv=300 d_head=96 d_value=64 v_slice=32 {settings}")


@pytest.mark.parametrize("chip", CHIPS)
def test_a_decode_reads_each_key_once(tmp_path, chip):
    def bytes_read(keys):
        sizes = f"n_ctx_q=1 n_ctx_kv={keys} n_kv_head=1 n_head=16 d_head=576 d_value=512"
        mlir, stats = generate(f"{sizes} v_slice=0 split_kv=2"), tmp_path / "stats.json"
        Runner(chip, tmp_path).run(mlir, ["random"] * 2, "--stats", stats, outputs=0)
        return json.loads(stats.read_text())["global_bytes_read"]

    assert bytes_read(1536) - bytes_read(1024) == 512 * 576 * 2


def sliced(kind, keys):
    """A decode whose v is the last 512 of k's 576 features."""
    q, k, v, out = (
        f"{kind}<1x{size}xf16>" for size in ("16x576", f"{keys}x576", f"{keys}x512", "16x512")
    )
    place = f"%k[0, 0, 64] [1, {keys}, 512] [1, 1, 1] : {k} to"
    if kind == "tensor":
        return f"""func.func @decode(%q: {q}, %k: {k}) -> {out} {{
          %v = tensor.extract_slice {place} {v}
          %out = attn.attention %q, %k, %v split_kv(2) : {q}, {k}, {v} -> {out}
          return %out : {out}
        }}"""
    v = f"{v[:-1]}, strided<[{keys * 576}, 576, 1], offset: 64>>"
    return f"""func.func @decode(%q: {q}, %k: {k}, %out: {out}) {{
      %v = memref.subview {place} {v}
      attn.attention %q, %k, %v split_kv(2) outs(%out : {out}) : {q}, {k}, {v}
      return
    }}"""


@pytest.mark.parametrize("kind", ["tensor", "memref"])
def test_v_may_be_a_slice_op(runner, kind):
    q, k = normal(1, 16, 576), normal(1, 100, 576)
    (out,) = runner.run(sliced(kind, 100), [q, k, *["random"] * (kind == "memref")], outputs=1)
    np.testing.assert_allclose(out, formula.attention(q, k, k[..., 64:])[0], atol=4e-3)


@pytest.mark.parametrize("kind", ["tensor", "memref"])
def test_a_slice_op_is_read_once_and_stays_in_the_manifest(tmp_path, kind):
    def bytes_read(keys):
        stats = tmp_path / "stats.json"
        Runner("sim:gfx942", tmp_path).run(sliced(kind, keys), (), "--stats", stats, outputs=0)
        return json.loads(stats.read_text())["global_bytes_read"]

    assert bytes_read(1536) - bytes_read(1024) == 512 * 576 * 2
    files = ["-o", tmp_path / "out.hsaco", "--manifest", tmp_path / "out.json"]
    succeed("attn-compile", "-", "--chip=gfx942", *files, stdin=sliced(kind, 1024))
    function, whole = json.loads((tmp_path / "out.json").read_text())["functions"]
    assert (function["name"], whole["name"]) == ("decode_attention_0", "decode")
    assert [buffer["name"] for buffer in function["buffers"][:4]] == ["q", "k", "v", "out"]


@pytest.mark.parametrize("chip", ["sim:gfx942", "sim:gfx950"])
def test_128_heads_keep_their_queries_in_accumulation_registers(tmp_path, chip):
    sizes, stats = "n_head=128 max_pages=7 d_head=576 d_value=512", tmp_path / "stats.json"
    Runner(chip, tmp_path).verify(f"{PAGED} {sizes} v_slice=0 split_kv=2", "--stats", stats)
    attention = json.loads(stats.read_text())["launches"][0]
    assert (attention["waves"], attention["workgroups"]) == (4, 2 * 2 * 128 // 64)
    assert attention["scratch_instructions"] == 0
