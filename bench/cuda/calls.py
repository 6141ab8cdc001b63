"""Times training, masks and serving on an NVIDIA GPU, through the Python calls."""

import argparse
import fnmatch
import sys
from collections import defaultdict
from statistics import geometric_mean, median

import torch

from bench.cuda.clock import from_graphs, in_turns, on_host
from bench.cuda.contests import TRAINING, Call, Contest
from bench.cuda.serving import SERVING
from bench.tools import Failed

CONTESTS = TRAINING | SERVING
TOLERANCE = 0.03  # Of the norm. Both sides round to bf16.


def _peak_mebibytes(call: Call) -> float:
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    call()
    return float(torch.cuda.max_memory_allocated() - before) / 2**20


def _rates(contest: Contest, milliseconds: float) -> str:
    rates = {"TFLOP/s": contest.flops / 1e9, "GB/s": contest.cache_bytes / 1e6}
    return ", ".join(f"{x / milliseconds:,.0f} {unit}" for unit, x in rates.items() if x)


def measure(name: str, contest: Contest) -> dict[str, float]:
    """Milliseconds."""
    if contest.in_graphs:
        times, outputs = from_graphs(contest.calls)
    else:
        outputs = {who: call() for who, call in contest.calls.items()}
        times = (on_host if contest.is_on_host else in_turns)(contest.calls)
    ours = outputs.pop("attn").float()
    for peer, theirs in outputs.items() if contest.agree else ():
        error = float((ours - theirs).norm() / ours.norm())
        if not error <= TOLERANCE:
            raise Failed(f"{name}: attn and {peer} differ by {error:.2%}")
    return {who: median(rounds) for who, rounds in times.items()}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.cuda.calls", description=__doc__)
    parser.add_argument("patterns", nargs="*", default=["*"], help="such as 'flex-forward-*'")
    patterns = parser.parse_args().patterns
    names = [name for name in CONTESTS if any(fnmatch.fnmatch(name, x) for x in patterns)]
    if not names:
        raise Failed(f"nothing matches; there are {', '.join(CONTESTS)}")
    if not torch.cuda.is_available():
        raise Failed("PyTorch finds no NVIDIA GPU")
    print(f"Measured on one {torch.cuda.get_device_name()}, with PyTorch {torch.__version__}.\n")
    print("| contest | peer | attn, ms | peer, ms | attn's speed | attn, MiB | peer, MiB | attn |")
    print("|---" * 8 + "|")
    speeds = defaultdict(list)
    for name in names:
        torch.manual_seed(0)
        with torch.device("cuda"):  # Not while timing: it slows every call down.
            contest = CONTESTS[name]()
        times = measure(name, contest)
        ours = times.pop("attn")
        for peer, theirs in times.items():
            speeds[name.partition("-")[0], peer].append(theirs / ours)
            memory = (f"{_peak_mebibytes(contest.calls[who]):.0f}" for who in ("attn", peer))
            cells = name, peer, f"{ours:.3f}", f"{theirs:.3f}", f"{theirs / ours:.2f}", *memory
            print("|", " | ".join(cells), "|", _rates(contest, ours), "|", flush=True)
    print()
    for (kind, peer), ratios in speeds.items():
        mean = geometric_mean(ratios)
        print(f"- {kind} against {peer}: geometric mean {mean:.2f}, least {min(ratios):.2f}")


if __name__ == "__main__":
    try:
        main()
    except Failed as error:
        sys.exit(f"bench.cuda.calls: {error}")
