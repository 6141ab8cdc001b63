"""attn's Python call against AITER's default build, on the shapes that AMD has published.

Both give the LSE too. They are only timed: the other shapes of `make bench` check results.
"""

import functools
import math
from pathlib import Path

import attn_mlir
import numpy as np
from numpy.typing import NDArray

from bench.aiter import published
from bench.aiter.kernels import Checkout, Problem
from bench.data import DTYPES, PERIOD
from bench.tools import Json


@functools.cache
def _values() -> NDArray[np.generic]:
    """As many as the largest tensor has. attn's time depends on them, since it rescales lazily."""
    count = max(math.prod(f.problem.sizes(f.problem.n_head)) for f in published.figures())
    drawn = np.random.default_rng(0).standard_normal(PERIOD, np.float32)
    return np.resize(drawn.astype(DTYPES["bf16"]), count + PERIOD)


def _ours(p: Problem, chip: str, options: str) -> Json:
    sizes = [p.sizes(heads) for heads in (p.n_head, p.n_kv_head, p.n_kv_head)]
    q, k, v = (
        _values()[number * (1 << 18) :][: math.prod(own)].reshape(own)
        for number, own in enumerate(sizes)
    )
    kernel = attn_mlir.compile(
        q, k, v, layout="bshd", causal=p.causal, return_lse=True, chip=chip, options=options
    )
    return kernel.stats(sample=True)


def measure(checkout: Path, chip: str, options: str) -> dict[str, Json]:
    """For each shape, the nanoseconds of both."""
    times = {}
    for p in dict.fromkeys(figure.problem for figure in published.figures()):
        name = f"{'causal' if p.causal else 'full'}, {p.batch_size} x {p.n_ctx}"
        times[f"{name}, {p.n_head} heads on {p.n_kv_head}"] = {
            "attn": _ours(p, chip, options)["modelled_nanoseconds"],
            "AITER": published.model(Checkout(checkout, chip), "forward", p)[
                "modelled_nanoseconds"
            ],
        }
    return times
