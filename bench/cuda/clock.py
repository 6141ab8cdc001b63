"""Times kernels in turns."""

import time
from collections.abc import Callable, Mapping

import torch
from triton.testing import do_bench

WARM_MS = TIMED_MS = 40
Times = dict[str, list[float]]
"""Milliseconds in each round."""


def in_turns(calls: Mapping[str, Callable[[], object]], rounds: int = 4) -> Times:
    """The GPU slows down as it draws more power. So a first round is discarded, and the order is
    reversed each time. `do_bench` empties the cache before each run."""
    times: Times = {name: [] for name in calls}
    for number in range(1 + rounds):
        for name in reversed(list(calls)) if number % 2 else calls:
            median = do_bench(calls[name], WARM_MS, TIMED_MS, return_mode="median")
            times[name] += [median] if number else []
    return times


def from_graphs(
    kernels: Mapping[str, Callable[[], torch.Tensor]], rounds: int = 4
) -> tuple[Times, dict[str, torch.Tensor]]:
    """The times without the host's share, and the outputs."""
    graphs, outputs = {}, {}
    for name, kernel in kernels.items():
        kernel()
        graphs[name] = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graphs[name]):
            outputs[name] = kernel()
    return in_turns({name: graph.replay for name, graph in graphs.items()}, rounds), outputs


def on_host(calls: Mapping[str, Callable[[], object]], rounds: int = 7) -> Times:
    """By the wall clock, from an idle GPU to an idle one."""
    times: Times = {name: [] for name in calls}
    for number in range(1 + rounds):
        for name in reversed(list(calls)) if number % 2 else calls:
            torch.cuda.synchronize()
            start = time.perf_counter()
            calls[name]()
            torch.cuda.synchronize()
            times[name] += [1e3 * (time.perf_counter() - start)] if number else []
    return times
