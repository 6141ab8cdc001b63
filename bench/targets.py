"""The figures by which attn is judged, each against its target."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from statistics import geometric_mean

from bench.results import (
    OURS,
    Cell,
    Results,
    least_seconds,
    longest_launch,
    main_loop,
    seconds,
    valu_per_score,
)
from bench.shapes import CHIPS, DECODE, MODELS, PREFILL, TYPICAL, Shape
from bench.tools import Json

NEAR_CEILING = 1.05  # This close to the chip's limits, any target of speed is met.
LARGE_CACHE = 256 << 20

Verdict = tuple[str, bool | None]  # A figure, and whether it meets its goal if the chip has one.
Judge = Callable[[Results, str], Verdict | None]  # For a chip; None if the run left it out.


@dataclass(frozen=True)
class Target:
    what: str
    kind: str
    goal: str
    judge: Judge


def _cells(results: Results, chip: str, decode: bool | None = None) -> list[Cell]:
    ours = [cell for cell in results.cells if cell.chip == chip and OURS in cell.stats]
    return [cell for cell in ours if decode in (None, cell.shape.decode)]


def _at_most(figures: Iterable[float], limit: float | None, form: str) -> Verdict:
    worst = max(figures)
    return format(worst, form), None if limit is None else worst <= limit


def _at_least(figures: Iterable[float], limit: float | None, form: str) -> Verdict:
    worst = min(figures)
    return format(worst, form), None if limit is None else worst >= limit


def _ratios(results: Results, chip: str, shapes: list[Shape]) -> list[tuple[float, float]]:
    cells = [cell for cell in _cells(results, chip) if cell.shape in shapes]
    return [(cell.ratio, cell.ceiling) for cell in cells if cell.ratio and cell.ceiling]


def _mean_ratio(shapes: list[Shape], goals: dict[str, float]) -> Judge:
    def judge(results: Results, chip: str) -> Verdict | None:
        if not (pairs := _ratios(results, chip, shapes)):
            return None
        ratio, ceiling = (geometric_mean(column) for column in zip(*pairs, strict=True))
        met = ratio >= min(goals[chip], ceiling / NEAR_CEILING) if goals else None
        return f"{ratio:.2f} ({ceiling:.2f})", met

    return judge


def _lowest_ratio(shapes: list[Shape]) -> Judge:
    def judge(results: Results, chip: str) -> Verdict | None:
        if not (pairs := _ratios(results, chip, shapes)):
            return None
        met = all(ratio >= min(1, ceiling / NEAR_CEILING) for ratio, ceiling in pairs)
        return "{:.2f} ({:.2f})".format(*min(pairs)), met

    return judge


def _published(summary: Callable[[list[float]], float], goal: float) -> Judge:
    def judge(results: Results, chip: str) -> Verdict | None:
        ratios = [t["AITER"] / t[OURS] for t in results.published.get(chip, {}).values()]
        return _at_least([summary(ratios)], goal, ".2f") if ratios else None

    return judge


def _share_of_typical(name: str) -> Judge:
    def judge(results: Results, chip: str) -> Verdict | None:
        cells = [cell for cell in _cells(results, chip) if cell.element == "f16"]
        rates = {cell.name: cell.per_second(OURS, cell.shape.flops) for cell in cells}
        if name not in rates or TYPICAL not in rates:
            return None
        return _at_least([rates[name] / rates[TYPICAL]], 0.7, ".2f")

    return judge


def _against(peer: str, summary: Callable[[list[float]], float], goal: float | None) -> Judge:
    """The peer's time over ours, on the shapes that it runs."""

    def judge(results: Results, chip: str) -> Verdict | None:
        cells = [cell for cell in _cells(results, chip) if peer in cell.stats]
        ratios = [seconds(cell.stats[peer]) / seconds(cell.stats[OURS]) for cell in cells]
        return _at_least([summary(ratios)], goal, ".2f") if ratios else None

    return judge


def _typical(results: Results, chip: str) -> list[Cell]:
    return [cell for cell in _cells(results, chip) if cell.name == TYPICAL]


