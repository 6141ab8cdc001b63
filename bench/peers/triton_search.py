"""Finds Triton's best configuration: over a grid on one shape, then of the finalists on each.

The grid runs on one shape for each `d_head` that is a power of two, and its best two tiles are
refined. In the other type the leaders are ranked again. Each shape takes the best of the finalists:
two tiles, and a shorter one if both are tall. Any other `d_head` tries those of both its
neighbours. Decode has its own grid, and each of the backward's kernels a search of its own.

A finalist whose loop bounds the sampler cannot follow is left out. So is one whose wave passes the
simulator's limit of instructions, as where RDNA widens fp8 in software. Two faults are timed with
their check off: on gfx950, ping-pong with a deep pipeline reads LDS one barrier before the later
waves wait for their copies; and on gfx90a, LLVM counts a branch that is not taken as a wait state.
"""

import contextlib
import functools
import tempfile
from dataclasses import asdict, replace
from pathlib import Path

from bench.data import Inputs
from bench.peers import triton_peer
from bench.peers.launch import add_stats, measure
from bench.peers.triton_peer import BACKWARD_KERNELS, UNITS, Config
from bench.results import seconds
from bench.shapes import MODELS, PREFILL, SHAPES, Shape
from bench.tools import Json, Refused, cached, model_digest

# (rows, keys, warps)
WAVE64_TILES = [(128, 64, 4), (128, 32, 4), (256, 64, 8), (256, 32, 8), (128, 128, 4)]
WAVE32_TILES = [(128, 32, 8), (128, 64, 8), (64, 32, 4), (64, 64, 4), (128, 16, 8), (128, 32, 4)]
WIDE_HEAD_TILES = {
    256: [(128, 32, 4), (128, 64, 4), (128, 32, 8), (128, 64, 8), (64, 32, 4), (64, 16, 4)],
    512: [(32, 32, 4), (64, 16, 4), (64, 32, 4), (64, 32, 8), (128, 16, 8)],
    1024: [(16, 16, 4), (32, 16, 4), (32, 16, 8), (32, 32, 8), (64, 16, 4)],
}
DECODE_TILES = [(16, 64, 4), (16, 32, 2), (16, 128, 4)]
WAVE64_BACKWARD_TILES = [
    *((128, 32, 4), (128, 64, 4), (256, 32, 8), (256, 64, 8)),
    *((64, 32, 4), (64, 64, 4), (128, 32, 8)),
]
WAVE32_BACKWARD_TILES = [
    *((64, 16, 4), (64, 32, 4), (128, 16, 8), (128, 32, 8), (128, 64, 8)),
    (32, 32, 4),
]
FINALISTS = 2
FORWARD = "forward"


def kernels(shape: Shape) -> tuple[str, ...]:
    return BACKWARD_KERNELS if shape.backward else (FORWARD,)


