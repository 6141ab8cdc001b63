import contextlib
import json

import attn_mlir
import pytest
from attn_mlir import _cache
from support import SIM, assert_right, qkv, random, start_python


@contextlib.contextmanager
def expect(compiled=0, from_disk=0):
    before = attn_mlir.cache_info()
    yield
    after = attn_mlir.cache_info()
    assert after.compiled - before.compiled == compiled
    assert after.from_disk - before.from_disk == from_disk


def attend(**keywords):
    assert_right(attn_mlir.attention(*qkv(), **{"device": SIM} | keywords), *qkv())


def test_lengths_and_strides_do_not_recompile(cache):
    with expect(compiled=1):
        for batch, n_q, n_kv in [(2, 5, 19), (3, 40, 7), (2, 2, 130)]:
            q, k, v = qkv(batch, n_q, 2 * n_kv)
            k, v, mask = k[:, :, ::2], v[:, :, :n_kv], random(batch, 1, n_q, n_kv) > -1
            assert_right(attn_mlir.attention(q, k, v, mask=mask, device=SIM), q, k, v, mask=mask)


def test_the_key_holds_the_chip_the_options_and_the_compiler(cache, monkeypatch):
    with expect(compiled=3):
        attend()
        attend(device="sim:gfx90a")
        attend(options="guards=always")
    attn_mlir.clear_cache()
    with expect(from_disk=1):
        attend()
    attn_mlir.clear_cache()
    monkeypatch.setattr(_cache, "compiler_identity", lambda: "another")
    with expect(compiled=1):
        attend()
    attn_mlir.clear_cache(disk=True)
    assert not list(cache.iterdir())


def test_a_damaged_entry_is_replaced(cache):
    attend(device="sim:gfx90a")
    (other,) = cache.iterdir()
    attend()
    (entry,) = set(cache.iterdir()) - {other}
    good = entry.read_bytes()
    flipped = good[:-2000] + bytes([good[-2000] ^ 1]) + good[-1999:]
    for damaged in (b"", good[: len(good) // 2], flipped, other.read_bytes()):
        entry.write_bytes(damaged)
        attn_mlir.clear_cache()
        with expect(compiled=1):
            attend()
        assert entry.read_bytes() == good


def test_a_folder_that_cannot_be_made_is_a_warning(cache):
    cache.write_text("a file")
    with pytest.warns(UserWarning, match="cannot cache kernels"):
        attend()


def test_an_empty_name_turns_the_disk_off(cache, monkeypatch, tmp_path):
    monkeypatch.setenv("ATTN_CACHE_DIR", "")
    monkeypatch.chdir(tmp_path)
    attend()
    assert attn_mlir.cache_info().directory is None and not list(tmp_path.iterdir())


def test_processes_share_the_folder(cache):
    code = "import test_cache as t; t.attend(); print(list(t.attn_mlir.cache_info()[:3]))"
    for process in [start_python(code) for _ in range(3)]:
        compiled, _, from_disk = json.loads(process.communicate(timeout=600)[0])
        assert process.returncode == 0 and compiled + from_disk == 1
    assert len(list(cache.iterdir())) == 1
    with expect(from_disk=1):
        attend()
