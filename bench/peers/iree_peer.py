"""Attention for IREE, compiled with its default heuristics at -O3.

IREE's op takes causal, window and padding as a mask, which it fuses into the kernel. Query heads
that share a KV head are a dimension of their own, so that it can pack them. At `d_head` 1024, on
some chips, it spreads the keys over eight waves and then reads only the first wave's sums.
"""

import re
import tempfile
from importlib.metadata import version
from pathlib import Path

from bench.data import Inputs
from bench.peers.launch import Launch
from bench.shapes import Shape, cache_type, tensor_type
from bench.tools import CACHE, Failed, Json, Refused, cached, digest, run, store


def _mask(shape: Shape, mask: str) -> str:
    conditions = {
        "arith.cmpi sle, %j, %i": shape.causal,
        "arith.cmpi sge, %j, %first": shape.window is not None,
        "arith.cmpi slt, %j, %length": shape.has_lengths,
    }
    tests = [test for test, applies in conditions.items() if applies]
    body = "".join(
        f"    %test{n} = {test} : index\n    %all{n + 1} = arith.andi %all{n}, %test{n} : i1\n"
        for n, test in enumerate(tests)
    )
    return f"""  %no_mask = tensor.empty() : {mask}
  %mask = linalg.generic {{
      indexing_maps = [affine_map<(b, i, j) -> (b)>, affine_map<(b, i, j) -> (b, i, j)>],
      iterator_types = ["parallel", "parallel", "parallel"]}}
      ins(%lengths : {tensor_type("i32", shape.batch_size)}) outs(%no_mask : {mask}) {{
  ^bb0(%keys: i32, %unused: i1):
    %i = linalg.index 1 : index
    %j = linalg.index 2 : index
    %length = arith.index_cast %keys : i32 to index
    %window = arith.constant {shape.window or 0} : index
    %first = arith.subi %i, %window : index
    %all0 = arith.constant true
{body}    linalg.yield %all{len(tests)} : i1
  }} -> {mask}
"""


def source(shape: Shape, element: str, kv_element: str) -> str:
    sizes = {"b": shape.batch_size, "h": shape.n_kv_head, "g": shape.group, "i": shape.n_ctx_q}
    sizes |= {"j": shape.n_ctx, "d": shape.d_head, "e": shape.d_value}
    rows, keys = ("bhgi", "bhj") if shape.layout == "bhsd" else ("bihg", "bjh")

    def typed(element: str, dims: str) -> str:
        return tensor_type(element, *(sizes[dim] for dim in dims))

    q, out = typed(element, rows + "d"), typed(element, rows + "e")
    k, v = typed(kv_element, keys + "d"), typed(kv_element, keys + "e")
    operands = [("%q", q, rows + "d")]
    text = ""
    for name, cache, dims in (("k", k, keys + "d"), ("v", v, keys + "e")):
        kv = typed(element, dims)
        if shape.fp8_cache:
            text += f"  %wide_{name} = arith.extf %{name} : {cache} to {kv}\n"
        operands.append((f"%wide_{name}" if shape.fp8_cache else f"%{name}", kv, dims))
    operands.append(("%scale", "f32", ""))
    if shape.causal or shape.has_lengths:
        mask = tensor_type("i1", shape.batch_size, shape.n_ctx_q, shape.n_ctx)
        text += _mask(shape, mask)
        operands.append(("%mask", mask, "bij"))
    names, types, indices = zip(*operands, strict=True)
    maps = [
        f"affine_map<(b, h, g, i, e, d, j) -> ({', '.join(d)})>" for d in (*indices, rows + "e")
    ]
    lengths = tensor_type("i32", shape.batch_size)
    return f"""func.func @attention(%q: {q}, %k: {k}, %v: {v}, %lengths: {lengths})
    -> {out} {{
  %scale = arith.constant {shape.d_head**-0.5:.9e} : f32
{text}  %empty = tensor.empty() : {out}
  %out = iree_linalg_ext.attention <{{indexing_maps = [{", ".join(maps)}]}}>
      ins({", ".join(names)} : {", ".join(types)}) outs(%empty : {out}) {{
  ^bb0(%score: f32):
    iree_linalg_ext.yield %score : f32
  }} -> {out}
  return %out : {out}
}}
"""


def _compile(text: str, chip: str, is_prefill: bool) -> Json:
    from iree.compiler.tools.binaries import find_tool

    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        (directory / "in.mlir").write_text(text)
        try:
            host = run(
                Path(find_tool("iree-compile")),
                directory / "in.mlir",
                "--iree-hal-target-device=hip",
                f"--iree-rocm-target={chip}",
                "--iree-opt-level=O3",
                "--iree-llvmgpu-enable-small-float-emulation",
                f"--iree-hal-dump-executable-files-to={directory}",
                "--compile-to=hal",
                "--mlir-elide-elementsattrs-if-larger=8",
            )
        except Failed as error:
            raise Refused("cannot compile") from error
        grids = re.findall(r"workgroups\(\[%c(\d+)\w*, %c(\d+)\w*, %c(\d+)\w*\]\)", host)
        if len(grids) != 1:
            raise Refused("not fused")
        binary = next(directory.glob("*.hsaco")).read_bytes()
        assembly = next(directory.glob("*.rocmasm")).read_text()
    # On ragged lengths. Such a kernel takes a thousand times as long, and minutes to simulate.
    if is_prefill and not re.search(r"v_mfma|v_wmma", assembly):
        raise Refused("no matrix instructions")
    # The command buffer's slots are bound in one list, and the kernel takes them in that order.
    bindings = host[host.index("hal.device.queue.execute.indirect") :].split("])")[0]
    inputs = dict(re.findall(r"(%\w+) = hal.buffer_view.buffer<%arg(\d)", host))
    return {
        "file": store(f"iree-{chip}-{digest(binary)}.hsaco", binary).name,
        "grid": [int(size) for size in grids[0]],
        "block": int(re.findall(r"max_flat_workgroup_size: (\d+)", assembly)[0]),
        "arguments": [
            int(inputs.get(b, -1)) for b in re.findall(r"(%\w+) : !hal.buffer\)", bindings)
        ],
    }


def attention(inputs: Inputs, chip: str) -> list[Launch]:
    shape = inputs.shape
    if shape.page:
        raise Refused("no paged op")
    text = source(shape, inputs.element, cache_type(shape, inputs.element, chip))
    key = (version("iree-base-compiler"), text, chip)
    kernel = cached(key, lambda: _compile(text, chip, not shape.decode))
    out = inputs.out()
    tensors = [*inputs.qkv(chip), inputs.lengths(), out]
    arguments = [tensors[index] for index in kernel["arguments"]]
    return [Launch(CACHE / kernel["file"], kernel["grid"], kernel["block"], 0, arguments, [out])]
