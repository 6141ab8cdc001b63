"""What a run found, and the figures that follow from it."""

from dataclasses import dataclass, field

from bench.shapes import SHAPES, Shape
from bench.tools import Json

OURS = "attn"
PEERS = ("Triton", "IREE", "AITER")
REACHED_BANDWIDTH, LAUNCH_SECONDS = 0.79, 2e-6  # As in the time model.


def cycles(stats: Json) -> float:
    return float(stats["modelled_cycles"])


def seconds(stats: Json) -> float:
    return float(stats["modelled_nanoseconds"]) / 1e9


def longest_launch(stats: Json) -> Json:
    launch: Json = max(stats["launches"], key=lambda launch: launch["modelled_cycles"])
    return launch


def main_loop(stats: Json) -> Json:
    """Of the longest kernel, the loop that takes most time."""
    loop: Json = longest_launch(stats)["loops"][0]
    return loop


def wave_size(machine: Json) -> int:
    return 64 if machine["matrix_blocked_cycles"] else 32


def valu_per_score(stats: Json, d_head: int) -> float:
    iteration = main_loop(stats)["per_iteration"]
    scores_per_lane = iteration["matrix_flops"] / (4 * d_head * wave_size(stats["machine"]))
    return float(iteration["valu_instructions"] / scores_per_lane)


def _issue_cycles(shape: Shape, machine: Json) -> float:
    """For one score in each lane of a wave: both products, an exp, and half an instruction each
    for the maximum, the scaling, the sum and the conversion."""
    rate, blocked = machine["flops_16_bit_per_simd_cycle"], machine["matrix_blocked_cycles"]
    matrix = 2 * (shape.d_head + shape.d_value) * wave_size(machine) / rate
    if not blocked:  # Nothing overlaps a WMMA, but exp has a unit of its own.
        return float(matrix + 3 * machine["vector_cycles"])
    vector = 2 * machine["vector_cycles"] + machine["transcendental_cycles"]
    longest_instruction = max(32, 2 * 32 * 32 * 8 / rate)
    return float(max(matrix, matrix * blocked / longest_instruction + vector))


def least_seconds(shape: Shape, machine: Json) -> float:
    """No kernel beats the chip's issue rates at its peak clock, or its reachable bandwidth."""
    rows = shape.batch_size * shape.n_head * shape.n_ctx_q
    queries_and_results = 2 * rows * (shape.d_head + shape.d_value)
    bandwidth = REACHED_BANDWIDTH * 1e9 * machine["gigabytes_per_second"]
    memory = (shape.cache_bytes + queries_and_results) / bandwidth
    issue = _issue_cycles(shape, machine) * shape.scores / (wave_size(machine) * machine["simds"])
    return float(max(memory, issue / (1e6 * machine["megahertz"])))


@dataclass
class Cell:
    """One problem on one chip. For each compiler: its --stats, or why it has none."""

    chip: str
    name: str
    element: str
    stats: dict[str, Json] = field(default_factory=dict)
    notes: dict[str, str] = field(default_factory=dict)

    @property
    def shape(self) -> Shape:
        return SHAPES[self.name]

    @property
    def machine(self) -> Json:
        machine: Json = next(iter(self.stats.values()))["machine"]
        return machine

    def time_of(self, compiler: str) -> float:
        """With a floor, since a sample of a ragged last tile counts too few bytes for the rest."""
        return max(seconds(self.stats[compiler]), least_seconds(self.shape, self.machine))

    @property
    def best_peer(self) -> float | None:
        """Its time. Another peer is no stand-in for one that failed."""
        times = [self.time_of(peer) for peer in PEERS if peer in self.stats]
        return min(times) if times and "FAILED" not in self.notes.values() else None

    @property
    def ratio(self) -> float | None:
        peer = self.best_peer
        return peer / self.time_of(OURS) if peer and OURS in self.stats else None

    @property
    def ceiling(self) -> float | None:
        """The ratio that a kernel at the chip's peak rates would have, if power were no limit."""
        peer = self.best_peer
        return peer / least_seconds(self.shape, self.machine) if peer else None

    def per_second(self, compiler: str, amount: float) -> float:
        return float(amount / self.time_of(compiler))


@dataclass
class Results:
    """Each but `cells` maps a chip to its variants' figures."""

    cells: list[Cell] = field(default_factory=list)
    guards: dict[str, dict[str, Json]] = field(default_factory=dict)
    mixed: dict[str, dict[str, Json]] = field(default_factory=dict)
    uneven: dict[str, dict[str, Json]] = field(default_factory=dict)
    fp8: dict[str, dict[str, Json]] = field(default_factory=dict)
    published: dict[str, dict[str, Json]] = field(default_factory=dict)
    compile_cost: dict[str, dict[str, Json]] = field(default_factory=dict)
    failures: list[str] = field(default_factory=list)
