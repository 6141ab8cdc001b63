"""Puts attn's kernels, Triton's, IREE's and AITER's through the same simulator, and checks each."""

import argparse
import fnmatch
import functools
import json
import os
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import asdict
from pathlib import Path

from bench import backward_tables, compile_cost, ours, tables
from bench.aiter import contest, kernels
from bench.data import Inputs
from bench.peers import aiter_peer, iree_peer, launch, triton_search
from bench.results import OURS, PEERS, Cell, Results, seconds
from bench.shapes import BACKWARD, CHIPS, DECODE, MODELS, PREFILL, SHAPES, TYPES, Shape
from bench.tools import ROOT, Failed, Json, Refused, Wrong, tool

EXTRAS = ("guards", "mixed", "uneven", "fp8", "published", "compile")
DOCS = ROOT / "docs" / "performance.md"
MARKER = "<!-- `make bench` writes the rest of this section. -->\n"
BACKWARD_MARKER = "<!-- `make bench-backward` writes the rest of this section. -->\n"


def _parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    add = parser.add_argument
    add("--backward", action="store_true", help="the backward's shapes, and not the forward's")
    add("--chips", nargs="+", choices=CHIPS, default=CHIPS)
    add("--types", nargs="+", choices=TYPES, help="by default, each shape's own")
    add("--compilers", nargs="+", choices=(OURS, *PEERS), help="AITER only with --aiter")
    add("--aiter", type=Path, help="a checkout of ROCm/aiter")
    listed = " ".join([*SHAPES, *EXTRAS])
    add("--shapes", nargs="+", default=["*"], help=f"names or patterns, of: {listed}")
    add("--options", default="", help="pipeline options for attn")
    add("--jobs", type=int, default=os.cpu_count())
    add("--output", type=Path, default=tool("").parent / "bench", help="tables, chart, profiles")
    add("--docs", action="store_true", help="also put the summary and the chart into docs/")
    request = parser.parse_args()
    names = [*(shape.name for shape in PREFILL + MODELS + DECODE), *EXTRAS]
    if request.backward:
        names = [shape.name for shape in BACKWARD]
        request.shapes = [f"backward-{p.removeprefix('backward-')}" for p in request.shapes]
    for pattern in request.shapes:
        if not fnmatch.filter(names, pattern):
            parser.error(f"no shape matches {pattern!r}")
    if request.compilers is None:
        left_out = {"AITER": not request.aiter, "IREE": request.backward}
        request.compilers = [name for name in (OURS, *PEERS) if not left_out.get(name)]
    if request.backward and "IREE" in request.compilers:
        parser.error("IREE has no backward")
    if ("AITER" in request.compilers) != bool(request.aiter):
        parser.error("AITER runs if, and only if, --aiter names a checkout")
    if request.jobs < 1:
        parser.error("--jobs must be at least 1")
    request.shapes = [n for n in names if any(fnmatch.fnmatch(n, p) for p in request.shapes)]
    return request


def _problems(request: argparse.Namespace) -> list[tuple[Shape, str]]:
    shapes = [SHAPES[name] for name in request.shapes if name in SHAPES]
    return [(shape, element) for shape in shapes for element in request.types or shape.types]


def _measure(request: argparse.Namespace, compiler: str, inputs: Inputs, chip: str) -> Json:
    if compiler == "Triton":
        return triton_search.best(inputs, chip)
    if compiler == "AITER":
        return launch.measure(inputs, chip, aiter_peer.attention(request.aiter, inputs, chip))
    if compiler == "IREE":
        try:
            return launch.measure(inputs, chip, iree_peer.attention(inputs, chip))
        except Wrong as error:  # A fault of its own, which docs/performance.md describes.
            raise Refused("wrong result") from error
    profile = request.output / f"{chip}-{inputs.shape.name}-{inputs.element}.txt"
    return ours.measure(inputs, chip, request.options, profile)


