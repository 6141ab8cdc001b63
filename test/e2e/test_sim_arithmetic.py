"""LLVM picks the instructions for each operation, and NumPy says what they must compute."""

import functools
import re

import numpy as np
import pytest
from code_objects import NAMES, compile_ir, launch

COUNT = 512
TYPES = {
    "i8": np.int8, "i16": np.int16, "i32": np.int32, "i64": np.int64,
    "half": np.float16, "float": np.float32, "double": np.float64,
}  # fmt: skip
INTEGERS, FLOATS = list(TYPES)[:4], list(TYPES)[4:]


def unsigned(x):
    return x.view(f"u{x.itemsize}")


def bits(x):
    return 8 * x.itemsize


def exactly(function):
    """Computes with Python's integers, and wraps the result."""

    def wrapped(*arrays):
        size = arrays[0].itemsize
        values = function(*(x.astype(object) for x in arrays)) % (1 << 8 * size)
        return values.astype(f"u{size}")

    return wrapped


def each(function):
    return exactly(np.frompyfunc(function, function.__code__.co_argcount, 1))


def saturated(values, like):
    return np.clip(values, np.iinfo(like.dtype).min, np.iinfo(like.dtype).max).astype(like.dtype)


def truncated_quotient(a, b):
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


def binary(operation):
    return f"%r = {operation} T %a, %b"


def call(name, count=2, extra=""):
    return f"%r = call T @llvm.{name}({', '.join(f'T %{x}' for x in 'abc'[:count])}{extra})"


def selection(comparison):
    return f"%t = {comparison} T %a, %b; %r = select i1 %t, T %c, T %a"


def shift(operation):
    return f"%t = and T %b, splat(MASK); %r = {operation} T %a, %t"


def division(operation):
    return f"%t = or T %b, splat(1); %u = and T %t, splat(-3); %r = {operation} T %a, %u"


def divisor(b):
    return (b | 1) & -3


def rotate(a, b, c):
    width = bits(a)
    pair = each(lambda x, y, n: (x << width | y) >> n % width)
    return pair(unsigned(a), unsigned(b), unsigned(c))


def fused(a, b, c):
    return (a.astype(np.longdouble) * b + c).astype(a.dtype)


def ordered_zeros(function, combine):
    """Minima and maxima order -0 below +0, which NumPy leaves open."""
    return lambda a, b, c: np.where(
        a == b, combine(unsigned(a), unsigned(b)).view(a.dtype), function(a, b)
    )


INTEGER_CASES = {
    binary("add"): lambda a, b, c: a + b,
    binary("sub"): lambda a, b, c: a - b,
    binary("mul"): lambda a, b, c: a * b,
    "%t = mul T %a, %b; %r = add T %t, %c": lambda a, b, c: a * b + c,
    "%t = add T %a, %b; %r = add T %t, %c": lambda a, b, c: a + b + c,
    "%t = xor T %a, %b; %r = add T %t, %c": lambda a, b, c: (a ^ b) + c,
    "%t = shl T %a, splat(3); %r = add T %t, %c": lambda a, b, c: (a << 3) + c,
    "%t = xor T %a, %b; %u = and T %t, %c; %r = xor T %u, %b": lambda a, b, c: (a ^ b) & c ^ b,
    "%t = xor T %b, splat(-1); %u = and T %a, %t; %r = or T %u, %c": lambda a, b, c: a & ~b | c,
    "%t = lshr T %a, splat(3); %r = and T %t, splat(7)": lambda a, b, c: a >> 3 & 7,
    "%t = shl T %a, splat(2); %r = ashr T %t, splat(5)": lambda a, b, c: a << 2 >> 5,
    "%r = sdiv T %a, splat(7)": lambda a, b, c: each(lambda x: truncated_quotient(x, 7))(a),
    shift("shl"): lambda a, b, c: a << (b & bits(a) - 1),
    shift("lshr"): lambda a, b, c: unsigned(a) >> unsigned(b & bits(a) - 1),
    shift("ashr"): lambda a, b, c: a >> (b & bits(a) - 1),
    division("udiv"): lambda a, b, c: unsigned(a) // unsigned(divisor(b)),
    division("srem"): lambda a, b, c: np.fmod(a, divisor(b)),
    selection("icmp slt"): lambda a, b, c: np.where(a < b, c, a),
    selection("icmp uge"): lambda a, b, c: np.where(unsigned(a) >= unsigned(b), c, a),
    selection("icmp ne"): lambda a, b, c: np.where(a != b, c, a),
    call("smin"): lambda a, b, c: np.minimum(a, b),
    call("umax"): lambda a, b, c: np.maximum(unsigned(a), unsigned(b)),
    call("abs", 1, ", i1 false"): lambda a, b, c: np.abs(a),
    call("sadd.sat"): lambda a, b, c: saturated(a.astype(object) + b.astype(object), a),
    call("usub.sat"): lambda a, b, c: unsigned(a) - np.minimum(unsigned(a), unsigned(b)),
    call("fshr", 3): rotate,
    call("ctpop", 1): lambda a, b, c: each(lambda x: bin(x).count("1"))(unsigned(a)),
    call("ctlz", 1, ", i1 false"): lambda a, b, c: each(lambda x: bits(a) - x.bit_length())(
        unsigned(a)
    ),
    call("bitreverse", 1): lambda a, b, c: each(lambda x: int(f"{x:0{bits(a)}b}"[::-1], 2))(
        unsigned(a)
    ),
}

