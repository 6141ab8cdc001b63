"""attn's own kernels, sampled and verified by attn-run."""

import json
import re
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np

from bench import gradients
from bench.data import INT8_DEVIATION, Inputs, load
from bench.shapes import UNEVEN_LENGTHS, Shape, cache_type, fp8_type, tensor_type
from bench.tools import Json, run, tool

MIXED = Shape("mixed", 256, 2048, n_kv_head=8, page=16)
VERIFIED_TOKENS = 512


def _function(operands: dict[str, str], clauses: list[str]) -> str:
    """Operands after q, k and v are named for their clauses."""
    q, k, v, *others = operands
    parameters = ", ".join(f"%{name}: {type_}" for name, type_ in operands.items())
    clauses = clauses + [f"{name}(%{name} : {operands[name]})" for name in others]
    types = f"{operands[q]}, {operands[k]}, {operands[v]}"
    op, results, result_types = (
        "attn.attention",
        "%out",
        operands[v if operands[q].endswith("i8>") else q],
    )
    if "d_out" in operands:
        op, results, result_types = "attn.attention_backward", "%dq, %dk, %dv", types
    return f"""func.func @attention({parameters}) -> ({result_types}) {{
  {results} = {op} %q, %k, %v {" ".join(clauses)}
      : {types} -> {result_types}
  return {results} : {result_types}
}}
"""


def called_source(inputs: Inputs, chip: str) -> str:
    """What `attn_mlir.attention` compiles: dynamic sizes, and strided memrefs."""
    # Loading the compiler would count against Triton in `compile_cost`.
    from attn_mlir._problem import Clauses, describe_attention

    shape = inputs.shape
    types = (inputs.element, *[cache_type(shape, inputs.element, chip)] * 2)
    arrays = [load(path, element) for path, element in zip(inputs.qkv(chip), types, strict=True)]
    clauses: Clauses = {
        "layout": "bshd" if shape.layout == "bshd" else None,
        "causal": shape.causal,
        "window_left": shape.window,
        "kv_lens": shape.lengths if shape.has_lengths else None,
        "block_table": inputs.pages() if shape.page else None,
    }
    return describe_attention(arrays, clauses, wants_lse=False, stream=0).source().decode()


def source(inputs: Inputs, chip: str) -> str:
    """For static sizes."""
    shape = inputs.shape
    cache = tensor_type(cache_type(shape, inputs.element, chip), *inputs.kv_sizes)
    operands = {"q": tensor_type(inputs.element, *inputs.q_sizes), "k": cache, "v": cache}
    if shape.has_lengths:
        operands["kv_lens"] = tensor_type("i32", shape.batch_size)
    if shape.page:
        operands["block_table"] = tensor_type("i32", shape.batch_size, shape.n_ctx // shape.page)
    if shape.backward:
        lse = tensor_type("f32", *inputs.q_sizes[:3])
        operands |= {"out": operands["q"], "lse": lse, "d_out": operands["q"]}
    clauses = ["causal"] if shape.causal else []
    if shape.window is not None:
        clauses.append(f"window_left({shape.window})")
    return _function(operands, clauses)


def _files(inputs: Inputs, chip: str) -> list[Path]:
    if inputs.shape.backward:
        return inputs.qkv(chip) + gradients.given(inputs)
    lengths = [inputs.lengths()] if inputs.shape.has_lengths else []
    return inputs.qkv(chip) + lengths + ([inputs.table()] if inputs.shape.page else [])


def _run(text: str, files: list[Path], chip: str, options: str, *flags: object) -> Json:
    directory = files[0].parent
    (directory / "in.mlir").write_text(text)
    arguments: list[object] = [directory / "in.mlir", "--device", f"sim:{chip}", "--sample"]
    arguments += ["--options", options, "--stats", directory / "stats.json", *flags]
    run(tool("attn-run"), *arguments, *(part for file in files for part in ("--input", file)))
    stats: Json = json.loads((directory / "stats.json").read_text())
    return stats


def _verify_one_group(inputs: Inputs, chip: str, options: str) -> None:
    """Runs a short sequence whole, with the configs that the long ones get."""
    shape = inputs.shape
    short = replace(shape, batch_size=1, n_ctx=VERIFIED_TOKENS, n_head=shape.group, n_kv_head=1)
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "in.mlir")
        path.write_text(source(inputs, chip))
        flags = (f"--attn-configure=chip={chip} {options}", "--mlir-print-local-scope")
        configs = re.findall(
            r"attn\.\w*config = #attn.config<[^>]*>", run(tool("attn-opt"), path, *flags)
        )
        text = source(Inputs(short, inputs.element, Path(directory)), chip)
        path.write_text(text.replace("\n      : ", f" {{{', '.join(configs)}}} : "))
        run(tool("attn-run"), path, "--device", f"sim:{chip}", "--options", options, "--verify")


