"""--verify fails when it should. A fault is the kernel of a slightly different problem."""

import numpy as np
import pytest
from harness import Runner, generate, succeed

CHIP = "gfx942"
DECODE = "n_head=4 n_kv_head=1 n_ctx_q=1 n_ctx_kv=1200 align=bottom_right"
PREFILL = "n_ctx_q=32 n_ctx_kv=520 align=bottom_right"


@pytest.fixture
def verdict(tmp_path):
    """What --verify says when the `wrong` problem's kernel stands in for the `right` one's."""

    def run(common, right, wrong, *flags, inputs=()):
        code = tmp_path / "wrong.hsaco"
        source = generate(f"split_kv=1 {common} {wrong}")
        succeed("attn-compile", "-", "--chip", CHIP, "--emit", "hsaco", "-o", code, stdin=source)
        mlir = generate(f"split_kv=1 {common} {right}")
        runner = Runner(f"sim:{CHIP}", tmp_path)
        output = runner.refusal(mlir, inputs, "--code-object", code, "--verify", *flags)
        assert "first bad index" in output
        return output

    return run


@pytest.mark.parametrize("element", ["f16", "bf16", "f32"])
@pytest.mark.parametrize(("shape", "window"), [(DECODE, 1100), (PREFILL, 480)], ids=["1", "32"])
def test_one_key_too_many_or_too_few_shows_in_the_output(verdict, element, shape, window):
    other = window + (1 if element == "f16" else -1)
    output = verdict(f"{shape} type={element}", f"window_left={window}", f"window_left={other}")
    assert "[0 " in output


def test_with_fp8_weights_one_key_too_few_shows_in_the_lse(verdict):
    output = verdict(f"{PREFILL} type=f8E4M3FNUZ lse", "window_left=480", "window_left=479")
    assert "output 1, f32 [1, 1, 32]: [0 0 " in output


def test_a_scale_that_is_off_by_a_hundredth(verdict):
    assert "[0 " in verdict(PREFILL, "scale=0.125", "scale=0.12625")


def test_large_logits_do_not_excuse_a_wrong_window(verdict):
    flags = ["--data", "large-logits,spikes"]
    assert "[0 0 " in verdict("n_ctx=128 causal", "window_left=20", "window_left=19", *flags)


def test_an_unexpected_nan_fails_whatever_the_thresholds(tmp_path):
    mlir = generate("n_ctx_q=5 n_ctx_kv=2 causal align=bottom_right")
    flags = ["--options", "guards=never", "--verify", "--rms", 1e9, "--atol", 1e9, "--rtol", 1e9]
    output = Runner("cpu", tmp_path).refusal(mlir, (), *flags)
    assert "[0 0 0]" in output
    assert "first bad index [0, 0, 0, 0]" in output


@pytest.mark.parametrize(
    ("flag", "flags"), [("--rms", "[0 1 1]"), ("--atol", "[1 0 1]"), ("--rtol", "[1 1 0]")]
)
def test_each_threshold_can_be_replaced(tmp_path, flag, flags):
    mlir = generate("n_ctx=16 d_head=16")
    assert flags in Runner(f"sim:{CHIP}", tmp_path).refusal(mlir, (), "--verify", flag, 0)


def test_nan_padding_exposes_a_kernel_that_reads_one_key_of_it(verdict):
    flags = ["--data", "nan-padding"]
    assert "nan, expected" in verdict(DECODE, "window_left=100", "window_left=101", *flags)


@pytest.mark.parametrize("keys", [144, 1500])
def test_equal_values_may_err_as_an_unfused_sum_does(tmp_path, keys):
    row = np.random.default_rng(0).standard_normal(64).astype(np.float32)
    v = np.tile(row, (1, 1, keys, 1))
    unfused = np.abs(np.cumsum(v[0, 0], axis=0)[-1] / np.float32(keys) - row).max()
    # Independent roundings would stay well under this.
    assert unfused > 2 * (keys**0.5 + 2) * 2.0**-24
    zeros = np.zeros_like(v)
    runner = Runner(f"sim:{CHIP}", tmp_path)
    out, _ = runner.attend(zeros[:, :, :16], zeros, v, type="f32", split_kv=1)
    assert np.abs(out - row).max() <= 2 * unfused


def test_terms_that_cancel_may_cost_what_they_cost_an_unfused_sum(tmp_path, verdict):
    """Between the first feature and the last, a running sum rounds to sixteenths."""
    q, k, v = np.random.default_rng(0).standard_normal((3, 1, 1, 64, 128)).astype(np.float16)
    q[..., [0, -1]], k[..., 0], k[..., -1] = 512, 1024, -1024
    shape = "n_ctx=64 d_head=128 scale=1 causal lse"
    runner = Runner("cpu", tmp_path)
    _, lse = runner.run(generate(f"{shape} window_left=0"), [q, k, v], "--verify")
    terms = q.astype(np.float32) * k
    exact = terms.sum(axis=-1, dtype=np.float64)
    unfused = np.abs(np.cumsum(terms, axis=-1)[..., -1] - exact).max()
    # All that the terms' magnitudes alone would allow.
    assert unfused > 4 * 2.0**20 * 2.0**-24
    assert np.abs(lse - exact).max() <= 2 * unfused
    assert "[0 0 " in verdict(shape, "window_left=0", "window_left=1", inputs=[q, k, v])
