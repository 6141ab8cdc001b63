"""Benchmarks of attn against Triton and IREE, in the simulator. See docs/performance.md."""