def _measure_backward(inputs: Inputs, chip: str, options: str, profile: Path) -> Json:
    """dk and dv need what every workgroup of dq's kernel writes, so a sample cannot check them."""
    dq = inputs.directory / "dq.npy"
    files = _files(inputs, chip)
    stats = _run(source(inputs, chip), files, chip, options, "--profile", profile, "--output", dq)
    gradients.check(inputs, chip, dq, sampled=True)
    _verify_one_group(inputs, chip, options)
    return stats


def measure(inputs: Inputs, chip: str, options: str, profile: Path) -> Json:
    if inputs.shape.backward:
        return _measure_backward(inputs, chip, options, profile)
    flags = ("--verify", "--profile", profile)
    return _run(called_source(inputs, chip), _files(inputs, chip), chip, options, *flags)


def guard_each_score(blockwise: str) -> str:
    """Adds the usual guard to every weight: exp(s - m) becomes s == -inf ? 0 : exp(s - m)."""
    lines = []
    scores: dict[str, str] = {}  # What each step of scaling and shifting started from.
    for line in blockwise.splitlines():
        if step := re.match(r"\s*(%\w+) = (?:math.fma|arith.mulf|arith.subf) (%[\w#]+),", line):
            scores[step[1]] = scores.get(step[2], step[2])
        elif defined := re.match(r"\s*(%\w+) = ", line):
            scores.pop(defined[1], None)
        weights = re.match(r"\s*%(\w+) = math.exp2 (%\w+) : (vector<\d+x(?!1x)\d+x)f32>", line)
        if not weights:
            lines.append(line)
            continue
        name, tile = weights[1], weights[3]
        lines += [
            f"%bare{name} = math.exp2 {weights[2]} : {tile}f32>",
            f"%lowest{name} = arith.constant dense<0xFF800000> : {tile}f32>",
            f"%zero{name} = arith.constant dense<0.0> : {tile}f32>",
            f"%hidden{name} = arith.cmpf oeq, {scores[weights[2]]}, %lowest{name} : {tile}f32>",
            f"%{name} = arith.select %hidden{name}, %zero{name}, %bare{name}"
            f" : {tile}i1>, {tile}f32>",
        ]
    if not any(line.startswith("%hidden") for line in lines):
        raise ValueError("the blockwise IR has no tile of weights to guard")
    return "\n".join(lines)


def measure_guards(inputs: Inputs, chip: str, options: str) -> dict[str, Json]:
    text, files = source(inputs, chip), _files(inputs, chip)
    unguarded = f"{options} guards=never"
    path = inputs.directory / "unguarded.mlir"
    path.write_text(text)
    blockwise = run(
        tool("attn-compile"), path, "--chip", chip, "--options", unguarded, "--emit", "blockwise"
    )
    return {
        "none": _run(text, files, chip, unguarded, "--verify"),
        "ours": _run(text, files, chip, options, "--verify"),
        "per score": _run(guard_each_score(blockwise), files, chip, unguarded),
    }