FLOAT_CASES = {
    binary("fadd"): lambda a, b, c: a + b,
    binary("fsub"): lambda a, b, c: a - b,
    binary("fmul"): lambda a, b, c: a * b,
    binary("fdiv"): lambda a, b, c: a / b,
    "%t = call T @llvm.fabs(T %a); %u = fneg T %b; %r = fmul T %t, %u": lambda a, b, c: abs(a) * -b,
    "%t = fmul T %a, splat(-0.5); %r = fadd T %t, splat(3.0)": lambda a, b, c: a * -0.5 + 3,
    selection("fcmp olt"): lambda a, b, c: np.where(a < b, c, a),
    selection("fcmp ule"): lambda a, b, c: np.where(~(a > b), c, a),
    selection("fcmp one"): lambda a, b, c: np.where((a < b) | (a > b), c, a),
    "%t = call BOOL @llvm.is.fpclass(T %b, i32 656); %r = select BOOL %t, T %c, T %a": (
        lambda a, b, c: np.where((b == np.inf) | (b != 0) & (abs(b) < np.finfo(b.dtype).tiny), c, a)
    ),
    call("maxnum"): ordered_zeros(np.fmax, np.bitwise_and),
    call("minimum"): ordered_zeros(np.minimum, np.bitwise_or),
    call("copysign"): lambda a, b, c: np.copysign(a, b),
    call("sqrt", 1): lambda a, b, c: np.sqrt(a),
    call("floor", 1): lambda a, b, c: np.floor(a),
    call("ceil", 1): lambda a, b, c: np.ceil(a),
    call("roundeven", 1): lambda a, b, c: np.rint(a),
    call("trunc", 1): lambda a, b, c: np.trunc(a),
}


def to_bfloat(a):
    rounded = (unsigned(a) + 0x7FFF + (unsigned(a) >> 16 & 1)) & 0xFFFF0000
    return np.where(np.isnan(a), a, rounded.view(np.float32))


def to_integer(a, kind):
    whole = np.clip(np.nan_to_num(a.astype(np.float64)), -(2.0**70), 2.0**70)
    return saturated(np.frompyfunc(int, 1, 1)(whole), np.zeros(1, kind))


# (type of the operands, type of the result, IR, NumPy)
OTHER_CASES = [
    ("half", "half", call("fma", 3), fused),
    ("float", "float", call("fma", 3), fused),
    ("float", "half", "%r = fptrunc T %a to R", lambda a, b, c: a.astype(np.float16)),
    ("double", "float", "%r = fptrunc T %a to R", lambda a, b, c: a.astype(np.float32)),
    ("half", "float", "%r = fpext T %a to R", lambda a, b, c: a.astype(np.float32)),
    (
        "float",
        "float",
        "%t = fptrunc T %a to BFLOAT; %r = fpext BFLOAT %t to T",
        lambda a, b, c: to_bfloat(a),
    ),
    (
        "half",
        "float",
        "%t = fpext T %a to R; %u = fpext T %b to R; "
        "%r = call R @llvm.fma(R %t, R %u, R splat(2.0))",
        lambda a, b, c: fused(a.astype(np.float32), b, 2),
    ),
    ("i32", "float", "%r = sitofp T %a to R", lambda a, b, c: a.astype(np.float32)),
    ("i64", "float", "%r = uitofp T %a to R", lambda a, b, c: unsigned(a).astype(np.float32)),
    ("i16", "half", "%r = sitofp T %a to R", lambda a, b, c: a.astype(np.float16)),
    ("i8", "float", "%r = uitofp T %a to R", lambda a, b, c: unsigned(a).astype(np.float32)),
    ("i8", "i32", "%r = sext T %a to R", lambda a, b, c: a.astype(np.int32)),
    ("float", "i32", "%r = call R @llvm.fptosi.sat(T %a)", lambda a, b, c: to_integer(a, np.int32)),
    (
        "double",
        "i64",
        "%r = call R @llvm.fptoui.sat(T %a)",
        lambda a, b, c: to_integer(a, np.uint64),
    ),
    ("i32", "i32", call("bswap", 1), lambda a, b, c: a.byteswap()),
]

CASES = [
    *((name, name, *case) for name in INTEGERS for case in INTEGER_CASES.items()),
    *((name, name, *case) for name in FLOATS for case in FLOAT_CASES.items()),
    *OTHER_CASES,
]


