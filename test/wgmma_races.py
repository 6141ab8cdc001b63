"""Checks the barriers around wgmma on an sm_90 GPU.

compute-sanitizer's racecheck does not see what wgmma reads from shared memory. So before each
product this adds ordinary loads from its operands, across lines that every warp has a part in.
"""

import os
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

BIN = Path(os.environ.get("ATTN_BUILD", "build")) / "bin"
PROBLEMS = (
    "--d_head 128 --causal --window_left 300",
    "--d_head 64 --page_size 16 --kv_type f8E4M3FN",
)
SCHEDULES = (
    "waves=8 ping-pong=true",
    "waves=8 ping-pong=false",
    "waves=8 lds-buffers=1",
    "waves=4",
    "waves=8 producer=true",
)
LOAD = """{{
.reg .b32 address, lane, word;
cvt.u32.u64 address, {descriptor};
and.b32 address, address, 0x3fff;
shl.b32 address, address, 4;
mov.u32 lane, %tid.x;
and.b32 lane, lane, 127;
mad.lo.u32 address, lane, 32, address;
ld.volatile.shared.u32 word, [address];
}}
"""


def add_loads(product: re.Match[str]) -> str:
    descriptors = re.findall(r"mov\.b64 (\w+),", product[1])
    return product[1] + "".join(LOAD.format(descriptor=name) for name in descriptors)


def count_hazards(problem: str, schedule: str, keeps_barriers: bool = True) -> int:
    options = ("--options", f"matrix-size=64 tile-keys=64 {schedule}")
    mlir = subprocess.check_output(
        [BIN / "attn-gen", "--n_ctx", "640", *problem.split()], text=True
    )
    ptx = subprocess.check_output(
        [BIN / "attn-compile", "-", "--chip", "sm_90", "--emit", "ptx", *options],
        input=mlir,
        text=True,
    )
    ptx = re.sub(r"(?s)(wgmma\.fence.*?)(?=wgmma\.mma_async)", add_loads, ptx)
    with tempfile.NamedTemporaryFile("w", suffix=".ptx") as file:
        file.write(ptx if keeps_barriers else re.sub(r"barrier\.sync.*", "", ptx))
        file.flush()
        run = [BIN / "attn-run", "-", "--device", "cuda", "--code-object", file.name, *options]
        done = subprocess.run(
            ["compute-sanitizer", "--tool", "racecheck", *run, "--data", "full-lengths"],
            input=mlir,
            stdout=subprocess.PIPE,
            text=True,
            check=True,
        )
    return int(done.stdout.rpartition("RACECHECK SUMMARY:")[2].split()[0])


def main() -> int:
    cases = [(problem, schedule, True) for problem in PROBLEMS for schedule in SCHEDULES]
    # Without its barriers a kernel must be caught, or the check proves nothing.
    cases += [(problem, SCHEDULES[0], False) for problem in PROBLEMS]
    with ThreadPoolExecutor() as pool:
        counts = list(pool.map(lambda case: count_hazards(*case), cases))
    for (problem, schedule, keeps_barriers), count in zip(cases, counts, strict=True):
        print(f"{count} hazards: {problem}, {schedule}{'' if keeps_barriers else ', no barriers'}")
    return any(case[2] != (count == 0) for case, count in zip(cases, counts, strict=True))


if __name__ == "__main__":
    sys.exit(main())
