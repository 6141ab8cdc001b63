"""Where the native parts are."""

import os
from pathlib import Path


def native_root() -> Path:
    """The folder with bin/ and lib/: the package in a wheel, and the build in a checkout."""
    package = Path(__file__).resolve().parent
    if (package / "lib").is_dir():
        return package
    return Path(os.environ.get("ATTN_BUILD") or package.parents[1] / "build")
