"""What the tests of the Python package share."""

import os
import re
import subprocess
import sys
from pathlib import Path

import formula
import ml_dtypes
import numpy as np

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("ATTN_BUILD", ROOT / "build"))
SIM = "sim:gfx942"
PRELOAD = os.environ.get("LD_PRELOAD", "")


def random(*shape, dtype=np.float16, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(dtype)


def qkv(batch=2, n_q=5, n_kv=19, dtype=np.float16):
    """With 4 query heads, 2 KV heads, and 16 features."""
    k, v = (random(batch, 2, n_kv, 16, dtype=dtype, seed=seed) for seed in (1, 2))
    return random(batch, 4, n_q, 16, dtype=dtype), k, v


def assert_right(out, q, k, v, lse=None, **clauses):
    """Two roundings at the largest value: that of the weights, and that of the result."""
    expected, expected_lse = formula.attention(q, k, v, **clauses)
    epsilon = max(float(ml_dtypes.finfo(x.dtype).eps) for x in (q, out))
    largest = np.nanmax(np.abs(v.astype(np.float64)), initial=0)
    assert out.shape == expected.shape
    tolerance = max(2 * epsilon, 2e-6) * largest
    np.testing.assert_allclose(out.astype(np.float64), expected, rtol=0, atol=tolerance)
    if lse is not None:
        assert lse.dtype == np.float32
        np.testing.assert_allclose(lse, expected_lse, rtol=0, atol=max(epsilon, 1e-5))


def package_environment():
    folders = [ROOT / "python-bindings", ROOT / "test" / "e2e", ROOT / "test" / "python"]
    return os.environ | {"PYTHONPATH": os.pathsep.join(map(str, folders)), "LD_PRELOAD": PRELOAD}


def start_python(code, **keywords):
    command = [sys.executable, "-c", code]
    return subprocess.Popen(
        command, env=package_environment(), stdout=subprocess.PIPE, text=True, **keywords
    )


def run_python(code, **keywords):
    with start_python(code, **keywords) as process:
        output, _ = process.communicate(timeout=600)
    assert process.returncode == 0
    return output


def snippets(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```$", (ROOT / page).read_text(), re.M | re.S)
