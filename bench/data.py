"""Inputs as .npy files, and the check of results against NumPy."""

import math
import zlib
from pathlib import Path

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from bench.shapes import Shape, cache_type
from bench.tools import Failed, Wrong

DTYPES: dict[str, type] = {
    "f16": np.float16,
    "bf16": ml_dtypes.bfloat16,
    "f32": np.float32,
    "i8": np.int8,
    "i32": np.int32,
    "f8E4M3FN": ml_dtypes.float8_e4m3fn,
    "f8E4M3FNUZ": ml_dtypes.float8_e4m3fnuz,
}
# Of a row's root mean square: about six times what rounding the result alone costs.
TOLERANCES = {"f16": 2e-3, "bf16": 1.6e-2}
TOLERANCES |= {"f32": 1e-5, "f8E4M3FN": 0.1}  # There the sums, and the weights, cost more.
FILLED_BYTES = 256 << 20  # A larger tensor has zeros after these, in a sparse file.
PERIOD = 1_000_003  # Random values repeat after this many. A prime, so that no two rows are alike.
CHECKED_ROWS = 48
INT8_DEVIATION = 24  # Five of them fit the type.


def create(path: Path, element: str, sizes: tuple[int, ...]) -> int:
    """Makes a sparse file of zeros, and returns where its data starts."""
    dtype = np.dtype(DTYPES[element])
    code = dtype.str if element in ("f16", "f32", "i8") else f"|V{dtype.itemsize}"
    with path.open("wb") as file:
        header = {"descr": code, "fortran_order": False, "shape": sizes}
        np.lib.format.write_array_header_1_0(file, header)
        start = file.tell()
        file.truncate(start + math.prod(sizes) * dtype.itemsize)
    return start


def load(path: Path, element: str) -> NDArray[np.generic]:
    array: NDArray[np.generic] = np.load(path, mmap_mode="r")
    # attn-run widens the types that NumPy lacks.
    return array if array.dtype == np.float32 else array.view(DTYPES[element])


