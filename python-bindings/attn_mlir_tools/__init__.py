"""What pip puts on the PATH for each tool: it becomes the native program of the same name.

It stands outside `attn_mlir`, so that a tool starts without loading NumPy and a second LLVM.
"""

import os
import signal
import sys


def main() -> None:
    packages = os.path.dirname(os.path.dirname(__file__))
    tool = os.path.join(packages, "attn_mlir", "bin", os.path.basename(sys.argv[0]))
    # Python ignores these, and a program would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execv(tool, [tool, *sys.argv[1:]])
