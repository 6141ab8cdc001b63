"""Times `attn_mlir.attention` on `cpu` and PyTorch's function, in turns. See docs/cpu.md."""

import argparse
import re
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import attn_mlir
import torch
from torch.nn.functional import scaled_dot_product_attention

from bench.tables import rewrite, table
from bench.tools import ROOT

MARKER = "<!-- make bench-cpu -->"
FEWEST_TURNS = 3


class Shape(NamedTuple):
    batch: int
    heads: int
    kv_heads: int
    queries: int
    keys: int
    d_head: int
    causal: bool = False
    layout: str = "bhsd"

    def __str__(self) -> str:
        sizes = f"{self.batch}, {self.heads}/{self.kv_heads}, {self.queries}x{self.keys}"
        words = ["causal"] * self.causal + ["bshd"] * (self.layout == "bshd")
        return ", ".join([sizes, str(self.d_head), *words])


PREFILL = [
    Shape(1, 12, 12, 16, 16, 64, True),
    Shape(4, 12, 12, 77, 77, 64, True, "bshd"),
    Shape(8, 12, 12, 128, 128, 64),
    Shape(2, 12, 12, 197, 197, 64, layout="bshd"),
    Shape(1, 16, 16, 729, 729, 72, layout="bshd"),
    Shape(2, 8, 8, 1024, 77, 80, layout="bshd"),
    Shape(1, 6, 6, 1500, 1500, 64),
    Shape(1, 32, 32, 333, 333, 96, True),
    Shape(1, 32, 8, 512, 512, 128, True, "bshd"),
    Shape(1, 4, 4, 2048, 2048, 128, True),
    Shape(1, 8, 4, 700, 700, 256, True),
]
DECODE = [
    Shape(1, 12, 12, 1, 100, 64),
    Shape(1, 12, 12, 1, 1000, 64),
    Shape(1, 32, 32, 1, 4096, 128),
    Shape(4, 32, 32, 1, 555, 96, layout="bshd"),
    Shape(1, 32, 8, 1, 2048, 128),
    Shape(8, 28, 4, 1, 1111, 128, layout="bshd"),
    Shape(1, 8, 1, 1, 4096, 256),
    Shape(1, 32, 8, 4, 2048, 128),
    Shape(1, 12, 12, 3, 1000, 64),
]
TRAINING = [PREFILL[2], PREFILL[3], PREFILL[8]]


class Group(NamedTuple):
    name: str
    shapes: list[Shape]
    dtype: Any = torch.float32
    has_gradients: bool = False


GROUPS = [
    Group("f32 prefill", PREFILL),
    Group("f32 decode", DECODE),
    Group("f32 forward and backward", TRAINING, has_gradients=True),
    Group("bf16 prefill", TRAINING, torch.bfloat16),
    Group("bf16 decode", DECODE[1::3], torch.bfloat16),
    Group("f16 prefill", TRAINING, torch.float16),
    Group("f16 decode", DECODE[1::3], torch.float16),
]


def contestants(group: Group, shape: Shape) -> list[Callable[[], Any]]:
    """attn's call and PyTorch's, on the same memory. Each gives the output, or q's gradient."""

    def swapped(x: Any) -> Any:
        return x.transpose(1, 2) if shape.layout == "bshd" else x

    def draw(heads: int, length: int) -> Any:
        x = torch.randn(shape.batch, heads, length, shape.d_head, dtype=group.dtype)
        return swapped(x).contiguous().requires_grad_(group.has_gradients)

    def finish(out: Any, arrays: list[Any], d_out: Any) -> Any:
        return torch.autograd.grad(out, arrays, d_out)[0] if group.has_gradients else out

    own = [draw(shape.heads, shape.queries), *(draw(shape.kv_heads, shape.keys) for _ in "kv")]
    peer, d_out = [swapped(x) for x in own], torch.randn_like(own[0])
    clauses: Any = {"causal": shape.causal, "layout": shape.layout}
    flags = {"is_causal": shape.causal, "enable_gqa": shape.heads != shape.kv_heads}
    peer_d_out = swapped(d_out)
    calls: list[Callable[[], Any]] = [
        lambda: finish(attn_mlir.attention(*own, **clauses), own, d_out),
        lambda: finish(scaled_dot_product_attention(*peer, **flags), peer, peer_d_out),
    ]
    tolerance = max(1e-4, 8 * torch.finfo(group.dtype).eps)
    torch.testing.assert_close(swapped(calls[0]()), calls[1](), atol=tolerance, rtol=tolerance)
    return calls


def race(calls: list[Callable[[], Any]], seconds: float, pick: Callable[..., float]) -> list[float]:
    times: list[list[float]] = [[] for _ in calls]
    end = time.perf_counter() + seconds
    while len(times[0]) < FEWEST_TURNS or time.perf_counter() < end:
        for call, own in zip(calls, times, strict=True):
            start = time.perf_counter()
            call()
            own.append(time.perf_counter() - start)
    return [pick(own) for own in times]


def processor() -> str:
    info = Path("/proc/cpuinfo").read_text("utf-8")
    fields = [re.search(rf"{name}\s*: (.*)", info) for name in ("model name", "cpu family")]
    return ", family ".join(field[1] for field in fields if field)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.cpu", description=__doc__)
    add = parser.add_argument
    add("--threads", type=int, default=torch.get_num_threads(), help="for both")
    add("--seconds", type=float, default=0.4, help="to spend on a shape")
    add("--only", default="", metavar="REGEX", help="the rows to time, such as 'f32 decode'")
    add("--fastest", action="store_true", help="take the fastest turn, on a busy machine")
    add("--docs", action="store_true", help="rewrite the table of docs/cpu.md")
    flags = parser.parse_args()
    if flags.docs and (flags.only or flags.fastest):
        parser.error("--docs takes every row, and medians")
    torch.set_num_threads(flags.threads)
    torch.manual_seed(0)

    print("batch, heads/KV heads, queries x keys, d_head: microseconds of attn and of PyTorch")
    rows = []
    for group in GROUPS:
        ratios = []
        for shape in group.shapes:
            if re.search(flags.only, name := f"{group.name}: {shape}"):
                pick = min if flags.fastest else statistics.median
                own, peer = race(contestants(group, shape), flags.seconds, pick)
                ratios.append(peer / own)
                print(f"{name:66}{1e6 * own:10,.0f}{1e6 * peer:10,.0f}{ratios[-1]:7.2f}")
        if ratios:
            figures = statistics.geometric_mean(ratios), min(ratios), max(ratios)
            rows.append([group.name, str(len(ratios)), *(f"{x:.2f}" for x in figures)])
    title = f"PyTorch {torch.__version__}'s time over attn's, measured"
    summary = table(title, ["call", "shapes", "geometric mean", "least", "most"], rows)
    summary += f"\nThreads: {flags.threads}. Processor: {processor()}.\n"
    print(f"\n{summary}")
    if flags.docs:
        rewrite(ROOT / "docs" / "cpu.md", MARKER, summary)


if __name__ == "__main__":
    main()
