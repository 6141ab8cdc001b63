"""Measures whole processes that go from source to a code object, with nothing cached."""

import json
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import asdict
from pathlib import Path

from bench import ours
from bench.data import Inputs
from bench.peers import triton_peer, triton_search
from bench.peers.triton_peer import Config
from bench.shapes import SHAPES
from bench.tools import ROOT, Failed, Json, tool

SHAPE = SHAPES["causal-4k-d128"]
REPEATS = 3


def _measure_once(command: list[object]) -> Json:
    with tempfile.TemporaryDirectory() as empty:
        environment = os.environ | {"TRITON_CACHE_DIR": empty, "XDG_CACHE_HOME": empty}
        start = time.perf_counter()
        process = subprocess.Popen([str(part) for part in command], env=environment, cwd=ROOT)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode != 0:
        raise Failed(f"{command[0]} ended with status {process.returncode}")
    return {"seconds": seconds, "megabytes": usage.ru_maxrss * 1024 / 1e6}


def _fastest(*command: object) -> Json:
    runs = [_measure_once(list(command)) for _ in range(REPEATS)]
    return min(runs, key=lambda cost: cost["seconds"])


def measure(inputs: Inputs, chip: str, options: str) -> dict[str, Json]:
    """Triton compiles one configuration, its best."""
    config = triton_search.ranking(SHAPE, inputs.element, chip)[0]
    path, output = inputs.directory / "in.mlir", inputs.directory / "out.hsaco"
    path.write_text(ours.source(inputs, chip))
    flags = ("--chip", chip, "--options", options, "--emit", "hsaco", "-o", output)
    return {
        "attn": _fastest(tool("attn-compile"), path, *flags),
        "Triton": _fastest(sys.executable, "-m", __name__, chip, json.dumps(asdict(config))),
    }


if __name__ == "__main__":
    _inputs = Inputs(SHAPE, "f16", Path())
    _config = Config(**json.loads(sys.argv[2]))
    triton_peer.compile_now(triton_peer.prefill_source(_inputs, sys.argv[1], _config))
