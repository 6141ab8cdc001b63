"""The charts: prefill as bars, the time model against published figures, and block maps."""

from pathlib import Path

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from numpy.typing import NDArray

from bench.results import OURS, PEERS, Cell, Results, least_seconds
from bench.shapes import CHIPS

COLOURS = dict(zip((OURS, *PEERS), ("#0072b2", "#e69f00", "#999999", "#cc79a7"), strict=True))
BAR = 0.21


def _panel(axes: Axes, cells: list[Cell]) -> None:
    for offset, (compiler, colour) in enumerate(COLOURS.items()):
        speeds = [
            cell.per_second(compiler, cell.shape.flops / 1e12) if compiler in cell.stats else 0
            for cell in cells
        ]
        places = [place + (offset - 1.5) * BAR for place in range(len(cells))]
        axes.bar(places, speeds, BAR, color=colour, label=compiler)
    machine = cells[0].machine
    limits = [cell.shape.flops / 1e12 / least_seconds(cell.shape, machine) for cell in cells]
    axes.plot(limits, "k_", markersize=20, label="ceiling")
    axes.set_xticks(range(len(cells)), [cell.name for cell in cells], rotation=35, ha="right")
    axes.set_title(f"{machine['chip']} ({machine['product']})", loc="left")
    axes.set_ylabel("TFLOP/s, modelled")
    axes.spines[["top", "right"]].set_visible(False)


def draw(results: Results, path: Path) -> None:
    cells = [c for c in results.cells if c.element == c.shape.types[-1] and c.stats]
    cells = [cell for cell in cells if not cell.shape.decode]
    panels = [panel for chip in CHIPS if (panel := [cell for cell in cells if cell.chip == chip])]
    if not panels:
        return
    figure = Figure(figsize=(13, 1 + 2 * len(panels)), layout="constrained")
    column = figure.subplots(len(panels), sharex=True, squeeze=False)[:, 0]
    for axes, panel in zip(column, panels, strict=True):
        _panel(axes, panel)
    figure.legend(*column[0].get_legend_handles_labels(), loc="outside upper center", ncols=5)
    _save(figure, path)


def draw_accuracy(points: dict[str, list[tuple[float, float]]], path: Path) -> None:
    """Each point is a published speed and the modelled one."""
    figure = Figure(figsize=(7, 6), layout="constrained")
    axes = figure.subplots()
    top = 1.05 * max(speed for series in points.values() for point in series for speed in point)
    axes.fill_between([0, top], [0, 0.9 * top], [0, 1.1 * top], color="#eeeeee", label="within 10%")
    axes.plot([0, top], [0, top], color="#999999", linewidth=0.8)
    for (label, series), marker in zip(points.items(), "oossvv", strict=True):
        axes.plot(*zip(*series, strict=True), marker, markersize=4, alpha=0.7, label=label)
    axes.set(xlim=(0, top), ylim=(0, top), title="AITER, on the shapes that were not fitted")
    axes.set(xlabel="TFLOP/s, measured and published by AMD", ylabel="TFLOP/s, modelled")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False)
    _save(figure, path)


def draw_maps(
    maps: dict[str, NDArray[np.int8]], captions: list[str], note: str, path: Path
) -> None:
    classes = {"hidden": "#eeeeee", "mixed": "#e69f00", "whole": "#0072b2"}
    figure = Figure(figsize=(1.6 * len(maps), 2.5), layout="constrained")
    panels = figure.subplots(1, len(maps))
    for axes, (title, blocks), caption in zip(panels, maps.items(), captions, strict=True):
        colours = ListedColormap(list(classes.values()))
        axes.imshow(blocks, colours, vmin=0, vmax=2, interpolation="none")
        axes.set(title=title, xlabel=caption, xticks=[], yticks=[])
    handles = [Patch(color=colour, label=name) for name, colour in classes.items()]
    handles.append(Patch(color="none", label=note))
    figure.legend(handles=handles, loc="outside lower center", ncols=len(handles), frameon=False)
    _save(figure, path)


def _save(figure: Figure, path: Path) -> None:
    # So that the same results give the same file.
    with mpl.rc_context({"svg.hashsalt": "attn", "svg.fonttype": "none"}):
        figure.savefig(path, metadata={"Date": None})
