"""The files that the benchmarks read and write."""

import pytest

from bench import ours
from bench.data import Inputs
from bench.shapes import Shape
from bench.tools import Failed, check_writable, read_json, write_whole


def test_text_is_utf_8_with_or_without_a_byte_order_mark(tmp_path):
    path = write_whole(tmp_path / "times.json", '{"gpu": "é"}'.encode("utf-8-sig"))
    assert read_json(path) == {"gpu": "é"} and list(tmp_path.iterdir()) == [path]
    path.write_text("{}", "utf-16")
    with pytest.raises(Failed, match="times.json is not JSON in UTF-8"):
        read_json(path)


def test_the_benchmarks_kernel_has_dynamic_sizes_and_strides(tmp_path):
    inputs = Inputs(Shape("small", 2, 9, 16, 4, 2, layout="bshd"), "bf16", tmp_path)
    assert "%k: memref<?x?x2x16xbf16, strided<[?, ?, ?, 1]>>" in ours.called_source(inputs, "")


def test_a_path_is_checked_before_it_is_needed(tmp_path):
    check_writable(tmp_path / "times.json")
    for path in (tmp_path, tmp_path / "absent" / "times.json"):
        with pytest.raises(Failed, match="cannot write"):
            check_writable(path)
