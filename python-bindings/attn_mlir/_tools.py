"""What pip puts on the PATH for each tool: it becomes the native program of the same name."""

import os
import signal
import sys

from ._paths import native_root


def main() -> None:
    tool = native_root() / "bin" / os.path.basename(sys.argv[0])
    # Python ignores these, and a program would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execv(tool, [str(tool), *sys.argv[1:]])
