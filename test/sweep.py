"""Compiles, runs and verifies seeded random problems. attn-gen draws them; this only runs them."""

import argparse
import os
import shlex
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np

TIME_LIMIT = 300


@dataclass
class Outcome:
    command: str
    failure: str | None
    has_empty_row: bool = False


def parse_cases(text: str) -> range:
    first, _, last = text.partition("-")
    cases = range(int(first), int(last or first) + 1)
    if not cases:
        raise ValueError(text)
    return cases


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=parse_cases, default="0-999", help="K, or FIRST-LAST")
    parser.add_argument("--seed", type=int, default=0, help="another seed gives other problems")
    parser.add_argument("--backward", action="store_true", help="problems of the backward")
    parser.add_argument("--append", action="store_true", help="problems of append_kv")
    parser.add_argument("--devices", help="such as cpu,sim:gfx942; the cases take turns on them")
    parser.add_argument("--under", default="", help="a command that runs attn-run, as a checker")
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="cases at a time")
    parser.add_argument("--build", type=Path, default=os.environ.get("ATTN_BUILD", "build"))
    return parser.parse_args()


def has_empty_row(path: Path) -> bool:
    out = np.load(path)
    return bool(out.size and not out.any(axis=-1).all())


def run_case(case: int, arguments: argparse.Namespace) -> Outcome:
    tools = Path(os.path.relpath(arguments.build / "bin"))
    generate = [str(tools / "attn-gen"), "--case", str(case), "--seed", str(arguments.seed)]
    if arguments.backward:
        generate += ["--backward"]
    if arguments.append:
        generate += ["--append_kv"]
    if arguments.devices:
        devices = arguments.devices.split(",")
        generate += ["--device", devices[case % len(devices)]]
    mlir = subprocess.run(generate, stdout=subprocess.PIPE, text=True, check=True).stdout
    flags = mlir.partition("// attn-run:")[2].partition("\n")[0]
    run = [*shlex.split(arguments.under), str(tools / "attn-run"), "-", *shlex.split(flags)]
    command = f"{shlex.join(generate)} | {shlex.join(run)}"
    with tempfile.TemporaryDirectory() as directory:
        out = Path(directory, "out.npy")
        try:
            done = subprocess.run(
                run if arguments.append else [*run, "--output", str(out)],
                input=mlir,
                capture_output=True,
                text=True,
                timeout=TIME_LIMIT,
                check=False,
            )
        except subprocess.TimeoutExpired:
            return Outcome(command, f"no result in {TIME_LIMIT} s")
        if done.returncode != 0:
            output = "\n".join((done.stdout + done.stderr).splitlines()[:8])
            return Outcome(command, f"exit status {done.returncode}\n{output}")
        return Outcome(command, None, not arguments.append and has_empty_row(out))


def main() -> int:
    arguments = parse_arguments()
    cases, start = arguments.cases, time.monotonic()
    failures = empty = 0
    pool = ThreadPoolExecutor(arguments.jobs)
    try:
        for count, outcome in enumerate(pool.map(lambda case: run_case(case, arguments), cases), 1):
            empty += outcome.has_empty_row
            if outcome.failure:
                failures += 1
                print(f"FAILED: {outcome.command}\n{outcome.failure}\n", flush=True)
            if sys.stderr.isatty():
                print(f"{count}/{len(cases)}, {failures} failed", end="\r", file=sys.stderr)
    except (OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"sweep: {error}")
    finally:
        pool.shutdown(cancel_futures=True)
    seconds = time.monotonic() - start
    print(f"{len(cases)} cases, {failures} failed, {empty} with an empty row, {seconds:.0f} s")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