@functools.cache
def operands(name):
    """Rows a, b and c: all pairs of the edge values, then random bits and ordinary numbers."""
    kind, random = np.dtype(TYPES[name]), np.random.default_rng(1)
    values = random.integers(0, 256, (3, COUNT * kind.itemsize), np.uint8).view(kind)
    if name in INTEGERS:
        limits = np.iinfo(kind)
        edges = [0, 1, -1, 2, 7, -8, limits.min, limits.max, limits.min + 1, limits.max // 2]
    else:
        limits = np.finfo(kind)
        values[np.isnan(values)] = np.nan  # Signalling NaNs are treated as quiet ones.
        edges = [
            0,
            -0.0,
            1,
            -2.5,
            np.inf,
            -np.inf,
            np.nan,
            limits.max,
            limits.tiny,
            -limits.tiny / 8,
        ]
    values[:2, :100] = np.reshape(
        np.meshgrid(np.array(edges, kind), np.array(edges, kind)), (2, -1)
    )
    values[:, -128:] = random.standard_normal((3, 128)) * 30
    return values


def case_ir(number, case, width, space):
    """Loads a, b and c, computes, and stores. Each row of both buffers has COUNT * 8 bytes."""
    source, result, body, _ = case

    def vector(name):
        return name if width == 1 else f"<{width} x {name}>"

    def constant(match):
        value = match[1].replace("MASK", str(8 * np.dtype(TYPES[source]).itemsize - 1))
        return value if width == 1 else f"splat ({result if '2.0' in value else source} {value})"

    def address(name, base, kind, row, space):
        pointer = f"ptr addrspace({space})"
        return (
            f"%{name}_row = getelementptr i64, {pointer} %{base}, i32 {row * COUNT};"
            f"%{name}_at = getelementptr {vector(kind)}, {pointer} %{name}_row, i32 %INDEX;"
        )

    text = ""
    for row, name in enumerate("abc"):
        text += address(name, "IN", source, 3 * list(TYPES).index(source) + row, space)
        text += f"%{name} = load T, ptr addrspace({space}) %{name}_at;"
    text += body.replace("select i1", "select BOOL") + ";" + address("r", "OUT", result, number, 1)
    text += "store R %r, ptr addrspace(1) %r_at;"
    names = {"T": source, "R": result, "BOOL": "i1", "BFLOAT": "bfloat"}
    text = re.sub(r"\b(T|R|BOOL|BFLOAT)\b", lambda match: vector(names[match[1]]), text)
    text = re.sub(r"splat\((.*?)\)", constant, text)
    text = re.sub(r"%([a-z]\w*)", rf"%\1.{number}", text)
    # A block of its own keeps LLVM's time linear.
    return f"{text}br i1 %NEVER, label %end, label %next{number};next{number}:;".replace(";", "\n")


def kernel_ir(cases, width, is_uniform):
    space = 4 if is_uniform else 1
    body = "".join(case_ir(number, case, width, space) for number, case in enumerate(cases))
    return f"""
define amdgpu_kernel void @test(ptr addrspace({space}) noalias %IN, ptr addrspace(1) %OUT) {{
  %INDEX = call i32 @llvm.amdgcn.{"workgroup" if is_uniform else "workitem"}.id.x()
  %NEVER = icmp eq ptr addrspace(1) %OUT, null
  {body}
  br label %end
end:
  ret void
}}"""


@functools.cache
def expected(number):
    source, result, _, function = CASES[number]
    with np.errstate(all="ignore"):
        return function(*operands(source)).view(TYPES[result])


def is_packable(case):
    return {"i16", "half"} & set(case[:2]) or case[0] == "float"


@pytest.mark.parametrize("form", ["lanes", "pairs", "scalars"])
@pytest.mark.parametrize("chip", NAMES)
def test_compiled_arithmetic_matches_numpy(chip, form, tmp_path):
    """Per lane, on pairs (packed instructions and SDWA), and on values that a wave shares."""
    numbers = [n for n, case in enumerate(CASES) if form != "pairs" or is_packable(case)]
    width = 2 if form == "pairs" else 1
    text = kernel_ir([CASES[n] for n in numbers], width, form == "scalars")
    kernel = compile_ir(text, chip, tmp_path / "test.hsaco")
    data = np.zeros((len(TYPES), 3, COUNT * 8), np.uint8)
    for rows, name in zip(data, TYPES, strict=True):
        rows[:, : operands(name)[0].nbytes] = operands(name).view(np.uint8)
    grid, block = (COUNT, 1) if form == "scalars" else (1, COUNT // width)
    output = launch(kernel, data, len(numbers) * COUNT * 2, block, grid=grid)

    wrong = []
    for number, row in zip(numbers, output.reshape(len(numbers), -1), strict=True):
        source, result, body, _ = CASES[number]
        got, want = row.view(TYPES[result])[:COUNT], expected(number)
        differs = (unsigned(got) != unsigned(want)) & ~(np.isnan(got) & np.isnan(want))
        wrong += [
            f"{source} '{body}' of {operands(source)[:, at]}: {got[at]}, not {want[at]}"
            for at in np.flatnonzero(differs)[:1]
        ]
    assert not wrong, "\n".join(wrong)
