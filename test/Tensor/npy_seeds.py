"""Writes the .npy fuzzer's first inputs into a directory."""

import sys
from pathlib import Path

import numpy as np

ARRAYS = [
    np.arange(6, dtype="<f2").reshape(2, 3),
    np.asfortranarray(np.arange(12, dtype=">f8").reshape(2, 3, 2)),
    np.array([True, False]),
    np.array(-7, np.int64),
    np.zeros((0, 5), np.uint8),
    np.zeros(3, "V2"),
]

for number, array in enumerate(ARRAYS):
    with Path(sys.argv[1], f"{number}.npy").open("wb") as file:
        np.lib.format.write_array(file, array, (number % 3 + 1, 0))
