"""Each family of matrix instructions, from LLVM's intrinsic, against NumPy."""

import ml_dtypes
import numpy as np
import pytest
from code_objects import CDNA, compile_ir, launch, wave_size

F16, F32, BF16 = np.float16, np.float32, ml_dtypes.bfloat16
FP8, BF8 = ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2
FP8_FNUZ, BF8_FNUZ = ml_dtypes.float8_e4m3fnuz, ml_dtypes.float8_e5m2fnuz

# chip, intrinsic, size, depth, the factors' type in IR, the elements of A, B and D
PRODUCTS = [
    ("gfx90a", "mfma.f32.32x32x2f32", 32, 2, "float", F32, F32, F32),
    ("gfx90a", "mfma.f32.16x16x8bf16", 16, 8, "<2 x i16>", BF16, BF16, F32),
    ("gfx90a", "mfma.f32.32x32x8bf16.1k", 32, 8, "<4 x i16>", BF16, BF16, F32),
    ("gfx942", "mfma.f32.16x16x4f32", 16, 4, "float", F32, F32, F32),
    ("gfx942", "mfma.f32.16x16x16f16", 16, 16, "<4 x half>", F16, F16, F32),
    ("gfx942", "mfma.f32.32x32x16.fp8.bf8", 32, 16, "i64", FP8_FNUZ, BF8_FNUZ, F32),
    ("gfx950", "mfma.f32.16x16x32.bf8.fp8", 16, 32, "i64", BF8, FP8, F32),
    ("gfx950", "mfma.f32.32x32x16.bf16", 32, 16, "<8 x bfloat>", BF16, BF16, F32),
    ("gfx950", "mfma.scale.f32.32x32x64.f8f6f4", 32, 64, "<8 x i32>", FP8, FP8, F32),
    ("gfx950", "mfma.scale.f32.16x16x128.f8f6f4", 16, 128, "<8 x i32>", FP8, FP8, F32),
    ("gfx1100", "wmma.f32.16x16x16.bf16", 16, 16, "<16 x i16>", BF16, BF16, F32),
    ("gfx1201", "wmma.f16.16x16x16.f16", 16, 16, "<8 x half>", F16, F16, F16),
    ("gfx1201", "wmma.f32.16x16x16.fp8.bf8", 16, 16, "<2 x i32>", FP8, BF8, F32),
]


def place(chip, size, i, j):
    """The lane and the element that hold (i, j) of an accumulator."""
    if chip == "gfx1100":
        return 16 * (i % 2) + j, i // 2
    if chip == "gfx1201":
        return 16 * (i // 8) + j, i % 8
    if size == 16:
        return 16 * (i // 4) + j, i % 4
    return 32 * (i // 4 % 2) + j, 4 * (i // 8) + i % 4


def in_lanes(chip, factor):
    """Lane l has row l % size: all of it on gfx1100, else its share of the depth."""
    if chip == "gfx1100":
        return np.concatenate([factor, factor])
    return np.concatenate(np.split(factor, wave_size(chip) // len(factor), axis=1))


def kernel_ir(chip, intrinsic, factor, result):
    """A, B and C are 4,096 bytes apart in the input."""
    flags = ", i32 0" * (6 if "scale" in intrinsic else 3 if chip in CDNA else 0)
    flags += ", i1 false" if intrinsic.startswith("wmma.f16") else ""
    loads = "".join(
        f"%{name}_all = getelementptr i8, ptr addrspace(1) %in, i32 {4096 * number}\n"
        f"%{name}_own = getelementptr {kind}, ptr addrspace(1) %{name}_all, i32 %lane\n"
        f"%{name} = load {kind}, ptr addrspace(1) %{name}_own\n"
        for number, (name, kind) in enumerate([("a", factor), ("b", factor), ("c", result)])
    )
    return f"""define amdgpu_kernel void @test(ptr addrspace(1) %in, ptr addrspace(1) %out) {{
      %lane = call i32 @llvm.amdgcn.workitem.id.x()
      {loads}
      %d = call {result} @llvm.amdgcn.{intrinsic}({factor} %a, {factor} %b, {result} %c{flags})
      %to = getelementptr {result}, ptr addrspace(1) %out, i32 %lane
      store {result} %d, ptr addrspace(1) %to
      ret void
    }}"""


@pytest.mark.parametrize("product", PRODUCTS, ids=[f"{row[0]}-{row[1]}" for row in PRODUCTS])
def test_product_is_exact_on_small_integers(product, tmp_path):
    chip, intrinsic, size, depth, factor, a_type, b_type, d_type = product
    random, lanes = np.random.default_rng(size + depth), wave_size(chip)
    a, b = random.integers(-4, 5, (2, size, depth))
    c = random.integers(-99, 99, (size, size))
    places = place(chip, size, *np.indices(c.shape))
    accumulator = np.zeros((lanes, c.size // lanes), d_type)
    accumulator[places] = c
    parts = [in_lanes(chip, a).astype(a_type), in_lanes(chip, b).astype(b_type), accumulator]
    data = np.frombuffer(b"".join(part.tobytes().ljust(4096) for part in parts), np.uint8)

    result = f"<{c.size // lanes} x {'half' if d_type is F16 else 'float'}>"
    kernel = compile_ir(kernel_ir(chip, intrinsic, factor, result), chip, tmp_path / "test.hsaco")
    got = launch(kernel, data, accumulator.nbytes // 4, lanes).view(d_type).reshape(lanes, -1)
    np.testing.assert_array_equal(got[places], a @ b.T + c)