class Inputs:
    """The tensors of one shape. Each file is written when it is first asked for."""

    def __init__(self, shape: Shape, element: str, directory: Path) -> None:
        self.shape, self.element, self.directory = shape, element, directory

    @property
    def q_sizes(self) -> tuple[int, ...]:
        return (self.shape.batch_size, self.shape.n_head, self.shape.n_ctx_q, self.shape.d_head)

    @property
    def kv_sizes(self) -> tuple[int, ...]:
        shape = self.shape
        page = shape.page or shape.n_ctx
        return (shape.batch_size * shape.n_ctx // page, shape.n_kv_head, page, shape.d_head)

    @property
    def v_sizes(self) -> tuple[int, ...]:
        return (*self.kv_sizes[:3], self.shape.d_value)

    @property
    def out_sizes(self) -> tuple[int, ...]:
        return (*self.q_sizes[:3], self.shape.d_value)

    def stored(self, axes: tuple[int, ...]) -> tuple[int, ...]:
        """From the order of the sizes above to that of the shape's layout, or back."""
        return (axes[0], axes[2], axes[1], axes[3]) if self.shape.layout == "bshd" else axes

    def random(self, name: str, element: str, sizes: tuple[int, ...]) -> Path:
        path = self.directory / f"{name}-{element}.npy"
        if not path.exists():
            count = min(math.prod(sizes), FILLED_BYTES // np.dtype(DTYPES[element]).itemsize)
            generator = np.random.default_rng(zlib.crc32(name.encode()))
            values = generator.standard_normal(min(count, PERIOD), np.float32)
            values *= INT8_DEVIATION if element == "i8" else 1
            block: NDArray[np.generic] = values.astype(DTYPES[element])
            start = create(path, element, sizes)
            with path.open("r+b") as file:
                file.seek(start)
                for done in range(0, count, PERIOD):
                    file.write(block[: count - done].tobytes())
        return path

    def integers(self, name: str, values: object) -> Path:
        path = self.directory / f"{name}.npy"
        np.save(path, np.asarray(values, np.int32))
        return path

    def qkv(self, chip: str) -> list[Path]:
        kv_type = cache_type(self.shape, self.element, chip)
        return [
            self.random("q", self.element, self.stored(self.q_sizes)),
            self.random("k", kv_type, self.stored(self.kv_sizes)),
            self.random("v", kv_type, self.stored(self.v_sizes)),
        ]

    def out(self) -> Path:
        return self.output("out", self.element, self.stored(self.out_sizes))

    def lengths(self) -> Path:
        return self.integers("lengths", self.shape.lengths)

    def pages(self) -> NDArray[np.int64]:
        """Each sequence has a stretch of the pool to itself, and uses it in shuffled order."""
        pages = np.arange(self.kv_sizes[0]).reshape(self.shape.batch_size, -1)
        return np.random.default_rng(0).permuted(pages, axis=1)

    def table(self) -> Path:
        return self.integers("table", self.pages())

    def output(self, name: str, element: str, sizes: tuple[int, ...]) -> Path:
        path = self.directory / f"{name}.npy"
        create(path, element, sizes)
        return path


Rows = dict[tuple[int, int], NDArray[np.float32]]  # By head and position.


def _check_group(inputs: Inputs, chip: str, batch: int, kv_head: int, rows: Rows) -> None:
    shape, axes = inputs.shape, inputs.stored((0, 1, 2, 3))
    q_path, *kv_paths = inputs.qkv(chip)
    kv_type = cache_type(shape, inputs.element, chip)
    pages = inputs.pages()[batch]
    k, v = (
        load(path, kv_type).transpose(axes)[pages, kv_head].astype(np.float32) for path in kv_paths
    )
    k, v = k.reshape(-1, shape.d_head), v.reshape(-1, shape.d_value)
    queries = load(q_path, inputs.element).transpose(axes)[batch]
    for (head, row), actual in rows.items():
        query = queries[head, row].astype(np.float32)
        keys = shape.visible(shape.lengths[batch], row)
        scores = k[keys.start : keys.stop] @ query / np.float32(math.sqrt(shape.d_head))
        weights = np.exp(scores - scores.max())
        expected = weights @ v[keys.start : keys.stop, : len(actual)] / weights.sum()
        error = np.linalg.norm(actual - expected) / np.linalg.norm(expected)
        if not error <= TOLERANCES[inputs.element]:
            raise Wrong(f"row [{batch}, {head}, {row}] differs from NumPy by {error:.2%}")


def written_rows(out: NDArray[np.generic], sampled: bool) -> NDArray[np.intp]:
    """Every row; of a sampled run, some of those that were written."""
    if not sampled:
        return np.arange(len(out))
    # Past the filled part the result is 0, which proves nothing. So is what no kernel wrote.
    ends = out[: FILLED_BYTES // out[0].nbytes, 0].astype(np.float32)
    numbers = np.flatnonzero(np.isfinite(ends) & (ends != 0))
    if len(numbers) == 0:
        raise Failed("the sampled workgroups wrote no row")
    return numbers[:: math.ceil(len(numbers) / CHECKED_ROWS)]


def check(inputs: Inputs, chip: str, output: Path, sampled: bool) -> None:
    out = load(output, inputs.element).reshape(-1, inputs.shape.d_value)
    sizes = (*inputs.stored(inputs.out_sizes)[:3], 1)
    groups: dict[tuple[int, int], Rows] = {}
    for number in written_rows(out, sampled):
        batch, head, row, _ = inputs.stored(tuple(map(int, np.unravel_index(number, sizes))))
        values = out[number].astype(np.float32)
        # IREE gives a workgroup only part of a row.
        rows = groups.setdefault((batch, head // inputs.shape.group), {})
        rows[head, row] = np.trim_zeros(values, "b") if sampled else values
    for (batch, kv_head), rows in groups.items():
        _check_group(inputs, chip, batch, kv_head, rows)
