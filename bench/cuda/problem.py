"""A shape's tensors on the GPU, and the check of a result."""

import random
from collections.abc import Callable, Mapping
from pathlib import Path

import torch
from triton.testing import do_bench

from bench.cuda.clock import Times, from_graphs
from bench.data import CHECKED_ROWS, TOLERANCES, Inputs
from bench.shapes import Shape
from bench.tools import Failed

Kernel = Callable[[], torch.Tensor]
"""Enqueues the attention, and returns its output."""

DTYPES = {
    "f16": torch.float16,
    "bf16": torch.bfloat16,
    "f32": torch.float32,
    "f8E4M3FN": torch.float8_e4m3fn,
}


class Problem:
    """q, k and v have the heads before the positions, whichever way round they are stored."""

    def __init__(self, shape: Shape, element: str) -> None:
        self.shape, self.element = shape, shape.element or element
        self.inputs = Inputs(shape, self.element, Path())
        cache = "f8E4M3FN" if shape.fp8_cache else self.element
        torch.manual_seed(0)
        self.q = self._random(self.element, *self.inputs.q_sizes)
        self.k = self._random(cache, *self.inputs.kv_sizes)
        self.v = self._random(cache, *self.inputs.kv_sizes[:3], shape.d_value)
        self.lengths = torch.tensor(shape.lengths, dtype=torch.int32, device="cuda")
        self.table = torch.tensor(self.inputs.pages(), dtype=torch.int32, device="cuda")

    def as_stored(self, tensor: torch.Tensor) -> torch.Tensor:
        """Its own inverse."""
        return tensor.transpose(1, 2) if self.shape.layout == "bshd" else tensor

    def _random(self, element: str, *sizes: int) -> torch.Tensor:
        stored = self.as_stored(torch.empty(sizes, device="meta")).shape
        drawn = DTYPES[element] if DTYPES[element].itemsize > 1 else torch.bfloat16
        return self.as_stored(torch.randn(stored, dtype=drawn, device="cuda").to(DTYPES[element]))

    def _visible(self, cache: torch.Tensor, batch: int, head: int, row: int) -> torch.Tensor:
        keys = self.shape.visible(self.shape.lengths[batch], row)
        pages = cache.view(torch.uint8)[self.table[batch].long(), head // self.shape.group]
        return pages.view(cache.dtype).flatten(0, 1)[keys.start : keys.stop].double()

    def check(self, outputs: Mapping[str, torch.Tensor]) -> None:
        """Holds a seeded sample of each output's rows to the formula in f64."""
        draw = random.Random(0)
        for _ in range(CHECKED_ROWS):
            index = batch, head, row = tuple(draw.randrange(size) for size in self.q.shape[:3])
            k, v = (self._visible(cache, batch, head, row) for cache in (self.k, self.v))
            expected = (k @ self.q[index].double() * self.shape.d_head**-0.5).softmax(0) @ v
            rows = torch.stack([out[index] for out in outputs.values()])
            errors = (rows - expected).norm(dim=1) / expected.norm()
            for name, error in zip(outputs, errors.tolist(), strict=True):
                if not error <= TOLERANCES[self.element]:
                    raise Failed(f"{name}: row {index} of {self.shape.name} is off by {error:.2%}")

    def measure(self, kernels: Mapping[str, Kernel], rounds: int = 4) -> Times:
        times, outputs = from_graphs(kernels, rounds)
        self.check(outputs)
        return times


def fastest(kernels: list[Kernel]) -> Kernel:
    return min(kernels, key=lambda kernel: do_bench(kernel, 1, 5, return_mode="median"))
