"""Proves the simulator on other compilers' code: runs it whole, checks on, and matches NumPy."""

import argparse
import functools
import sys
import tempfile
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from bench import gradients
from bench.data import Inputs, check, load
from bench.peers import iree_peer, triton_peer
from bench.peers.launch import Launch, simulate
from bench.peers.triton_peer import Config
from bench.shapes import CHIPS, Shape
from bench.tools import Failed, Refused

FULL = Shape("full", 1, 256, 64, n_head=2, n_kv_head=2)
CAUSAL = Shape("causal GQA", 1, 256, n_head=2, n_kv_head=1, causal=True)
WINDOW = Shape("window", 1, 512, 64, n_head=1, n_kv_head=1, causal=True, window=150)
PADDED = Shape("padded", 2, 256, n_head=1, n_kv_head=1, padded=True)
CROSS = Shape("ragged cross", 2, 77, 72, 2, 2, queries=150, layout="bshd")
LATENT = Shape("ragged d192", 1, 200, 192, 2, 1, causal=True, value_size=128, layout="bshd")
FLAT = Shape("flat decode", 2, 512, n_head=8, n_kv_head=2, padded=True, decode=True)
PAGED = Shape(
    "paged fp8 decode", 2, 512, 128, 8, 2, padded=True, decode=True, page=16, fp8_cache=True
)


def triton_attention(inputs: Inputs, chip: str) -> list[Launch]:
    if inputs.shape.decode:
        return triton_peer.decode(inputs, chip, Config(16, 64, 4), splits=4)
    config = Config(128, 32, 4, 2, 2) if chip.startswith("gfx9") else Config(128, 32, 8, 1)
    return triton_peer.prefill(inputs, chip, config)


def check_attention(
    peer: Callable[[Inputs, str], list[Launch]], shape: Shape, element: str, chip: str, home: Path
) -> None:
    inputs = Inputs(shape, element, home)
    launches = peer(inputs, chip)
    for launch in launches:
        simulate(launch)
    check(inputs, chip, launches[-1].outputs[0], sampled=False)


def check_backward(shape: Shape, element: str, chip: str, home: Path) -> None:
    inputs = Inputs(replace(shape, backward=True), element, home)
    np.save(gradients.delta(inputs), np.full(inputs.q_sizes[:3], np.nan, np.float32))
    for kernel in triton_peer.BACKWARD_KERNELS:
        launch = triton_peer.backward(inputs, chip, Config(64, 32, 4, 1, matrix_size=16), kernel)
        simulate(launch)
        for gradient in launch.gradients:
            gradients.check(inputs, chip, gradient, sampled=False)


def check_matmul(chip: str, home: Path) -> None:
    m, n, k = 112, 144, 128
    files = Inputs(FULL, "f16", home)
    a, b = files.random("a", "f16", (m, k)), files.random("b", "f16", (k, n))
    c = files.output("c", "f32", (m, n))
    simulate(triton_peer.matmul(chip, a, b, c, (m, n, k)))
    expected = load(a, "f16").astype(np.float64) @ load(b, "f16").astype(np.float64)
    error = np.abs(load(c, "f32").astype(np.float64) - expected).max()
    if not error < 1e-4:
        raise Failed(f"the product differs from NumPy by {error:.3g}")


def cases() -> dict[str, Callable[[str, Path], None]]:
    triton = [(FULL, "bf16"), (CAUSAL, "f16"), (WINDOW, "f16"), (PADDED, "bf16")]
    triton += [(CROSS, "f16"), (LATENT, "bf16"), (FLAT, "bf16"), (PAGED, "f16")]
    peers = {
        "Triton": (triton_attention, triton),
        "IREE": (iree_peer.attention, [(FULL, "f16"), (CAUSAL, "bf16"), (PADDED, "f16")]),
    }
    backward: dict[str, Callable[[str, Path], None]] = {
        f"Triton backward {shape.name} {element}": functools.partial(check_backward, shape, element)
        for shape, element in ((FULL, "f16"), (CAUSAL, "bf16"))
    }
    return {"Triton matmul f16": check_matmul, **backward} | {
        f"{name} {shape.name} {element}": functools.partial(check_attention, peer, shape, element)
        for name, (peer, problems) in peers.items()
        for shape, element in problems
    }


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m bench.peers", description=__doc__)
    parser.add_argument("--chips", nargs="+", choices=CHIPS, default=CHIPS)
    failures = 0
    for chip in parser.parse_args().chips:
        for name, case in cases().items():
            with tempfile.TemporaryDirectory() as directory:
                try:
                    case(chip, Path(directory))
                    outcome = "matches NumPy"
                except (Failed, Refused) as error:
                    failures += 1
                    outcome = f"FAILED: {error}"
            print(f"{chip:8} {name:32} {outcome}", flush=True)
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
