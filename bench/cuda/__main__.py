"""Times attn beside PyTorch's attention, FlexAttention and Triton on an NVIDIA GPU."""

import argparse
import fnmatch
import json
import sys
from pathlib import Path

from bench.cuda import report
from bench.shapes import SHAPES, TYPES
from bench.tools import ROOT, Failed, Json, check_writable, read_json, write_whole

PAGE = ROOT / "docs" / "nvidia.md"
BEGIN, END = "<!-- results -->\n", "<!-- end of results -->\n"


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m bench.cuda", description=__doc__)
    parser.add_argument("--shapes", default="*", help="a pattern such as 'causal-*-d128'")
    parser.add_argument("--type", choices=TYPES, default="bf16")
    parser.add_argument("--options", default="", help="attn's pipeline options")
    parser.add_argument("--save", type=Path, help="write the times here, as JSON")
    parser.add_argument("--load", type=Path, help="report saved times; this needs no GPU")
    parser.add_argument("--docs", action="store_true", help=f"update docs/{PAGE.name}")
    return parser.parse_args()


def measure(arguments: argparse.Namespace) -> Json:
    names = [name for name, shape in SHAPES.items() if not shape.backward]
    shapes = [SHAPES[name] for name in fnmatch.filter(names, arguments.shapes)]
    if not shapes:
        raise Failed(f"no shape matches '{arguments.shapes}'; there are {', '.join(names)}")
    try:
        import torch

        from bench.cuda.measure import measure
    except ImportError as error:
        raise Failed(f"{error}: this needs a Python with PyTorch for CUDA") from error
    if not torch.cuda.is_available():
        raise Failed("PyTorch finds no NVIDIA GPU")
    return measure(shapes, arguments.type, arguments.options)


def main() -> None:
    arguments = parse_arguments()
    if arguments.save:
        check_writable(arguments.save)
    results = read_json(arguments.load) if arguments.load else measure(arguments)
    if arguments.save:
        write_whole(arguments.save, json.dumps(results, indent=1).encode())
    print(report.markdown(results))
    if arguments.docs:
        page, text = PAGE.read_text("utf-8"), report.summary(results)
        page = page.partition(BEGIN)[0] + BEGIN + text + END + page.partition(END)[2]
        write_whole(PAGE, page.encode())
        report.draw(results, PAGE.with_suffix(".svg"))


if __name__ == "__main__":
    try:
        main()
    except (Failed, OSError) as error:
        sys.exit(f"bench.cuda: {error}")
