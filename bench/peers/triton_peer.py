"""Compiles the Triton kernels with no GPU, and launches them in the simulator."""

import functools
import math
from dataclasses import dataclass, replace
from importlib.metadata import version
from pathlib import Path

from bench import gradients
from bench.data import Inputs
from bench.peers.launch import Launch
from bench.shapes import Shape, cache_type
from bench.tools import CACHE, Json, Refused, cached, digest, store

POINTERS = {
    "f16": "*fp16",
    "bf16": "*bf16",
    "f8E4M3FN": "*fp8e4nv",
    "f8E4M3FNUZ": "*fp8e4b8",
}
UNITS = {"gfx90a": 104, "gfx942": 304, "gfx950": 256, "gfx1100": 48, "gfx1201": 32}
CHIPLETS = {"gfx942": 8, "gfx950": 8}
BACKWARD_KERNELS = ("dq", "dk_dv")
BUFFER_RANGE = 1 << 31  # Triton uses buffer instructions on tensors that are smaller.


@dataclass(frozen=True)
class Config:
    rows: int = 128
    keys: int = 64
    warps: int = 4
    stages: int = 2
    waves_per_eu: int = 0
    matrix_size: int = 0
    kpack: int = 1
    early_v: bool = False
    scheduler: str = ""

    def options(self) -> Json:
        return {
            "num_warps": self.warps,
            "num_stages": self.stages,
            "waves_per_eu": self.waves_per_eu,
            "matrix_instr_nonkdim": self.matrix_size,
            "kpack": self.kpack,
            "llvm_fn_attrs": self.scheduler and f"amdgpu-sched-strategy={self.scheduler}",
            "enable_fp_fusion": True,
        }


@dataclass(frozen=True)
class Source:
    """A kernel, specialised as Triton's launcher would specialise it."""

    kernel: str
    chip: str
    parameters: dict[str, str]
    constants: Json
    config: Config
    huge: tuple[str, ...] = ()
    round: tuple[str, ...] = ("n_ctx",)  # Multiples of 16.


def _hints(source: Source, name: str) -> list[list[object]]:
    if not source.parameters[name].startswith("*"):
        return [["tt.divisibility", 16]] if name in source.round else []
    in_range: list[list[object]] = [] if name in source.huge else [["tt.pointer_range", 32]]
    return [["tt.divisibility", 16], *in_range]


def compile_now(source: Source) -> Json:
    # Importing Triton takes a second, which a run from the cache need not spend.
    import triton
    from triton.backends.compiler import GPUTarget

    from bench.peers import triton_gradients, triton_kernels

    signature = source.parameters | dict.fromkeys(source.constants, "constexpr")
    hints = {(index,): _hints(source, name) for index, name in enumerate(source.parameters)}
    module = triton_gradients if source.kernel in BACKWARD_KERNELS else triton_kernels
    function = getattr(module, source.kernel)
    wave_size = 64 if source.chip.startswith("gfx9") else 32
    try:
        kernel = triton.compile(
            triton.compiler.ASTSource(function, signature, source.constants, hints),
            target=GPUTarget("hip", source.chip, wave_size),
            options=source.config.options(),
        )
    except RuntimeError as error:
        raise Refused("cannot compile") from error
    if kernel.metadata.shared > (160 if source.chip == "gfx950" else 64) * 1024:
        raise Refused("cannot compile")
    binary = kernel.asm["hsaco"]
    path = store(f"triton-{source.kernel}-{source.chip}-{digest(binary)}.hsaco", binary)
    block = source.config.warps * wave_size
    return {"file": path.name, "block": block, "lds": kernel.metadata.shared}


@functools.cache
def compiler_digest() -> str:
    """Changes with Triton's version, and with the kernels but for their layout."""
    files = ("triton_kernels.py", "triton_gradients.py")
    text = "".join(Path(__file__).with_name(file).read_text() for file in files)
    return digest(version("triton"), "".join(text.split()))


def _launch(
    source: Source, grid: tuple[int, ...], inputs: list[Path], outputs: list[Path], *numbers: int
) -> Launch:
    kernel = cached((compiler_digest(), source), lambda: compile_now(source))
    # The two null pointers are Triton's scratch buffers, which these kernels do not use.
    arguments = [*inputs, *outputs, *numbers, None, None]
    return Launch(CACHE / kernel["file"], grid, kernel["block"], kernel["lds"], arguments, outputs)


