"""Runs a peer's unmodified code object in the simulator."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from bench import gradients
from bench.data import Inputs, check
from bench.tools import Failed, Json, Refused, cached, model_digest, run, tool

# A buffer, a table of pointers to buffers, an i32, an f32 or a null pointer.
Argument = Path | tuple[Path, ...] | int | float | None


@dataclass(frozen=True)
class Launch:
    code_object: Path
    grid: Sequence[int]
    block: int
    dynamic_lds: int
    arguments: Sequence[Argument]
    outputs: Sequence[Path]  # The buffers that it writes, in place.
    gradients: Sequence[Path] = ()  # Those of them in which one workgroup finishes a row.

    def spell(self, argument: Argument) -> str:
        if isinstance(argument, Path):
            return f"{'inout' if argument in self.outputs else 'in'}:{argument}"
        if isinstance(argument, tuple):
            return f"pointers:{','.join(map(str, argument))}"
        if argument is None:
            return "null"
        return f"{'f32' if isinstance(argument, float) else 'i32'}:{argument}"


def simulate(launch: Launch, *flags: object) -> str:
    grid = ",".join(map(str, launch.grid))
    sizes = ("--grid", grid, "--block", launch.block, "--lds", launch.dynamic_lds)
    arguments = [part for value in launch.arguments for part in ("--arg", launch.spell(value))]
    return run(tool("attn-sim"), launch.code_object, *sizes, *arguments, *flags)


def statistics(launch: Launch, *flags: object) -> Json:
    stats: Json = json.loads(simulate(launch, "--stats", "-", *flags))
    return stats


def add_stats(parts: Sequence[Json]) -> Json:
    """Of launches that follow each other. Totals that are not used are the first one's."""
    totals = ("modelled_cycles", "modelled_nanoseconds", "global_bytes_read")
    launches = [launch for part in parts for launch in part["launches"]]
    return (
        parts[0]
        | {key: sum(part[key] for part in parts) for key in totals}
        | {"launches": launches}
    )


# What each optional check's reports start with.
REPORTS = {
    "missing wait state: ": "wait-states",
    "missing wait: ": "waits",
    "LDS race: ": "lds-races",
    "uninitialised LDS: ": "uninitialised-lds",
    "global race: ": "global-races",
    "buffer offset wraps: ": "offset-wrap",
}


def simulate_past_findings(
    launch: Launch, reset: Callable[[], object], *flags: object
) -> dict[str, str]:
    """Turns off each check that the kernel fails, and only those. `reset` undoes a launch that was
    cut short. Returns what each of those checks reported."""
    findings: dict[str, str] = {}
    while True:
        try:
            simulate(launch, *flags, *(f"--skip-check={check}" for check in findings))
        except Failed as failure:
            check = next((c for start, c in REPORTS.items() if f"': {start}" in str(failure)), None)
            if check is None or check in findings:
                raise
            findings[check] = str(failure).removeprefix("attn-sim: error: ")
            reset()
        else:
            return findings


def _sample(launch: Launch, *flags: object) -> dict[str, str]:
    """A peer that fails a check is still timed, since leaving out its fastest kernel would flatter
    attn. Its result must still be right."""
    try:
        return simulate_past_findings(launch, lambda: None, *flags)
    except Failed as failure:
        if "cannot sample" in str(failure):
            raise Refused("cannot sample") from failure
        if "runaway loop" in str(failure):
            raise Refused("too long to simulate") from failure
        raise


def _run_and_check(inputs: Inputs, chip: str, launches: list[Launch]) -> Json:
    path = inputs.directory / "stats.json"
    first, *rest = launches
    findings = _sample(first, "--stats", path, "--sample-columns" if rest else "--sample")
    stats = add_stats([json.loads(path.read_text()), *map(statistics, rest)])
    check(inputs, chip, launches[-1].outputs[0], sampled=True)
    return stats | ({"findings": findings} if findings else {})


def _run_and_check_backward(inputs: Inputs, chip: str, launches: list[Launch]) -> Json:
    path = inputs.directory / "stats.json"
    parts = []
    findings: dict[str, str] = {}
    for launch in launches:
        findings |= _sample(launch, "--stats", path, "--sample")
        parts.append(json.loads(path.read_text()))
        for gradient in launch.gradients:
            gradients.check(inputs, chip, gradient, sampled=True)
    return add_stats(parts) | ({"findings": findings} if findings else {})


def measure(inputs: Inputs, chip: str, launches: list[Launch]) -> Json:
    """The --stats of a sampled run whose result NumPy confirms."""
    kernels = [(launch.code_object.read_bytes(), tuple(launch.grid)) for launch in launches]
    key = (model_digest(), inputs.shape, inputs.element, kernels)
    run_and_check = _run_and_check_backward if inputs.shape.backward else _run_and_check
    return cached(key, lambda: run_and_check(inputs, chip, launches))
