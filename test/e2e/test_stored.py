"""What users stored with an earlier release still opens, and still gives the right result."""

import json
from pathlib import Path

import formula
import numpy as np
import pytest
from harness import inputs_of, normal, succeed

STORED = Path(__file__).parents[1] / "Stored" / "Inputs"


def attention(q_shape, kv_shape, **clauses):
    q, k, v = normal(*q_shape), normal(*kv_shape, seed=1), normal(*kv_shape, seed=2)
    return inputs_of({"q": q, "k": k, "v": v} | clauses), formula.attention(q, k, v, **clauses)


def clauses():
    return attention(
        (2, 4, 20, 32),
        (2, 2, 70, 32),
        mask=normal(2, 4, 20, 70) > -1,
        bias=normal(2, 4, 20, 70, seed=1),
        q_lens=np.int32([20, 13]),
        kv_lens=np.int32([70, 41]),
        kv_starts=np.int32([25, 3]),
        sinks=normal(4),
        q_scale=1 + normal(2, 4) / 4,
        k_scale=1 + normal(2, 2) / 4,
        v_scale=1 + normal(2, 2, seed=1) / 4,
        table=np.float32([0.5, 0.25, 0.125, 0.0625]),
        score="alibi",
        align="bottom_right",
        window_left=30,
        window_right=2,
        scale=0.25,
        softcap=5,
    )


def prefill():
    return attention((1, 2, 150, 32), (1, 2, 150, 32), causal=True)


def paged():
    return attention(
        (2, 1, 4, 32),
        (24, 16, 2, 32),
        layout="bshd",
        kv_lens=np.int32([190, 17]),
        block_table=np.arange(24, dtype=np.int32)[::-1].reshape(2, 12),
        sinks=normal(4),
    )


def packed():
    return attention(
        (40, 2, 32),
        (90, 2, 32),
        layout="thd",
        causal=True,
        cu_seqlens_q=np.int32([0, 30, 30, 40]),
        cu_seqlens_kv=np.int32([0, 20, 25, 90]),
    )


def dropout():
    placed = {"origin": (3, 1, 50, 20), "causal": True}
    return attention((1, 2, 40, 32), (1, 2, 40, 32), dropout=0.25, seed=[7, -11], **placed)


def blocks():
    return attention((1, 2, 150, 32), (1, 2, 150, 32), causal=True, mask=np.arange(150) % 70 > 20)


def latent():
    q, k = normal(1, 4, 1, 96), normal(1, 1, 70, 96)
    return [q, k], formula.attention(q, k, k[..., 32:])


def vectorized():
    q, k, v = normal(1, 2, 3, 32), *(np.round(8 * normal(3, 2, 16, 32, seed=n)) for n in (1, 2))
    scale, pages = (2 + normal(3, 2, 16) / 2) / 16, {"kv_lens": [40], "block_table": [[2, 0, 1]]}
    cut = k.reshape(3, 2, 16, 2, 16).swapaxes(2, 3), v.reshape(3, 2, 1, 16, 32).swapaxes(3, 4)
    expected = formula.attention(q, k * scale[..., None], v * scale[..., None], **pages)
    return [q, *cut, *pages.values(), scale, scale], expected


def append():
    k, cache = normal(3, 2, 32), np.zeros((2, 4, 2, 32), np.float32)
    expected = cache.copy()
    expected[1, 1], expected[0, 2] = 32 * k[0], 32 * k[2]
    return [k, [5, -1, 2], np.float32(1 / 32), cache], [expected.clip(-128, 127)]


def long():
    return attention((1, 1, 1, 32), (1, 1, 4096, 32))


def softmax():
    scores, values = normal(20, 75), normal(75, 32)
    weights = np.exp(scores) / np.exp(scores).sum(-1, keepdims=True)
    return [scores, values], [weights, weights @ values]


def combine():
    outs, lses = normal(3, 1, 5, 2, 32), normal(3, 1, 2, 5)
    lse = np.log(np.exp(lses).sum(0))
    weights = np.exp(lses - lse).swapaxes(-1, -2)[..., None]
    return [outs, lses], [(weights * outs).sum(0), lse]


PROBLEMS = {
    f.__name__: f
    for f in (clauses, prefill, paged, packed, dropout, blocks, long, softmax, combine)
} | {f.__name__: f for f in (latent, vectorized, append)}


def check(name, device, directory, *flags):
    inputs, expected = PROBLEMS[name.partition(".")[0]]()
    for number, value in enumerate(inputs):
        np.save(directory / f"in{number}.npy", value)
        flags += ("--input", directory / f"in{number}.npy")
    outputs = [directory / f"out{number}.npy" for number in range(len(expected))]
    flags += tuple(f"--output={output}" for output in outputs)
    succeed("attn-run", STORED / name, "--device", device, *flags)
    for output, right in zip(outputs, expected, strict=True):
        np.testing.assert_allclose(np.load(output), right, atol=4e-3, rtol=0)


@pytest.mark.parametrize("name", sorted(path.name for path in STORED.glob("*.mlirbc")))
def test_bytecode_reads_as_its_text(name):
    text = STORED / name.removesuffix("bc")
    assert succeed("attn-opt", STORED / name) == succeed("attn-opt", text)


@pytest.mark.parametrize("name", sorted(path.name for path in STORED.glob("*.mlir")))
def test_ir_gives_the_right_result(name, tmp_path):
    if "scheduled" not in name:
        check(name, "cpu", tmp_path)
    check(f"{name}bc", "sim:gfx942", tmp_path)


def test_a_tuning_file_sets_its_options(tmp_path):
    tuned = ["--tuned", STORED / "prefill.tuned.json"]
    check("prefill.mlir", "sim:gfx942", tmp_path, *tuned)
    emit = ["attn-compile", STORED / "prefill.mlir", "--chip=gfx942", "--emit=llvm"]
    assert succeed(*emit, *tuned) == succeed(*emit, "--options=k-prefetch=1 overlap=values")


def members(value, path=""):
    if isinstance(value, dict):
        return {found for key in value for found in members(value[key], f"{path}/{key}")}
    return members(value[0], path) if isinstance(value, list) and value else {path}


def test_statistics_keep_their_members(tmp_path):
    check("prefill.mlir", "sim:gfx942", tmp_path, "--stats", tmp_path / "stats.json")
    stored = json.loads((STORED / "prefill.stats.json").read_text())
    written = json.loads((tmp_path / "stats.json").read_text())
    assert written["version"] == stored["version"]
    assert members(stored) <= members(written)
