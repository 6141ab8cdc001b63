"""With split_kv(1), a row's bits depend on nothing else in its batch."""

import numpy as np
import pytest
from harness import CHIPS, Runner, generate, normal, refusal, succeed

KEYS, START, PAGE = 300, 3, 16
CAUSAL = {"split_kv": 1, "causal": True, "align": "bottom_right"}


def sequences(d_head=64):
    """Two sequences of 70 queries. Late keys of the second lead by enough to force a rescale."""
    q, k = normal(2, 4, 70, d_head), normal(2, 1, KEYS + 20, d_head, seed=1)
    k[1, :, 200::7] *= 4
    return q, k, normal(2, 1, KEYS + 20, d_head, seed=2)


def bits(out, lse):
    return out.tobytes(), lse.tobytes()


def last_row_alone(runner, q, k, v, **clauses):
    out, lse = runner.attend(q[:1, :, -1:], k[:1, :, :KEYS], v[:1, :, :KEYS], **CAUSAL, **clauses)
    return bits(out[0, :, 0], lse[0, :, 0])


def decode_beside_a_prefill(runner, q, k, v, **clauses):
    lengths = {"q_lens": [1, 70], "kv_lens": [KEYS, KEYS + 20]}
    out, lse = runner.attend(q[:, :, ::-1], k, v, **lengths, **CAUSAL, **clauses)
    return bits(out[0, :, 0], lse[0, :, 0])


def last_row_of_a_prefill(runner, q, k, v, **clauses):
    out, lse = runner.attend(q, k, v, kv_lens=[KEYS, 77], **CAUSAL, **clauses)
    return bits(out[0, :, -1], lse[0, :, -1])


def padded_on_the_left(runner, q, k, v, **clauses):
    k, v = (np.roll(x, START, axis=2) for x in (k, v))
    k[:, :, :START] = v[:, :, :START] = np.nan
    lengths = {"kv_starts": [START, START], "kv_lens": [KEYS + START, 99]}
    out, lse = runner.attend(q[:, :, -5:], k, v, **lengths, **CAUSAL, **clauses)
    return bits(out[0, :, -1], lse[0, :, -1])


def packed_and_paged(runner, q, k, v, **clauses):
    tokens = np.concatenate([q[1], q[0, :, -2:]], axis=1).transpose(1, 0, 2)
    k, v = (x.reshape(-1, PAGE, 1, x.shape[-1]) for x in (k, v))
    places = {"cu_seqlens_q": [0, 70, 72], "block_table": np.arange(len(k)).reshape(2, -1)[::-1]}
    out, lse = runner.attend(
        tokens, k, v, layout="thd", kv_lens=[KEYS + 20, KEYS], **places, **CAUSAL, **clauses
    )
    return bits(out[-1], lse[:, -1])


@pytest.mark.always("cpu", *CHIPS)
def test_a_decode_keeps_its_bits_when_a_prefill_joins_it(runner):
    arrays = sequences()
    assert decode_beside_a_prefill(runner, *arrays) == last_row_alone(runner, *arrays)


@pytest.mark.parametrize(
    ("batch", "d_head", "clauses"),
    [
        (last_row_of_a_prefill, 64, {"window_left": 150}),
        (last_row_of_a_prefill, 96, {"out_type": "f32"}),
        (last_row_of_a_prefill, 32, {"scale": 300, "type": "bf16"}),
        (padded_on_the_left, 40, {"window_left": 37, "softcap": 20}),
        (packed_and_paged, 128, {"window_left": 101}),
    ],
)
def test_a_row_keeps_its_bits(runner, batch, d_head, clauses):
    arrays = sequences(d_head)
    assert batch(runner, *arrays, **clauses) == last_row_alone(runner, *arrays, **clauses)


@pytest.mark.parametrize(
    "clauses", [{}, {"v_scale": np.abs(normal(1, 1, 1024)) + 0.25, "out_type": "f32"}], ids=list
)
def test_fp8_keeps_its_bits_in_blocks_that_only_other_rows_see(tmp_path, clauses):
    q, k, v = normal(1, 4, 4, 64), normal(1, 1, 1024, 64, seed=1), normal(1, 1, 1024, 64, seed=2)
    clauses = clauses | {"split_kv": 1, "type": "f8E4M3FNUZ", "block_rows": 1, "block_keys": 128}

    def first_row(rows):
        blocks = np.ones((4, 8), np.int8)
        blocks[:rows, 1::2] = 0
        out, lse = Runner("sim:gfx942", tmp_path).attend(q, k, v, blocks=blocks, **clauses)
        return bits(out[:, :, 0], lse[:, :, 0])

    assert first_row(rows=1) == first_row(rows=4)


def test_keys_before_a_window_are_still_padding(runner):
    runner.verify(
        "n_ctx_q=3 n_ctx_kv=500 page_size=16 window_left=70 align=bottom_right split_kv=1"
    )


@pytest.mark.parametrize("chip", ["sm_80", "sm_90"])
def test_nvidia_sums_a_decode_as_it_does_a_prefill(chip):
    def order_of_sums(settings):
        flags = ("--chip", chip, "--emit", "blockwise", "-o", "-")
        text = succeed("attn-compile", "-", *flags, stdin=generate(f"d_head=128 {settings}"))
        block = text.split("vector.contract")[1].split(" into ")[0].split()[-1]
        return block, text.split("key-waves=")[1].split('"')[0]

    decode = order_of_sums("n_ctx_q=1 n_ctx_kv=20 split_kv=1")
    assert decode == order_of_sums("n_ctx=dynamic page_size=48 split_kv=1")


def test_the_option_excludes_splits():
    flags = ("--chip", "gfx942", "--options", "batch-invariant", "-o", "-")
    message = refusal("attn-compile", "-", *flags, stdin=generate("split_kv=2"))
    assert "batch-invariant=true does not combine with split_kv(2)" in message
