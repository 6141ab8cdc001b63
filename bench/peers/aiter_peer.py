"""AITER's hand-written kernels, on the problems that they can run."""

from dataclasses import replace
from pathlib import Path

from bench import gradients
from bench.aiter import kernels
from bench.data import Inputs
from bench.peers.launch import Launch
from bench.tools import Refused


def _backward(aiter: kernels.Checkout, problem: kernels.Problem, inputs: Inputs) -> list[Launch]:
    """With f32 atomics. A sample of the workgroups leaves every row of dq unfinished."""
    out, lse, d_out = gradients.given(inputs)
    sums = inputs.output("dq_sums", "f32", inputs.q_sizes)
    dq, dk, dv = (inputs.output(name, "bf16", inputs.q_sizes) for name in ("dq", "dk", "dv"))
    g = kernels.Gradients(d_out, lse, gradients.delta(inputs), sums, dq, dk, dv)
    files = [*inputs.qkv(aiter.chip), out]
    first, main, last = kernels.backward(aiter, problem, files, g, 32, "rtz")
    return [first, replace(main, gradients=[dk, dv]), last]


def attention(checkout: Path, inputs: Inputs, chip: str) -> list[Launch]:
    """On gfx942 it is the fastest of the three builds, which cuts off as attn does."""
    s = inputs.shape
    d_heads = kernels.BACKWARD_D_HEADS if s.backward else kernels.FORWARD_D_HEADS
    is_plain = not s.has_lengths and s.window is None and s.d_head in d_heads
    if chip not in kernels.CHIPS or inputs.element != "bf16" or not is_plain:
        raise Refused("not run")
    problem = kernels.Problem(
        s.batch_size, s.n_head, s.n_kv_head, s.n_ctx_q, s.causal, s.layout == "bhsd", s.d_head
    )
    aiter = kernels.Checkout(checkout, chip)
    if s.backward:
        return _backward(aiter, problem, inputs)
    files = [*inputs.qkv(chip), inputs.out()]
    return [kernels.forward(aiter, problem, files, "rtz", n_ctx_kv=s.n_ctx)]
