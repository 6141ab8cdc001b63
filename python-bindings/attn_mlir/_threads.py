"""How many threads a call on host arrays may use."""

import numbers
import sys

_MOST_THREADS = 1024
_chosen = [0]


def set_num_threads(count: int | None) -> None:
    """Limits the threads of each later call on `cpu` or the simulator, in the whole process.

    None restores the default: `torch.get_num_threads()` once PyTorch is imported, else on `cpu`
    $OMP_NUM_THREADS, else one for each core that the caller may run on. No result depends on it.
    """
    if count is not None:
        if isinstance(count, bool) or not isinstance(count, numbers.Integral):
            raise TypeError(f"count must be an integer or None, not {type(count).__name__}")
        if not 1 <= count <= _MOST_THREADS:
            raise ValueError(f"count must be from 1 to {_MOST_THREADS}, not {count}")
    _chosen[0] = int(count or 0)


def thread_limit() -> int:
    """0 leaves it to the library."""
    of_torch = getattr(sys.modules.get("torch"), "get_num_threads", None)
    return _chosen[0] or (of_torch() if of_torch else 0)