def _measure_packed(
    inputs: Inputs, chip: str, options: str, rows: list[int], lengths: list[int]
) -> Json:
    """A dynamic launch of sequences with these numbers of queries and keys, on shuffled pages."""
    shape, element = inputs.shape, inputs.element
    _, heads, page, d_head = inputs.kv_sizes
    cache = tensor_type(element, "?", page, heads, d_head)
    operands = {"q": tensor_type(element, "?", shape.n_head, d_head), "k": cache, "v": cache}
    operands |= dict.fromkeys(("cu_seqlens_q", "kv_lens"), tensor_type("i32", "?"))
    operands["block_table"] = tensor_type("i32", "?", "?")
    clauses = ["layout(thd) causal align(bottom_right)", f"max_n_ctx_q({max(rows)})"]
    is_used = np.arange(0, max(lengths), page) < np.array(lengths)[:, None]
    table, pages = np.zeros(is_used.shape), int(is_used.sum())
    table[is_used] = np.random.default_rng(0).permutation(pages)
    files = [
        inputs.random(f"q{sum(rows)}", element, (sum(rows), shape.n_head, d_head)),
        *(inputs.random(f"{x}{pages}", element, (pages, page, heads, d_head)) for x in "kv"),
        inputs.integers("offsets", np.cumsum([0, *rows])),
        inputs.integers("lengths", lengths),
        inputs.integers("table", table),
    ]
    return _run(_function(operands, clauses), files, chip, options, "--verify")


def measure_mixed(inputs: Inputs, chip: str, options: str) -> dict[str, Json]:
    """A paged, packed batch of one causal prefill and of decodes. Run apart, the decodes get a
    kernel that is compiled for one query a sequence."""
    prefill, decodes = [inputs.shape.n_ctx], [1] * (inputs.shape.batch_size - 1)
    return {
        name: _measure_packed(inputs, chip, options, rows, [inputs.shape.n_ctx] * len(rows))
        for name, rows in (
            ("together", prefill + decodes),
            ("prefill", prefill),
            ("decodes", decodes),
        )
    }


def measure_uneven(inputs: Inputs, chip: str, options: str) -> dict[str, Json]:
    """One long decode among short ones, and as many that share those keys evenly."""
    even = [sum(UNEVEN_LENGTHS) // len(UNEVEN_LENGTHS)] * len(UNEVEN_LENGTHS)
    return {
        name: _measure_packed(inputs, chip, options, [1] * len(lengths), lengths)
        for name, lengths in (("uneven", UNEVEN_LENGTHS), ("even", even))
    }


def _measure_int8(inputs: Inputs, chip: str, options: str) -> Json:
    """q and k in i8, with a scale for each, and v in bf16."""
    sizes = inputs.q_sizes
    integers, values = tensor_type("i8", *sizes), tensor_type("bf16", *sizes)
    scale = tensor_type("f32", 1)
    operands = {"q": integers, "k": integers, "v": values, "q_scale": scale, "k_scale": scale}
    scales = inputs.directory / "scales.npy"
    np.save(scales, np.full(1, 1 / INT8_DEVIATION, np.float32))
    files = [inputs.random(name, "i8", sizes) for name in "qk"]
    files += [inputs.random("v", "bf16", sizes), scales, scales]
    return _run(_function(operands, []), files, chip, options, "--verify")


def measure_fp8(inputs: Inputs, chip: str, options: str) -> dict[str, Json]:
    """fp8 gains less on peaked scores than on these, since it rescales more often."""
    runs = {}
    for name, element in (("bf16", "bf16"), ("fp8", fp8_type(chip))):
        own = Inputs(inputs.shape, element, inputs.directory)
        runs[name] = _run(called_source(own, chip), own.qkv(chip), chip, options, "--verify")
    return runs | {"int8": _measure_int8(inputs, chip, options)}
