"""Long calls release the GIL, and answer Ctrl-C. On `cpu` they take the threads that they may."""

from concurrent.futures import ThreadPoolExecutor

import attn_mlir
import numpy as np
import pytest
from support import SIM, assert_right, qkv, run_python

# The call would outlast the test's limit. Only another thread can end it, once it is under way.
INTERRUPTED = """
import os, signal, threading, time
import numpy as np, attn_mlir, support

signal.signal(signal.SIGINT, signal.default_int_handler)
row = np.ones((1, 1, 1, 16), np.float16)
q, k = np.broadcast_to(row, (1024, 4, 1024, 16)), np.broadcast_to(row, (1024, 1, 2**16, 16))
keywords = dict(device="{device}", split_kv=1)
attn_mlir.compile(q, k, k, **keywords)

def interrupt(start=time.process_time()):
    while time.process_time() < start + 0.5:
        time.sleep(0.01)
    os.kill(os.getpid(), signal.SIGINT)

threading.Thread(target=interrupt, daemon=True).start()
try:
    attn_mlir.attention(q, k, k, **keywords)
except KeyboardInterrupt:
    print("interrupted")
support.assert_right(attn_mlir.attention(*support.qkv(), **keywords), *support.qkv())
"""


@pytest.mark.parametrize("device", ["ref", "cpu", SIM])
def test_ctrl_c_from_another_thread(device):
    assert run_python(INTERRUPTED.format(device=device)) == "interrupted\n"


@pytest.mark.parametrize("device", ["cpu", SIM])
def test_threads_compile_and_run_at_once(device, cache):
    def attend(n_kv):
        arrays = qkv(n_kv=n_kv)
        assert_right(attn_mlir.attention(*arrays, device=device), *arrays)

    before = attn_mlir.cache_info().compiled
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(attend, range(20, 32)))
    assert attn_mlir.cache_info().compiled == before + 1


# Counts the threads of a call that does not end, its own among them.
COUNTED = """
import os, threading, time
import numpy as np, attn_mlir

q, k, v = (np.broadcast_to(np.ones(16, "f"), (64, 1, n, 16)) for n in (2**12, 2**24, 2**24))
kernel = attn_mlir.compile(q, k, v, device="cpu")
kernel(q[:, :, :99], k[:, :, :99], v[:, :, :99])
os.environ.pop("OMP_NUM_THREADS", None)
for choice in {choices}:
    if os.fork() == 0:
        exec(choice)
        threading.Thread(target=kernel, args=(q, k, v)).start()
        while time.process_time() < 0.1:
            time.sleep(0.01)
        print(len(os.listdir("/proc/self/task")) - 1, flush=True)
        os._exit(0)
    os.wait()
"""


def test_the_number_of_threads_follows_the_affinity_the_environment_and_the_call():
    alone = "os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])"
    variable = f"{alone}; os.environ['OMP_NUM_THREADS'] = '3'"
    chosen = f"{variable}; attn_mlir.set_num_threads(5)"
    choices = [alone, variable, chosen, f"{chosen}; attn_mlir.set_num_threads(None)"]
    assert run_python(COUNTED.format(choices=choices)).split() == ["1", "3", "5", "3"]


def test_bits_do_not_depend_on_the_number_of_threads():
    q, k, v, d_out = np.random.default_rng(0).standard_normal((4, 2, 4, 333, 64), np.float32)
    cache = [x.reshape(1, 1, -1, 64) for x in (k, v)]  # Long enough to be split.

    def results(threads):
        attn_mlir.set_num_threads(threads)
        out, lse = attn_mlir.attention(q, k, v, causal=True, device="cpu", return_lse=True)
        gradients = attn_mlir.attention_backward(
            q, k, v, out, lse, d_out, causal=True, device="cpu"
        )
        decoded = attn_mlir.attention(q[:1, :, :1], *cache, device="cpu")
        return [x.tobytes() for x in (out, lse, *gradients, decoded)]

    try:
        assert results(1) == results(2) == results(7)
    finally:
        attn_mlir.set_num_threads(None)


@pytest.mark.parametrize(("count", "error"), [(0, ValueError), (2.0, TypeError), (True, TypeError)])
def test_a_bad_number_of_threads_is_refused(count, error):
    with pytest.raises(error, match="count must be"):
        attn_mlir.set_num_threads(count)
