"""Times attn and its peers on each shape, and attn's guards."""

import multiprocessing
import os
import sys
from concurrent.futures import ProcessPoolExecutor

import torch
import triton

from bench.cuda import ours
from bench.cuda.peers import PEERS
from bench.cuda.problem import Kernel, Problem
from bench.shapes import SHAPES, Shape
from bench.tools import Json

GUARDED_SHAPE = "padded-4k-d128"
SMALL_BYTES = 1 << 30


def _kernels(problem: Problem, options: str) -> dict[str, Kernel]:
    peers = {name: make(problem) for name, make in PEERS.items()}
    return {"attn": ours.kernel(problem, options)} | {n: k for n, k in peers.items() if k}


def _fill_caches(shape: Shape, element: str, options: str) -> None:
    for kernel in _kernels(Problem(shape, element), options).values():
        kernel()
    torch.cuda.empty_cache()


def _compile_ahead(shapes: list[Shape], element: str, options: str) -> None:
    """Compiling takes far longer than timing, so other processes fill the caches on disk first."""
    os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "1"
    small = [shape for shape in shapes if shape.cache_bytes <= SMALL_BYTES]
    workers = min(os.cpu_count() or 1, torch.cuda.mem_get_info()[0] // (5 * SMALL_BYTES))
    with ProcessPoolExecutor(max(workers, 1), multiprocessing.get_context("spawn")) as pool:
        for job in [pool.submit(_fill_caches, shape, element, options) for shape in small]:
            job.result()


def _guards(element: str, options: str) -> dict[str, list[float]]:
    problem, unguarded = Problem(SHAPES[GUARDED_SHAPE], element), f"{options} guards=never"
    return problem.measure(
        {
            "guards=never": ours.padded_kernel(problem, unguarded),
            "attn's guards": ours.padded_kernel(problem, options),
            "a guard on each score": ours.padded_kernel(problem, unguarded, guards_each_score=True),
        },
        rounds=20,
    )


def _machine() -> Json:
    gpu = torch.cuda.get_device_properties()
    return {
        "gpu": gpu.name,
        # Its memory moves data on both edges of a clock that is given in kHz.
        "bytes_per_second": 2000 * gpu.memory_clock_rate * gpu.memory_bus_width // 8,
        "software": f"PyTorch {torch.__version__}, cuDNN {torch.backends.cudnn.version()}, "
        f"Triton {triton.__version__}",
    }


def measure(shapes: list[Shape], element: str, options: str) -> Json:
    results: Json = _machine()
    results |= {"element": element, "options": options, "milliseconds": {}}
    _compile_ahead(shapes, element, options)
    for shape in shapes:
        if 2 * shape.cache_bytes > torch.cuda.get_device_properties().total_memory:
            print(f"{shape.name} is skipped: it does not fit this GPU's memory", file=sys.stderr)
            continue
        problem = Problem(shape, element)
        times = results["milliseconds"][shape.name] = problem.measure(_kernels(problem, options))
        progress = ", ".join(f"{name} {rounds[-1]:.4f}" for name, rounds in times.items())
        print(f"{shape.name}, ms: {progress}", file=sys.stderr, flush=True)
        del problem
        torch.cuda.empty_cache()
    if GUARDED_SHAPE in results["milliseconds"]:
        results["guards"] = _guards(element, options)
    return results
