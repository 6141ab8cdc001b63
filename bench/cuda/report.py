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
LARGEST_USUAL = 256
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


def _over_best(title: str, speeds: Speeds) -> list[list[str]]:
    ratios = {
        shape.name: row["attn"] / max(row[peer] for peer in row if peer != "attn")
        for shape, row in speeds.items()
        if len(row) > 1
    }
    if not ratios:
        return []
    lowest = min(ratios, key=ratios.__getitem__)
    figures = f"{geometric_mean(ratios.values()):.2f}", f"{ratios[lowest]:.2f} on {lowest}"
    return [[f"{len(ratios)} {title}", *figures]]


def _summary(results: Json) -> str:
    prefill = _speeds(results, decode=False)
    usual = {s: row for s, row in prefill.items() if not s.element and s.d_head <= LARGEST_USUAL}
    plain = {shape: row for shape, row in usual.items() if not _is_masked(shape)}
    rows = _over_best("prefills in 16 bits, up to `d_head` 256, over the best peer", usual)
    for peer in _kernels(plain)[1:]:
        pairs = {s: {n: row[n] for n in ("attn", peer) if n in row} for s, row in plain.items()}
        rows += _over_best(f"of them, unmasked or causal, over {peer}", pairs)
    rows += _over_best("decodes, over the best peer", _speeds(results, decode=True))
    return table("attn's speed", ["shapes", "geometric mean", "lowest"], rows)


def _others(results: Json) -> str:
    prefill, rows = _speeds(results, decode=False), []
    for shape, row in prefill.items():
        if shape.element or shape.d_head > LARGEST_USUAL:
            peer = max((name for name in row if name != "attn"), key=row.__getitem__, default=None)
            ratio = f", {row['attn'] / row[peer]:.2f} of {peer}" if peer else ""
            rows.append([shape.name, f"{row['attn']:,.0f} TFLOP/s{ratio}"])
    peak = results["bytes_per_second"] / 1e9
    for shape, row in _speeds(results, decode=True).items():
        if (shape.batch_size, shape.n_ctx) == (64, 8192):
            rows.append([shape.name, f"{row['attn'] / peak:.0%} of the memory's {peak:,.0f} GB/s"])
    return table("Wide heads, other types, and bandwidth", ["shape", "attn"], rows)


def _guards(results: Json) -> str:
    rows = [
        [name, f"{median(rounds):.3f}", f"{min(rounds):.3f} to {max(rounds):.3f}"]
        for name, rounds in results.get("guards", {}).items()
    ]
    return table("Guards on padded-4k-d128, ms", ["guard", "median", "rounds"], rows)


def summary(results: Json) -> str:
    options = f", options `{results['options']}`" if results["options"] else ""
    parts = [
        f"Measured on one {results['gpu']}, in {results['element']}{options}, "
        f"with {results['software']}.\n",
        _summary(results),
        _others(results),
    ]
    return "\n".join(part for part in parts if part)


def markdown(results: Json) -> str:
    parts = [
        summary(results),
        _speed_table("Prefill, TFLOP/s", _speeds(results, decode=False)),
        _speed_table("Decode, GB/s", _speeds(results, decode=True)),
        _guards(results),
    ]
    return "\n".join(part for part in parts if part)


def draw(results: Json, path: Path) -> None:
    figure = Figure(figsize=(13, 8), layout="constrained")
    for axes, decode in zip(figure.subplots(2), (False, True), strict=True):
        speeds = _speeds(results, decode)
        for place, row in enumerate(speeds.values()):
            places = [place + (number - (len(row) - 1) / 2) * BAR for number in range(len(row))]
            axes.bar(places, list(row.values()), BAR, color=[COLOURS[kernel] for kernel in row])
        names = [shape.name.removeprefix("decode-") for shape in speeds]
        axes.set_xticks(range(len(speeds)), names, rotation=40, ha="right")
        axes.set_ylabel("decode, GB/s" if decode else "prefill, TFLOP/s")
        axes.spines[["top", "right"]].set_visible(False)
    title = f"{results['gpu']}, {results['element']}, measured"
    handles = [Patch(color=colour, label=kernel) for kernel, colour in COLOURS.items()]
    figure.legend(handles=handles, title=title, loc="outside upper center", ncols=len(COLOURS))
    # So that the same results give the same file.
    with mpl.rc_context({"svg.hashsalt": "attn", "svg.fonttype": "none"}):
        figure.savefig(path, metadata={"Date": None})
