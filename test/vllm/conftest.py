"""Sets vLLM up, before anything imports it, to run on this machine alone and without a GPU."""

import atexit
import os
import shutil
import sys
import tempfile
import tomllib
from pathlib import Path

HERE = Path(__file__).parent
ROOT = HERE.parents[1]
SCRATCH = Path(tempfile.mkdtemp(prefix="attn-vllm-"))
atexit.register(shutil.rmtree, SCRATCH, ignore_errors=True)


def install_entry_points():
    """Those of pyproject.toml, as pip would write them, and that of the tests' platform."""
    groups = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["entry-points"]
    groups["vllm.platform_plugins"] = {"host": "host_plugin:platform"}
    folder = SCRATCH / "attn_mlir-0.dist-info"
    folder.mkdir()
    (folder / "METADATA").write_text("Metadata-Version: 2.1\nName: attn-mlir\nVersion: 0\n")
    with open(folder / "entry_points.txt", "w") as file:
        for group, entries in groups.items():
            print(f"[{group}]", *(f"{k} = {v}" for k, v in entries.items()), sep="\n", file=file)
    sys.path.append(str(SCRATCH))


install_entry_points()
os.environ.pop("ATTN_DEVICE", None)
os.environ |= {
    "VLLM_NO_USAGE_STATS": "1",
    "DO_NOT_TRACK": "1",
    "VLLM_HOST_IP": "127.0.0.1",  # Or vLLM looks for a route to the internet.
    "GLOO_SOCKET_IFNAME": "lo",
    "VLLM_ENABLE_V1_MULTIPROCESSING": "0",
    "VLLM_LOGGING_LEVEL": "WARNING",
    "VLLM_CACHE_ROOT": str(SCRATCH / "vllm"),
    "VLLM_CONFIG_ROOT": str(SCRATCH / "vllm"),
    "ATTN_CACHE_DIR": str(SCRATCH / "attn"),
    "PYTHONPATH": os.pathsep.join(map(str, (ROOT / "python-bindings", HERE, SCRATCH))),
}
