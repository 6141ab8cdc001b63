"""The vectorized cache against the plain one, on the paged shapes of the benchmark."""

import argparse
import fnmatch
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np

from bench.data import DTYPES, Inputs, create
from bench.results import seconds
from bench.shapes import CHIPS, DECODE, PREFILL, TYPES, Shape, cache_type
from bench.tables import table
from bench.tools import Failed, Json, read_json, run, tool

PAGE_SIZE = 16
PAGED = [shape for shape in DECODE if shape.page]
PAGED += [replace(shape, page=PAGE_SIZE) for shape in PREFILL if shape.d_head <= 128]


def _flags(shape: Shape, element: str, chip: str) -> list[str]:
    sizes = ("batch_size", "n_head", "n_kv_head", "n_ctx_q", "d_head")
    settings = {name: getattr(shape, name) for name in sizes}
    settings |= {"n_ctx_kv": shape.n_ctx, "page_size": PAGE_SIZE, "window_left": shape.window}
    settings |= {"type": element, "kv_type": cache_type(shape, element, chip)}
    settings |= {"causal": str(shape.causal).lower(), "align": "bottom_right"}
    return [f"--{name}={value}" for name, value in settings.items() if value is not None]


def model(shape: Shape, element: str, chip: str, is_vectorized: bool, *more: str) -> Json:
    """The cycles do not depend on q, k and v, so these are sparse files of zeros."""
    with tempfile.TemporaryDirectory() as name:
        inputs, cache = Inputs(shape, element, Path(name)), cache_type(shape, element, chip)
        source, stats, q, k, v = (Path(name, file) for file in ("in.mlir", "s.json", *"qkv"))
        k_sizes = v_sizes = pages, heads, keys, features = inputs.kv_sizes
        if is_vectorized:
            x = 16 // np.dtype(DTYPES[cache]).itemsize
            k_sizes = (pages, heads, features // x, keys, x)
            v_sizes = (pages, heads, keys // x, features, x)
        create(q, element, inputs.q_sizes)
        create(k, cache, k_sizes)
        create(v, cache, v_sizes)
        layout = ["--kv_layout=vectorized"] * is_vectorized
        source.write_text(run(tool("attn-gen"), *_flags(shape, element, chip), *layout))
        files = (f"--input={path}" for path in (q, k, v, inputs.lengths(), inputs.table()))
        how = [f"--device=sim:{chip}", "--sample", "--no-checks", f"--stats={stats}", *more]
        run(tool("attn-run"), source, *how, *files)
        return read_json(stats)


def compare(shape: Shape, element: str, chip: str) -> str:
    plain, vectorized = (model(shape, element, chip, way) for way in (False, True))
    cycles = vectorized["modelled_cycles"] / plain["modelled_cycles"]
    return f"{cycles:.3f} ({seconds(vectorized) / seconds(plain):.3f})"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.cache", description=__doc__)
    parser.add_argument("--chips", nargs="+", choices=CHIPS, default=["gfx942", "gfx950"])
    parser.add_argument("--type", choices=TYPES, default="bf16")
    parser.add_argument("--shapes", nargs="+", default=["*"], help="patterns, such as 'decode*'")
    request = parser.parse_args()
    shapes = [s for s in PAGED if any(fnmatch.fnmatch(s.name, x) for x in request.shapes)]
    if not shapes:
        parser.error(f"no shape matches; they are {', '.join(shape.name for shape in PAGED)}")
    rows = [[s.name, *(compare(s, request.type, chip) for chip in request.chips)] for s in shapes]
    title = "Vectorized over plain: modelled cycles (and modelled time)"
    print(table(title, ["shape", *request.chips], rows))


if __name__ == "__main__":
    try:
        main()
    except (Failed, OSError) as error:
        sys.exit(f"bench.cache: {error}")
