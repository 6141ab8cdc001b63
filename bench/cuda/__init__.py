"""The benchmark on an NVIDIA GPU: every figure is measured."""
