"""attn's kernels, through the Python package."""

import functools
from typing import Any

import attn_mlir
import torch

from bench.cuda.problem import Kernel, Problem
from bench.ours import guard_each_score, source


def kernel(problem: Problem, options: str = "") -> Kernel:
    shape = problem.shape
    clauses: Any = {"causal": shape.causal, "window_left": shape.window, "layout": shape.layout}
    clauses |= {"kv_lens": problem.lengths} if shape.has_lengths else {}
    clauses |= {"block_table": problem.table} if shape.page else {}
    arrays = [problem.as_stored(x) for x in (problem.q, problem.k, problem.v)]

    def launch() -> torch.Tensor:
        return problem.as_stored(attn_mlir.attention(*arrays, options=options, **clauses))

    return launch


def padded_kernel(problem: Problem, options: str, guards_each_score: bool = False) -> Kernel:
    """For static sizes, from MLIR that can be edited."""
    build: Any = functools.partial(attn_mlir.compile, device="cuda", options=options)
    function = build(source(problem.inputs, chip=""))
    if guards_each_score:
        function = build(guard_each_score(function.ir("blockwise")))
    return functools.partial(function, problem.q, problem.k, problem.v, problem.lengths)
