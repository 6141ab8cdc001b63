"""The results as Markdown."""

from collections.abc import Sequence
from pathlib import Path

from bench.results import OURS, PEERS, Cell, Results, main_loop, seconds
from bench.shapes import CHIPS
from bench.targets import TARGETS, Target, Verdict, loop_instructions
from bench.tools import write_whole


def table(title: str, header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    if not rows:
        return ""
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    lines = [
        "| " + " | ".join(text.ljust(width) for text, width in zip(row, widths, strict=True)) + " |"
        for row in (header, ["-" * width for width in widths], *rows)
    ]
    return f"### {title}\n\n" + "\n".join(lines) + "\n"


def rewrite(page: Path, marker: str, text: str) -> None:
    """Replaces what follows the marker, up to the page's next section."""
    before, _, old = page.read_text("utf-8").partition(marker)
    _, heading, after = old.partition("\n## ")
    write_whole(page, f"{before}{marker}\n{text}{heading}{after}".encode())


def _verdict(verdict: Verdict | None) -> str:
    if verdict is None:
        return ""
    figure, met = verdict
    return f"{figure} **missed**" if met is False else figure


def judge(title: str, targets: Sequence[Target], results: Results) -> str:
    judged = {chip: [target.judge(results, chip) for target in targets] for chip in CHIPS}
    chips = [chip for chip in CHIPS if any(judged[chip])]
    rows = [
        [target.what, target.kind, target.goal, *(_verdict(judged[chip][row]) for chip in chips)]
        for row, target in enumerate(targets)
        if any(judged[chip][row] for chip in chips)
    ]
    return table(title, ["what", "kind", "target", *chips], rows)


def speed(cell: Cell, compiler: str) -> str:
    if compiler not in cell.stats:
        return cell.notes.get(compiler, "")
    work = cell.shape.cache_bytes / 1e9 if cell.shape.decode else cell.shape.flops / 1e12
    return f"{1e6 * cell.time_of(compiler):,.0f} ({cell.per_second(compiler, work):.0f})"


def _row(cell: Cell) -> list[str]:
    ratios = [f"{ratio:.2f}" if ratio else "" for ratio in (cell.ratio, cell.ceiling)]
    speeds = [speed(cell, compiler) for compiler in (OURS, *PEERS)]
    return [cell.name, cell.element, *speeds, *ratios]


def _speeds(results: Results, chip: str, decode: bool) -> str:
    rows = [_row(c) for c in results.cells if c.chip == chip and c.shape.decode == decode]
    kind, rate = ("Decode", "GB/s of cache") if decode else ("Prefill", "TFLOP/s")
    title = f"{kind} on {chip}: microseconds ({rate}), modelled"
    return table(title, ["shape", "type", OURS, *PEERS, "best peer / attn", "ceiling"], rows)


def _guards(results: Results) -> str:
    rows = [
        [
            chip,
            guard,
            f"{loop_instructions(stats):.0f}",
            f"{stats['instructions'] / runs['none']['instructions'] - 1:+.2%}",
            f"{seconds(stats) / seconds(runs['none']) - 1:+.2%}",
            f"{main_loop(stats)['matrix_busy']:.0%}",
        ]
        for chip, runs in results.guards.items()
        for guard, stats in runs.items()
    ]
    counted = ["key loop's instructions, counted", "kernel's instructions, counted"]
    header = ["chip", "guard", *counted, "time, modelled", "matrix core busy, modelled"]
    return table("What guards cost, on padded-4k-d128 in f16", header, rows)


def _mixed(results: Results) -> str:
    parts = ["together", "prefill", "decodes"]
    rows = [
        [chip, *(f"{1e6 * seconds(runs[part]):,.0f}" for part in parts)]
        for chip, runs in results.mixed.items()
    ]
    title = "A 2k-token prefill and 255 decodes: microseconds, modelled"
    return table(title, ["chip", *parts], rows)


def _compile_cost(results: Results) -> str:
    rows = [
        [chip, *(f"{c['seconds']:.2f} s, {c['megabytes']:.0f} MB" for c in costs.values())]
        for chip, costs in results.compile_cost.items()
    ]
    return table("Compiling causal-4k-d128 in f16, measured", ["chip", OURS, "Triton"], rows)


def _published(results: Results) -> list[str]:
    return [
        table(
            f"AITER's published shapes on {chip}: microseconds, modelled",
            ["shape", OURS, "AITER", "AITER / attn"],
            [
                [name, *(f"{t[x] / 1e3:,.0f}" for x in t), f"{t['AITER'] / t[OURS]:.2f}"]
                for name, t in shapes.items()
            ],
        )
        for chip, shapes in results.published.items()
    ]


def summary(results: Results) -> str:
    return judge("Targets", TARGETS, results)


def markdown(results: Results) -> str:
    tables = [summary(results), _guards(results), _mixed(results), _compile_cost(results)]
    tables += [_speeds(results, chip, decode) for decode in (False, True) for chip in CHIPS]
    return "\n".join(table for table in tables + _published(results) if table)
