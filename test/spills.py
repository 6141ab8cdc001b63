"""Counts the sweep's problems whose kernels spill registers under default options.

Only those in f16 or bf16 with heads of up to 256 count, and only vector registers: a scalar one
goes to a lane of those, and not to memory. NVIDIA's chips need ptxas on the path.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from sweep import parse_cases

CHIPS = "gfx90a,gfx942,gfx950,gfx1100,gfx1201"
WIDEST_HEAD = 256


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=parse_cases, default="0-999", help="K, or FIRST-LAST")
    parser.add_argument("--chips", default=CHIPS, help="the cases take turns on them")
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="cases at a time")
    parser.add_argument("--build", type=Path, default=os.environ.get("ATTN_BUILD", "build"))
    return parser.parse_args()


def output_of(*command: object, stdin: str | None = None) -> str:
    arguments = list(map(str, command))
    done = subprocess.run(arguments, input=stdin, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        raise OSError(f"{' '.join(arguments)} failed:\n{done.stderr}")
    return done.stdout + done.stderr


def counts(mlir: str) -> bool:
    heads = dict(re.findall(r"%([qv]): \w+<[^>,]*?(\d+x[a-z]\w*)[>,]", mlir))
    sizes = [int(head.partition("x")[0]) for head in heads.values()]
    return heads["q"].endswith("f16") and max(sizes) <= WIDEST_HEAD and "attn.options" not in mlir


def spills(tools: Path, mlir: str, chip: str) -> list[int]:
    """Of each kernel: AMD's registers, or NVIDIA's bytes."""
    command = (tools / "attn-compile", "-", "--chip", chip, "--emit")
    if not chip.startswith("sm_"):
        report = output_of(*command, "asm", stdin=mlir)
        return [int(count) for count in re.findall(r"vgpr_spill_count: +(\d+)", report)]
    with tempfile.TemporaryDirectory() as directory:
        ptx = Path(directory, "kernels.ptx")
        output_of(*command, "ptx", "-o", ptx, stdin=mlir)
        if not (target := re.search(r"^\.target (\w+)", ptx.read_text(), re.MULTILINE)):
            return []
        report = output_of("ptxas", "-arch", target[1], "-v", ptx, "-o", ptx.with_suffix(".cubin"))
    return [int(count) for count in re.findall(r"(\d+) bytes spill stores", report)]


def check_case(case: int, arguments: argparse.Namespace) -> bool | None:
    """Whether it spills; None if it does not count."""
    tools, chips = arguments.build / "bin", arguments.chips.split(",")
    chip = chips[case % len(chips)]
    mlir = output_of(tools / "attn-gen", "--case", case)
    if not counts(mlir):
        return None
    if any(spilled := spills(tools, mlir, chip)):
        print(f"attn-gen --case {case} | attn-compile - --chip {chip}: {spilled}", flush=True)
    return any(spilled)


def main() -> int:
    arguments = parse_arguments()
    pool = ThreadPoolExecutor(arguments.jobs)
    try:
        results = list(pool.map(lambda case: check_case(case, arguments), arguments.cases))
    except OSError as error:
        sys.exit(f"spills: {error}")
    finally:
        pool.shutdown(cancel_futures=True)
    print(f"{results.count(True)} of {len(results) - results.count(None)} problems spill")
    return 1 if any(results) else 0


if __name__ == "__main__":
    sys.exit(main())
