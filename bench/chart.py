"""Prefill in bf16 as bars: one panel for each chip."""

from pathlib import Path

import matplotlib as mpl
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bench.results import OURS, PEERS, Cell, Results, fewest_cycles
from bench.shapes import CHIPS

COLOURS = dict(zip((OURS, *PEERS), ("#0072b2", "#e69f00", "#999999"), strict=True))
BAR = 0.27


def _panel(axes: Axes, cells: list[Cell]) -> None:
    for offset, (compiler, colour) in enumerate(COLOURS.items(), -1):
        speeds = [
            cell.per_second(compiler, cell.shape.flops / 1e12) if compiler in cell.stats else 0
            for cell in cells
        ]
        places = [place + offset * BAR for place in range(len(cells))]
        axes.bar(places, speeds, BAR, color=colour, label=compiler)
    machine = cells[0].machine
    limits = [
        cell.shape.flops * machine["megahertz"] / 1e6 / fewest_cycles(cell.shape, machine)
        for cell in cells
    ]
    axes.plot(limits, "k_", markersize=24, label="ceiling")
    axes.set_xticks(range(len(cells)), [cell.name for cell in cells], rotation=35, ha="right")
    axes.set_title(f"{machine['chip']} ({machine['product']})", loc="left")
    axes.set_ylabel("TFLOP/s, modelled")
    axes.spines[["top", "right"]].set_visible(False)


def draw(results: Results, path: Path) -> None:
    cells = [c for c in results.cells if c.element == "bf16" and not c.shape.decode and c.stats]
    panels = [panel for chip in CHIPS if (panel := [cell for cell in cells if cell.chip == chip])]
    if not panels:
        return
    figure = Figure(figsize=(10, 1 + 2 * len(panels)), layout="constrained")
    column = figure.subplots(len(panels), sharex=True, squeeze=False)[:, 0]
    for axes, panel in zip(column, panels, strict=True):
        _panel(axes, panel)
    figure.legend(*column[0].get_legend_handles_labels(), loc="outside upper center", ncols=4)
    # So that the same results give the same file.
    with mpl.rc_context({"svg.hashsalt": "attn", "svg.fonttype": "none"}):
        figure.savefig(path, metadata={"Date": None})