def _backward_grid(chip: str) -> list[Config]:
    if not chip.startswith("gfx9"):
        return [Config(*tile, stages=1) for tile in WAVE32_BACKWARD_TILES]
    # The largest instruction that gives each warp rows of its own.
    return [
        Config(rows, keys, warps, 2 if chip == "gfx950" else 1, matrix_size=rows // warps)
        for rows, keys, warps in WAVE64_BACKWARD_TILES
    ]


def _grid(shape: Shape, chip: str) -> list[Config]:
    if shape.backward:
        return _backward_grid(chip)
    if shape.decode:
        return [Config(*tile, stages) for tile in DECODE_TILES for stages in (1, 2)]
    if shape.d_head in WIDE_HEAD_TILES:
        return [Config(*tile, stages=1) for tile in WIDE_HEAD_TILES[shape.d_head]]
    if chip.startswith("gfx9"):
        return [Config(*tile, stages, waves_per_eu=2) for tile in WAVE64_TILES for stages in (1, 2)]
    return [Config(*tile, stages=1) for tile in WAVE32_TILES]


def _refinements(shape: Shape, chip: str) -> list[Json]:
    """Changes that are tried one after another, and kept if they help."""
    if shape.decode or shape.d_head > 256:
        return []
    common: list[Json] = [{"scheduler": "iterative-ilp"}]
    if shape.d_head == 256:
        smaller: list[Json] = [{"matrix_size": 16}] if chip.startswith("gfx9") else []
        return [{"stages": 2}, *smaller, *common]
    if shape.backward and chip.startswith("gfx9"):
        own: list[Json] = [{"stages": 1}, {"stages": 3}]
        if chip != "gfx950":
            own = [{"kpack": 2}, {"stages": 2}]
        return [{"waves_per_eu": 2}, *own, {"matrix_size": 16}, *common]
    if not shape.backward:
        common.insert(0, {"early_v": True})
    if not chip.startswith("gfx9"):
        return [{"stages": 2}, {"waves_per_eu": 6}, *common]
    deeper: list[Json] = [{"stages": 3}, {"stages": 4}] if chip == "gfx950" else [{"kpack": 2}]
    return [*deeper, {"matrix_size": 16}, {"waves_per_eu": 3}, *common]


def _split_counts(shape: Shape, chip: str) -> list[int]:
    """Enough for about two workgroups on each unit, and for about eight."""
    kv_heads = shape.batch_size * shape.n_kv_head
    wanted = (-(-per_unit * UNITS[chip] // kv_heads) for per_unit in (2, 8))
    return sorted({min(1 << (count - 1).bit_length(), shape.n_ctx // 128) for count in wanted})


def _measure(inputs: Inputs, chip: str, config: Config, kernel: str) -> Json:
    if kernel != FORWARD:
        return measure(inputs, chip, [triton_peer.backward(inputs, chip, config, kernel)])
    if not inputs.shape.decode:
        return measure(inputs, chip, triton_peer.prefill(inputs, chip, config))
    results = (
        measure(inputs, chip, triton_peer.decode(inputs, chip, config, splits))
        for splits in _split_counts(inputs.shape, chip)
    )
    return min(results, key=seconds)


def _search(
    inputs: Inputs, chip: str, kernel: str, grid: list[Config], changes: list[Json]
) -> Json:
    times: dict[Config, float] = {}

    @functools.cache
    def score(config: Config) -> float:
        with contextlib.suppress(Refused):
            times[config] = seconds(_measure(inputs, chip, config, kernel))
        return times.get(config, float("inf"))

    for best in _tiles(sorted(grid, key=score))[:FINALISTS]:
        for change in changes:
            best = min(best, replace(best, **change), key=score)
    return {"ranking": [asdict(config) for config in sorted(times, key=lambda c: times[c])]}


def _tiles(ranking: list[Config]) -> list[Config]:
    best: dict[tuple[int, int], Config] = {}
    for config in ranking:
        best.setdefault((config.rows, config.keys), config)
    return list(best.values())


def _finalists(ranking: list[Config]) -> list[Config]:
    """Masks need registers and short problems small tiles, so other shapes may like another."""
    tiles = _tiles(ranking)
    shorter = [config for config in tiles if config.rows <= 128]
    return list(dict.fromkeys(tiles[:FINALISTS] + shorter[:1]))


def _searched_shapes(shape: Shape) -> list[Shape]:
    if shape.decode:
        kind = f"{'paged' if shape.page else 'flat'}{'-fp8' * shape.fp8_cache}"
        return [SHAPES[f"decode-b64-8k-{kind}"]]
    if shape.backward:
        return [SHAPES[f"backward-full-4k-d{shape.d_head}"]]
    searched = {each.d_head: each for each in PREFILL + MODELS if each.d_head in WIDE_HEAD_TILES}
    searched |= {d_head: SHAPES[f"full-4k-d{d_head}"] for d_head in (64, 128)}
    return [searched[size] for size in sorted(searched) if size / 2 < shape.d_head < 2 * size]


def ranking(shape: Shape, element: str, chip: str, kernel: str) -> list[Config]:
    """Of one of the searched shapes."""
    searched_type = shape.types[-1]
    if element == searched_type or shape.backward:
        grid, changes = _grid(shape, chip), _refinements(shape, chip)
    elif shape.decode:
        return ranking(shape, searched_type, chip, kernel)
    else:
        first = ranking(shape, searched_type, chip, kernel)
        grid, changes = list(dict.fromkeys(first[:3] + _finalists(first))), []

    def search() -> Json:
        with tempfile.TemporaryDirectory() as directory:
            return _search(Inputs(shape, element, Path(directory)), chip, kernel, grid, changes)

    versions = (triton_peer.compiler_digest(), model_digest())
    key = (*versions, shape, element, chip, kernel, grid, changes)
    return [Config(**config) for config in cached(key, search)["ranking"]]


def finalists(shape: Shape, element: str, chip: str, kernel: str) -> list[Config]:
    rankings = [
        ranking(each, element if each.d_head == shape.d_head else each.types[-1], chip, kernel)
        for each in _searched_shapes(shape)
    ]
    return list(dict.fromkeys(config for each in rankings for config in _finalists(each)))


def _best_kernel(inputs: Inputs, chip: str, kernel: str) -> Json:
    results: list[Json] = []
    refusal = Refused("cannot compile")
    for config in finalists(inputs.shape, inputs.element, chip, kernel):
        try:
            results.append(_measure(inputs, chip, config, kernel) | {"config": asdict(config)})
        except Refused as error:
            refusal = error
    if not results:
        raise refusal
    return min(results, key=seconds)


def best(inputs: Inputs, chip: str) -> Json:
    parts = {kernel: _best_kernel(inputs, chip, kernel) for kernel in kernels(inputs.shape)}
    if not inputs.shape.backward:
        return parts[FORWARD]
    return add_stats([*parts.values()]) | {
        "config": {kernel: part["config"] for kernel, part in parts.items()},
        "findings": {k: v for part in parts.values() for k, v in part.get("findings", {}).items()},
    }
