"""The measured results as Markdown, and as a chart."""

from pathlib import Path
from statistics import geometric_mean, median

import matplotlib as mpl
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from bench.shapes import SHAPES, Shape
from bench.tables import table
from bench.tools import Json

COLOURS = {
    "attn": "#0072b2",
    "flash": "#e69f00",
    "cuDNN": "#009e73",
    "efficient": "#cc79a7",
    "Flex": "#56b4e9",
    "Triton": "#999999",
}
BAR = 0.14
PYTORCH = ("flash", "cuDNN", "efficient")
Speeds = dict[Shape, dict[str, float]]


def _speeds(results: Json, decode: bool) -> Speeds:
    """TFLOP/s for prefill, and GB/s of the cache for decode."""
    speeds = {}
    for name, times in results["milliseconds"].items():
        shape = SHAPES[name]
        if shape.decode == decode:
            work = shape.cache_bytes / 1e6 if decode else shape.flops / 1e9
            speeds[shape] = {kernel: work / median(rounds) for kernel, rounds in times.items()}
    return speeds


def _kernels(speeds: Speeds) -> list[str]:
    return [kernel for kernel in COLOURS if any(kernel in row for row in speeds.values())]


def _speed_table(title: str, speeds: Speeds) -> str:
    kernels = _kernels(speeds)
    rows = [
        [shape.name, *(f"{row[kernel]:,.0f}" if kernel in row else "" for kernel in kernels)]
        for shape, row in speeds.items()
    ]
    return table(title, ["shape", *kernels], rows)


def _is_masked(shape: Shape) -> bool:
    return shape.padded or shape.window is not None


def _summary(results: Json) -> str:
    prefill, rows = _speeds(results, decode=False), []
    for peer in _kernels(prefill)[1:]:
        shared = [row for shape, row in prefill.items() if peer in row and not _is_masked(shape)]
        if shared:
            ratio = geometric_mean(row["attn"] / row[peer] for row in shared)
            what = f"prefill against {peer}, geometric mean of {len(shared)} shapes without a mask"
            rows.append([what, f"{ratio:.2f} times as fast"])
    for shape, row in prefill.items():
        for peer in (peer for peer in PYTORCH if peer in row and _is_masked(shape)):
            what = f"{shape.name} against {peer} with the same mask"
            rows.append([what, f"{row['attn'] / row[peer]:.2f} times as fast"])
    peak = results["bytes_per_second"] / 1e9
    for shape, row in _speeds(results, decode=True).items():
        if (shape.batch_size, shape.n_ctx) == (64, 8192):
            rows.append([shape.name, f"{row['attn'] / peak:.0%} of the memory's {peak:,.0f} GB/s"])
    return table("Summary", ["attn", "measured"], rows)


def _guards(results: Json) -> str:
    rows = [
        [name, f"{median(rounds):.3f}", f"{min(rounds):.3f} to {max(rounds):.3f}"]
        for name, rounds in results.get("guards", {}).items()
    ]
    return table("Guards on padded-4k-d128, ms", ["guard", "median", "rounds"], rows)


def markdown(results: Json) -> str:
    options = f", options `{results['options']}`" if results["options"] else ""
    parts = [
        f"Measured on one {results['gpu']}, in {results['element']}{options}, "
        f"with {results['software']}.\n",
        _summary(results),
        _speed_table("Prefill, TFLOP/s", _speeds(results, decode=False)),
        _speed_table("Decode, GB/s", _speeds(results, decode=True)),
        _guards(results),
    ]
    return "\n".join(part for part in parts if part)


def draw(results: Json, path: Path) -> None:
    figure = Figure(figsize=(11, 7), layout="constrained")
    for axes, decode in zip(figure.subplots(2), (False, True), strict=True):
        speeds = _speeds(results, decode)
        for place, row in enumerate(speeds.values()):
            places = [place + (number - (len(row) - 1) / 2) * BAR for number in range(len(row))]
            axes.bar(places, list(row.values()), BAR, color=[COLOURS[kernel] for kernel in row])
        names = [shape.name.removeprefix("decode-") for shape in speeds]
        axes.set_xticks(range(len(speeds)), names, rotation=30, ha="right")
        axes.set_ylabel("decode, GB/s" if decode else "prefill, TFLOP/s")
        axes.spines[["top", "right"]].set_visible(False)
    title = f"{results['gpu']}, {results['element']}, measured"
    handles = [Patch(color=colour, label=kernel) for kernel, colour in COLOURS.items()]
    figure.legend(handles=handles, title=title, loc="outside upper center", ncols=len(COLOURS))
    # So that the same results give the same file.
    with mpl.rc_context({"svg.hashsalt": "attn", "svg.fonttype": "none"}):
        figure.savefig(path, metadata={"Date": None})
