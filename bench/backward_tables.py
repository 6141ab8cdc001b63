"""The backward's results as Markdown."""

from bench.results import OURS, Cell, Results, seconds
from bench.shapes import CHIPS
from bench.tables import judge, speed, table
from bench.targets import BACKWARD_TARGETS


def _row(cell: Cell, peers: list[str]) -> list[str]:
    ratios = [
        f"{seconds(cell.stats[peer]) / seconds(cell.stats[OURS]):.2f}"
        if {peer, OURS} <= cell.stats.keys()
        else ""
        for peer in peers
    ]
    speeds = [speed(cell, compiler) for compiler in (OURS, *peers)]
    return [cell.name.removeprefix("backward-"), cell.element, *speeds, *ratios]


def _speeds(results: Results, chip: str) -> str:
    cells = [cell for cell in results.cells if cell.chip == chip]
    peers = ["Triton"] + ["AITER"] * any("AITER" in cell.stats for cell in cells)
    header = ["shape", "type", OURS, *peers, *(f"{peer} / {OURS}" for peer in peers)]
    title = f"Backward on {chip}: microseconds (TFLOP/s), modelled"
    return table(title, header, [_row(cell, peers) for cell in cells])


def summary(results: Results) -> str:
    return judge("The backward's targets", BACKWARD_TARGETS, results)


def markdown(results: Results) -> str:
    tables = [summary(results), *(_speeds(results, chip) for chip in CHIPS)]
    return "\n".join(table for table in tables if table)