def _matrix_busy(results: Results, chip: str) -> Verdict | None:
    busy = [main_loop(cell.stats[OURS])["matrix_busy"] for cell in _typical(results, chip)]
    return _at_least(busy, 0.85 if chip in ("gfx942", "gfx950") else None, ".0%") if busy else None


def _valu(results: Results, chip: str) -> Verdict | None:
    cells = [cell for cell in _typical(results, chip) if cell.element == "f16"]
    counts = [valu_per_score(cell.stats[OURS], 128) for cell in cells]
    return _at_most(counts, {"gfx942": 5.5, "gfx950": 4.5}.get(chip), ".2f") if counts else None


def _worst(figure: Callable[[Cell], float], limit: float, form: str) -> Judge:
    def judge(results: Results, chip: str) -> Verdict | None:
        cells = _cells(results, chip)
        return _at_most(map(figure, cells), limit, form) if cells else None

    return judge


def _conflicts(cell: Cell) -> float:
    loops = longest_launch(cell.stats[OURS])["loops"]
    return float(loops[0]["per_iteration"]["lds_conflict_cycles"]) if loops else 0


def _paired(word: str, other: str, among: str, limit: float) -> Judge:
    """Time of the shapes with `word` in their name over those with `other` in its place."""

    def judge(results: Results, chip: str) -> Verdict | None:
        times = {(c.name, c.element): seconds(c.stats[OURS]) for c in _cells(results, chip)}
        ratios = [
            time / times[name.replace(word, other), element]
            for (name, element), time in times.items()
            if word in name and among in name and (name.replace(word, other), element) in times
        ]
        return _at_most(ratios, limit, ".3f") if ratios else None

    return judge


def _bandwidth(results: Results, chip: str) -> Verdict | None:
    cells = [cell for cell in _cells(results, chip, True) if cell.shape.cache_bytes >= LARGE_CACHE]
    shares = [least_seconds(c.shape, c.machine) / seconds(c.stats[OURS]) for c in cells]
    return _at_least(shares, 0.9, ".0%") if shares else None


def _of(part: str, figure: Callable[[dict[str, Json]], float], limit: float, form: str) -> Judge:
    def judge(results: Results, chip: str) -> Verdict | None:
        variants = getattr(results, part).get(chip)
        return _at_most([figure(variants)], limit, form) if variants else None

    return judge


def loop_instructions(stats: Json) -> float:
    return float(main_loop(stats)["per_iteration"]["instructions"])


def _guards_in_loop(runs: dict[str, Json]) -> float:
    # Rounded, because the rescaling branch is taken in a fraction of the iterations.
    return round(loop_instructions(runs["ours"]) - loop_instructions(runs["none"]))


def _guards_in_kernel(runs: dict[str, Json]) -> float:
    return float(runs["ours"]["instructions"] / runs["none"]["instructions"] - 1)


def _mixed(runs: dict[str, Json]) -> float:
    return seconds(runs["together"]) / (seconds(runs["prefill"]) + seconds(runs["decodes"]))


def _speed_up(part: str, slower: str, faster: str, goal: float, *chips: str) -> Judge:
    """The goal is for these chips, or with none for all."""

    def judge(results: Results, chip: str) -> Verdict | None:
        if not (runs := getattr(results, part).get(chip)):
            return None
        ratio = seconds(runs[slower]) / seconds(runs[faster])
        return _at_least([ratio], goal if chip in chips or not chips else None, ".2f")

    return judge


def _guard_on_each_score(results: Results, chip: str) -> Verdict | None:
    if not (runs := results.guards.get(chip)):
        return None
    return f"{seconds(runs['per score']) / seconds(runs['none']) - 1:.1%}", None


def _compile_time(costs: dict[str, Json]) -> float:
    return float(costs[OURS]["seconds"] / costs["Triton"]["seconds"])


SPILLS = Target(
    "spills, worst shape", "counted", "0", _worst(lambda cell: cell.stats[OURS]["spills"], 0, ".0f")
)

