"""`make demo`: compiles sliding-window.mlir for gfx942, runs the code object, and checks it."""

import os
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np

ROOT = Path(__file__).resolve().parent.parent
BUILD = Path(os.environ.get("ATTN_BUILD", ROOT / "build"))
WORK = BUILD / "demo"
SOURCE = ROOT / "examples" / "sliding-window.mlir"
PADDING = 70


def run(tool: str, *arguments: str | Path) -> None:
    command = [BUILD / "bin" / tool, *arguments]
    words = [os.path.relpath(word) if isinstance(word, Path) else word for word in command]
    print(f"$ {shlex.join(words)}", flush=True)
    if subprocess.run(command, check=False).returncode != 0:
        sys.exit(1)


def write_inputs() -> list[Path]:
    random = np.random.default_rng(0)
    inputs = {
        name: random.standard_normal((2, heads, 192, 64)).astype(np.float16)
        for name, heads in (("q", 4), ("k", 2), ("v", 2))
    }
    inputs["k"][1, :, :PADDING] = inputs["v"][1, :, :PADDING] = np.nan
    for name, array in inputs.items():
        np.save(WORK / name, array)
    np.save(WORK / "starts", np.array([0, PADDING], dtype=np.int32))
    return [WORK / f"{name}.npy" for name in (*inputs, "starts")]


def main() -> None:
    WORK.mkdir(parents=True, exist_ok=True)
    code, out, lse = WORK / "attention.hsaco", WORK / "out.npy", WORK / "lse.npy"
    print("\n1. Compile causal sliding-window attention to a gfx942 code object.")
    run("attn-compile", SOURCE, "--chip", "gfx942", "-o", code, "--options", "remarks=true")

    print(f"\n2. Simulate it. The second sequence starts with {PADDING} padding keys, all NaN.")
    files: list[str | Path] = ["--output", out, "--output", lse]
    for path in write_inputs():
        files += ["--input", path]
    run("attn-run", SOURCE, "--device", "sim:gfx942", "--code-object", code, *files, "--verify")

    print("\n3. Both outputs match the reference. Where that sequence's padding ends:")
    rows, sums = np.load(out)[1, 0], np.load(lse)[1, 0]
    for row in range(PADDING - 2, PADDING + 2):
        values = " ".join(f"{value:7.3f}" for value in rows[row, :4])
        keys = max(0, row - PADDING + 1)
        print(f"   row {row}, visible keys {keys}: out {values} ...  lse {sums[row]:7.3f}")


if __name__ == "__main__":
    main()