def matmul(chip: str, a: Path, b: Path, c: Path, sizes: tuple[int, int, int]) -> Launch:
    m, n, k = sizes
    parameters = {"a": "*fp16", "b": "*fp16", "c": "*fp32"}
    source = Source("matmul", chip, parameters, {"M": m, "N": n, "K": k, "TILE": 64}, Config())
    return _launch(source, (-(-m // 64), -(-n // 64)), [a, b], [c])


def prefill_constants(shape: Shape, rows: int, keys: int, early_v: bool = False) -> Json:
    return {
        "N_HEAD": shape.n_head,
        "GROUP": shape.group,
        "D_HEAD": shape.d_head,
        "D_VALUE": shape.d_value,
        "HEADS_FIRST": shape.layout == "bhsd",
        "CAUSAL": shape.causal,
        "WINDOW": shape.window,
        "PADDED": shape.padded,
        "RAGGED_ROWS": shape.n_ctx_q % rows != 0,
        "RAGGED_KEYS": shape.padded or shape.n_ctx % keys != 0,
        "TILE_ROWS": rows,
        "TILE_KEYS": keys,
        "EARLY_V": early_v,
    }


def prefill_source(inputs: Inputs, chip: str, config: Config) -> Source:
    shape, pointer = inputs.shape, POINTERS[inputs.element]
    parameters = {"q": pointer, "k": pointer, "v": pointer, "lengths": "*i32", "o": pointer}
    lengths = ("n_ctx_q", "n_ctx")
    parameters |= dict.fromkeys(lengths, "i32")
    constants = prefill_constants(shape, config.rows, config.keys, config.early_v)
    multiples = tuple(name for name in lengths if getattr(shape, name) % 16 == 0)
    return Source("prefill", chip, parameters, constants, config, round=multiples)


def prefill(inputs: Inputs, chip: str, config: Config) -> list[Launch]:
    shape = inputs.shape
    grid = (shape.batch_size * shape.n_head, -(-shape.n_ctx_q // config.rows))
    source = prefill_source(inputs, chip, config)
    tensors = [*inputs.qkv(chip), inputs.lengths()]
    return [_launch(source, grid, tensors, [inputs.out()], shape.n_ctx_q, shape.n_ctx)]


def _heads_in_flight(chip: str, heads: int, tiles: int, causal: bool) -> int:
    """One for each chiplet's cache. Uneven work takes about four workgroups for each unit, so that
    the launch ends on short tiles."""
    chiplets = CHIPLETS.get(chip, 1)
    wanted = max(4 * UNITS[chip] // chiplets // tiles, 1) if causal else 1
    return math.gcd(heads, chiplets << round(math.log2(wanted)))


def backward(inputs: Inputs, chip: str, config: Config, kernel: str) -> Launch:
    """One of `BACKWARD_KERNELS`. In dk_dv the config's rows are keys, and its keys queries."""
    shape = inputs.shape
    names = ("q", "k", "v", "out", "lse", "d_out")
    tensors = dict(zip(names, inputs.qkv(chip) + gradients.given(inputs), strict=True))
    constants = {"D_HEAD": shape.d_head, "CAUSAL": shape.causal}
    constants |= {"TILE_ROWS": config.rows, "BLOCK": config.keys}
    sizes, results = (inputs.q_sizes, "q") if kernel == "dq" else (inputs.kv_sizes, "kv")
    heads, tiles = sizes[0] * sizes[1], shape.n_ctx // config.rows
    in_flight = _heads_in_flight(chip, heads, tiles, shape.causal)
    numbers = {"n_ctx": shape.n_ctx, "heads_in_flight": in_flight}
    if kernel == "dq":
        numbers["group"] = shape.group
    else:
        constants["GROUP"] = shape.group
        del tensors["out"]
    outputs = {"delta": gradients.delta(inputs)}
    outputs |= {f"d_{name}": inputs.output(f"d{name}", inputs.element, sizes) for name in results}
    parameters = dict.fromkeys(tensors | outputs, POINTERS[inputs.element])
    parameters |= {"lse": "*fp32", "delta": "*fp32"} | dict.fromkeys(numbers, "i32")
    source = Source(kernel, chip, parameters, constants, config)
    grid = (in_flight, tiles, heads // in_flight)
    launch = _launch(source, grid, [*tensors.values()], [*outputs.values()], *numbers.values())
    return replace(launch, gradients=launch.outputs[1:])


def _decode_source(inputs: Inputs, chip: str, config: Config) -> Source:
    shape = inputs.shape
    cache = POINTERS[cache_type(shape, inputs.element, chip)]
    parameters = {"q": POINTERS[inputs.element], "k": cache, "v": cache}
    parameters |= {"lengths": "*i32", "table": "*i32", "outs": "*fp32", "lses": "*fp32"}
    parameters |= {"n_ctx": "i32", "splits": "i32"}
    is_huge = shape.cache_bytes // 2 >= BUFFER_RANGE
    constants = {
        "N_HEAD": shape.n_head,
        "N_KV_HEAD": shape.n_kv_head,
        "D_HEAD": shape.d_head,
        "PAGE": shape.page,
        "HUGE": is_huge,
        "TILE_KEYS": config.keys,
    }
    return Source("decode", chip, parameters, constants, config, ("k", "v") if is_huge else ())


def decode(inputs: Inputs, chip: str, config: Config, splits: int) -> list[Launch]:
    shape = inputs.shape
    heads = shape.batch_size * shape.n_head
    outs = inputs.output("outs", "f32", (heads, splits, shape.d_head))
    lses = inputs.output("lses", "f32", (heads, splits))
    tensors = [*inputs.qkv(chip), inputs.lengths(), inputs.table()]
    grid = (shape.batch_size * shape.n_kv_head, splits)
    source = _decode_source(inputs, chip, config)
    parameters = {"outs": "*fp32", "lses": "*fp32", "o": POINTERS[inputs.element]}
    constants = {"D_HEAD": shape.d_head, "SPLITS": splits}
    combine = Source("combine", chip, parameters, constants, Config())
    return [
        _launch(source, grid, tensors, [outs, lses], shape.n_ctx, splits),
        _launch(combine, (heads, 1), [outs, lses], [inputs.out()]),
    ]
