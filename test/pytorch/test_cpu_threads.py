"""On `cpu`, a call borrows PyTorch's threads, except after a fork."""

from support import run_python

SCRIPT = """
import os, signal, torch

def count_threads():
    return len(os.listdir("/proc/self/task"))

def attend():
    import attn_mlir
    return attn_mlir.attention(x, x, x, device="cpu").numpy().tobytes()

def attend_in_child():
    if (child := os.fork()) == 0:
        signal.alarm(60)
        attend()
        os._exit(0)
    assert os.waitpid(child, 0)[1] == 0

torch.set_num_threads(2)
x = torch.randn(1, 8, 512, 64).tanh()  # This starts PyTorch's threads, before attn is loaded.
attend_in_child()

before, first = count_threads(), attend()
assert count_threads() == before
torch.set_num_threads(4)
before = count_threads()
assert attend() == first
assert count_threads() == before + 2
attend_in_child()
"""


def test_threads_are_shared_with_pytorch():
    run_python(SCRIPT)
