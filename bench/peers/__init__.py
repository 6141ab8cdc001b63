"""Kernels from other compilers: the judges of the simulator, and the rivals of attn."""
