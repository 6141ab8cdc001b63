import attn_mlir
import pytest


@pytest.fixture(autouse=True)
def private_environment(tmp_path, monkeypatch):
    monkeypatch.setenv("ATTN_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.delenv("ATTN_DEVICE", raising=False)
    monkeypatch.delenv("LD_PRELOAD", raising=False)  # Sanitized tools have their own runtime.


@pytest.fixture
def cache(tmp_path):
    """The folder of a cache that starts empty, in memory too."""
    attn_mlir.clear_cache()
    return tmp_path / "cache"