# fmt: off
TARGETS = [
    Target("prefill, best peer's time over ours: geometric mean (ceiling)", "modelled",
           "1.3 on gfx942 and gfx950, else 1.15",
           _mean_ratio(PREFILL, dict.fromkeys(CHIPS, 1.15) | {"gfx942": 1.3, "gfx950": 1.3})),
    Target("the same, lowest shape", "modelled", "1.0", _lowest_ratio(PREFILL)),
    Target("the same, models' shapes: geometric mean", "modelled", "", _mean_ratio(MODELS, {})),
    Target("the same, lowest model", "modelled", "1.0", _lowest_ratio(MODELS)),
    Target("the same, lowest decode", "modelled", "1.0", _lowest_ratio(DECODE)),
    Target("AITER's default build over ours, published shapes: geometric mean", "modelled", "1.1",
           _published(geometric_mean, 1.1)),
    Target("the same, lowest shape", "modelled", "1.0", _published(min, 1)),
    Target("`d_head` 512, share of our rate on full-4k-d128", "modelled", "0.7",
           _share_of_typical("vae-4k-d512")),
    Target("the same, `d_head` 1024", "modelled", "0.7", _share_of_typical("full-512-d1024")),
    Target("matrix core busy in the main loop of full-4k-d128", "modelled",
           "85% on gfx942 and gfx950", _matrix_busy),
    Target("VALU instructions a score in that loop, f16", "counted",
           "5.5 on gfx942, 4.5 on gfx950", _valu),
    SPILLS,
    Target("LDS conflict cycles in an iteration of the main loop, worst shape", "counted", "0",
           _worst(_conflicts, 0, ".0f")),
    Target("instructions that guards add to the key loop", "counted", "0",
           _of("guards", _guards_in_loop, 0, ".0f")),
    Target("instructions that guards add to the kernel", "counted", "0.5%",
           _of("guards", _guards_in_kernel, 0.005, ".2%")),
    Target("time that a guard on each score would add", "modelled", "", _guard_on_each_score),
    Target("causal over full time at 4k tokens, worst shape", "modelled", "0.56",
           _paired("causal", "full", "-4k-", 0.56)),
    Target("decode, share of the reachable bandwidth from 256 MiB of cache, worst shape",
           "modelled", "90%", _bandwidth),
    Target("decode, paged over flat time, worst shape", "modelled", "1.05",
           _paired("paged", "flat", "decode", 1.05)),
    Target("a prefill with 255 decodes in one launch, over the two apart", "modelled", "1.05",
           _of("mixed", _mixed, 1.05, ".2f")),
    Target("uneven requests' speed over that of even ones", "modelled", "0.9",
           _speed_up("uneven", "even", "uneven", 0.9)),
    Target("fp8's speed over bf16's on full-4k-d128", "modelled", "1.5, where fp8 is multiplied",
           _speed_up("fp8", "bf16", "fp8", 1.5, "gfx942", "gfx950", "gfx1201")),
    Target("the same for int8 q and k", "modelled", "1.5, likewise",
           _speed_up("fp8", "bf16", "int8", 1.5, "gfx942", "gfx950", "gfx1201")),
    Target("compile time over Triton's", "measured", "0.5",
           _of("compile_cost", _compile_time, 0.5, ".2f")),
    Target("compile memory, MB", "measured", "300",
           _of("compile_cost", lambda costs: costs[OURS]["megabytes"], 300, ".0f")),
]
BACKWARD_TARGETS = [
    Target("Triton's time over ours: geometric mean", "modelled", "1.15",
           _against("Triton", geometric_mean, 1.15)),
    Target("the same, lowest shape", "modelled", "", _against("Triton", min, None)),
    Target("AITER's time over ours: geometric mean", "modelled", "0.9",
           _against("AITER", geometric_mean, 0.9)),
    Target("the same, lowest shape", "modelled", "", _against("AITER", min, None)),
    SPILLS,
]
# fmt: on