def _run_problem(request: argparse.Namespace, problem: tuple[Shape, str]) -> Results:
    """All chips and compilers share the problem's input files."""
    shape, element = problem
    results = Results([Cell(chip, shape.name, element) for chip in request.chips])
    with tempfile.TemporaryDirectory() as directory:
        inputs = Inputs(shape, element, Path(directory))
        for cell in results.cells:
            for compiler in request.compilers:
                where = f"{cell.chip} {shape.name} {element} {compiler}"
                try:
                    cell.stats[compiler] = _measure(request, compiler, inputs, cell.chip)
                except Refused as refusal:
                    cell.notes[compiler] = str(refusal)
                except Failed as failure:
                    cell.notes[compiler] = "FAILED"
                    results.failures.append(f"{where}: {failure}")
                outcome = (
                    cell.notes.get(compiler) or f"{1e6 * seconds(cell.stats[compiler]):.0f} us"
                )
                print(f"{where}: {outcome}", file=sys.stderr, flush=True)
    return results


def _search_triton(request: argparse.Namespace, chip: str) -> list[str]:
    """Done first, so that no two processes search the same grid."""
    try:
        for shape, element in _problems(request):
            for kernel in triton_search.kernels(shape):
                triton_search.finalists(shape, element, chip, kernel)
    except Failed as failure:
        return [f"{chip} Triton: {failure}"]
    return []


def _run_extra(
    request: argparse.Namespace,
    results: Results,
    shape: Shape,
    measure: Callable[[Inputs, str, str], dict[str, Json]],
) -> dict[str, dict[str, Json]]:
    figures = {}
    with tempfile.TemporaryDirectory() as directory:
        for chip in request.chips:
            try:
                figures[chip] = measure(
                    Inputs(shape, "f16", Path(directory)), chip, request.options
                )
            except Failed as failure:
                results.failures.append(f"{chip} {shape.name}: {failure}")
    return figures


def _run(request: argparse.Namespace) -> Results:
    results = Results()
    with ProcessPoolExecutor(request.jobs) as pool:
        if "Triton" in request.compilers:
            for failures in pool.map(functools.partial(_search_triton, request), request.chips):
                results.failures += failures
        for part in pool.map(functools.partial(_run_problem, request), _problems(request)):
            results.cells += part.cells
            results.failures += part.failures
        if "published" in request.shapes and {OURS, "AITER"} <= {*request.compilers}:
            chips = [chip for chip in request.chips if chip in kernels.CHIPS]
            measure = functools.partial(contest.measure, request.aiter, options=request.options)
            results.published = dict(zip(chips, pool.map(measure, chips), strict=True))
    extras = request.shapes if OURS in request.compilers else []
    if "guards" in extras:
        results.guards = _run_extra(request, results, SHAPES["padded-4k-d128"], ours.measure_guards)
    if "mixed" in extras:
        results.mixed = _run_extra(request, results, ours.MIXED, ours.measure_mixed)
    if "uneven" in extras:
        results.uneven = _run_extra(request, results, ours.MIXED, ours.measure_uneven)
    if "fp8" in extras:
        results.fp8 = _run_extra(request, results, SHAPES["full-4k-d128"], ours.measure_fp8)
    if "compile" in extras:  # Last and alone, because it is timed.
        results.compile_cost = _run_extra(
            request, results, compile_cost.SHAPE, compile_cost.measure
        )
    return results


def main() -> int:
    request = _parse()
    request.output.mkdir(parents=True, exist_ok=True)
    results = _run(request)
    report = backward_tables if request.backward else tables
    text = report.markdown(results)
    print(text)
    path = request.output / ("backward" if request.backward else "results")
    path.with_suffix(".json").write_text(json.dumps({"version": 1} | asdict(results)))
    path.with_suffix(".md").write_text(text)
    for failure in results.failures:
        print(f"FAILED {failure}", file=sys.stderr)
    if len(request.shapes) > 1 and not request.backward:
        from bench import chart  # Importing Matplotlib takes longer than one cell does.

        chart.draw(results, request.output / "prefill.svg")
        if request.docs and not results.failures:
            chart.draw(results, DOCS.with_name("prefill.svg"))
    if request.docs and not results.failures:
        tables.rewrite(
            DOCS, BACKWARD_MARKER if request.backward else MARKER, report.summary(results)
        )
    return 1 if results.failures else 0


if __name__ == "__main__":
    sys.exit(main())
