"""How attn-sim takes a kernel's arguments."""

import numpy as np
import pytest
from code_objects import small_kernel
from harness import refusal, succeed

COPY = "global_load_dword v2, v1, s[0:1]; wait; global_store_dword v1, v2, s[2:3]"


@pytest.fixture
def copy(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("a.npy", np.arange(64, dtype=np.int32))
    np.save("b.npy", np.full(65, -7, np.int32))
    np.save("swapped.npy", np.arange(64, dtype=">i4"))
    return [small_kernel(COPY, "gfx942", tmp_path / "copy.hsaco"), "--grid", 1, "--block", 64]


def test_inout_changes_the_file_in_place(copy):
    succeed("attn-sim", *copy, "--arg", "in:a.npy", "--arg", "inout:b.npy")
    assert np.load("b.npy").tolist() == [*range(64), -7]


def test_a_table_of_pointers_leads_to_its_arrays(copy, tmp_path):
    code = f"s_load_dwordx2 s[0:1], s[0:1], 8; wait; {COPY}"
    copy[0] = small_kernel(code, "gfx942", tmp_path / "indirect.hsaco")
    succeed("attn-sim", *copy, "--arg", "pointers:b.npy,a.npy", "--arg", "out:c.npy:i32:64")
    assert np.load("c.npy").tolist() == [*range(64)]


def test_without_a_launch_it_lists_the_kernels(copy):
    assert "argument 1: global_buffer, 8 bytes" in succeed("attn-sim", copy[0])


@pytest.mark.parametrize(
    "second, message",
    [
        ("i32:3", "has 4 bytes, but test takes 8"),
        ("i32:3000000000", "does not fit i32"),
        ("i64:3x", "is not a number"),
        ("b.npy", "give in:FILE"),
        ("inout:missing.npy", "No such file"),
        ("pointers:a.npy,missing.npy", "missing.npy: No such file"),
        ("pointers:a.npy,", "No such file"),
        ("inout:.", "directory"),
        ("inout:swapped.npy", "little-endian"),
        ("out:c.npy:i32", "out:FILE:TYPE:SHAPE"),
        ("out:c.npy:i32:8x", "a size takes a number"),
        ("out:c.npy:i32:63", "global_store_dword"),
        ("in:b.npy", "global_store_dword"),
    ],
)
def test_a_bad_argument_is_refused_and_nothing_is_written(copy, tmp_path, second, message):
    assert message in refusal("attn-sim", *copy, "--arg", "in:a.npy", "--arg", second)
    assert not (tmp_path / "c.npy").exists()


def test_every_argument_must_be_given(copy):
    assert "takes 2 arguments" in refusal("attn-sim", *copy, "--arg", "in:a.npy")
