"""Measures whole processes that go from source to a code object, with nothing cached."""

import json
import sys
import tempfile
from dataclasses import asdict
from pathlib import Path

from bench import ours
from bench.data import Inputs
from bench.peers import triton_peer, triton_search
from bench.peers.triton_peer import Config
from bench.shapes import SHAPES
from bench.tools import ROOT, Json, run, tool

SHAPE = SHAPES["causal-4k-d128"]
REPEATS = 3


def _measure_once(command: list[object]) -> Json:
    with tempfile.TemporaryDirectory() as empty:
        cold = ("env", f"TRITON_CACHE_DIR={empty}", f"XDG_CACHE_HOME={empty}", f"PYTHONPATH={ROOT}")
        cost: Json = json.loads(
            run(Path(sys.executable), ROOT / "bench/stopwatch.py", *cold, *command)
        )
    return cost


def _fastest(*command: object) -> Json:
    runs = [_measure_once(list(command)) for _ in range(REPEATS)]
    return min(runs, key=lambda cost: cost["seconds"])


def measure(inputs: Inputs, chip: str, options: str) -> dict[str, Json]:
    """The fastest of a few processes. Triton compiles one configuration, its best."""
    config = triton_search.finalists(SHAPE, inputs.element, chip, triton_search.FORWARD)[0]
    path, output = inputs.directory / "in.mlir", inputs.directory / "out.hsaco"
    path.write_text(ours.called_source(inputs, chip))
    flags = ("--chip", chip, "--options", options, "--emit", "hsaco", "-o", output)
    return {
        "attn": _fastest(tool("attn-compile"), path, *flags),
        "Triton": _fastest(sys.executable, "-m", __name__, chip, json.dumps(asdict(config))),
    }


if __name__ == "__main__":
    _inputs = Inputs(SHAPE, "f16", Path())
    _config = Config(**json.loads(sys.argv[2]))
    triton_peer.compile_now(triton_peer.prefill_source(_inputs, sys.argv[1], _config))
