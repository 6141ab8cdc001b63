"""How AITER's attention kernels are launched. All take bf16, and most only heads of 128."""

import functools
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from bench.peers.launch import Argument, Launch
from bench.tools import Failed, run, tool

CHIPS = ("gfx942", "gfx950")
ROUNDINGS = ("rtz", "rtna", "rtne")  # To bf16. gfx950 has an instruction for it, and one build.
D_HEAD = 128
FORWARD_D_HEADS = (128, 192)
BACKWARD_D_HEADS = (64, 128)
SLOT_BYTES = 16


@dataclass(frozen=True)
class Tensor:
    """A file, and its strides in bytes."""

    path: Path
    batch: int
    head: int
    row: int


@dataclass(frozen=True)
class Problem:
    batch_size: int
    n_head: int
    n_kv_head: int
    n_ctx: int
    causal: bool
    heads_first: bool = False  # The layout is bhsd, not bshd.
    d_head: int = D_HEAD

    def sizes(self, heads: int) -> tuple[int, ...]:
        middle = (heads, self.n_ctx) if self.heads_first else (self.n_ctx, heads)
        return (self.batch_size, *middle, self.d_head)

    def tensor(self, path: Path, heads: int) -> Tensor:
        row = 2 * self.d_head
        strides = (self.n_ctx * row, row) if self.heads_first else (row, heads * row)
        return Tensor(path, heads * self.n_ctx * row, *strides)

    def tiles(self, size: int, paired: bool = False) -> tuple[int, int, int]:
        """A grid. Under a causal mask a workgroup takes a long tile and a short one."""
        count = math.ceil(self.n_ctx / size)
        return (math.ceil(count / 2) if paired else count, self.n_head, self.batch_size)


@functools.cache
def _layout(code_object: Path) -> list[tuple[int, int]]:
    """The size and the offset of each argument in the metadata, padding included."""
    listing = run(tool("attn-sim"), code_object)
    return [(int(s), int(o)) for s, o in re.findall(r"(\d+) bytes at offset (\d+)", listing)]


@dataclass(frozen=True)
class Checkout:
    root: Path
    chip: str

    def launch(
        self,
        name: str,
        grid: Sequence[int],
        block: int,
        slots: Sequence[Argument],
        outputs: Sequence[Path],
    ) -> Launch:
        """Each argument has a slot of 16 bytes. Those past `slots` are 0."""
        path = self.root / "hsa" / self.chip / f"{name}.co"
        if not path.is_file():
            raise Failed(f"{path} is missing: is {self.root} a checkout of ROCm/aiter?")
        values = {SLOT_BYTES * number: value for number, value in enumerate(slots)}
        arguments = [values.get(at) or (None if size == 8 else 0) for size, at in _layout(path)]
        return Launch(path, grid, block, 0, arguments, outputs)


def forward(
    aiter: Checkout,
    p: Problem,
    files: Sequence[Path],
    rounding: str,
    lse: Path | None = None,
    n_ctx_kv: int | None = None,
) -> Launch:
    """`files` are q, k, v and the output. Values have 128 features, whatever keys have."""
    keys, is_gfx942 = replace(p, n_ctx=n_ctx_kv or p.n_ctx), aiter.chip == "gfx942"
    q, out = p.tensor(files[0], p.n_head), replace(p, d_head=D_HEAD).tensor(files[3], p.n_head)
    k = keys.tensor(files[1], p.n_kv_head)
    v = replace(keys, d_head=D_HEAD).tensor(files[2], p.n_kv_head)
    heads, rows = "128", 256
    if p.d_head != D_HEAD:
        heads, rows = ("192x128" if is_gfx942 else "192_hd128"), 128
    name = f"fwd_hd{heads}_bf16{'_causal' * p.causal}"
    name = f"MI300/{name}_{rounding}" if is_gfx942 else name
    order = 3 if p.causal and (p.n_head % 8 or p.n_ctx > 16384) else 5  # Of its workgroups.
    grid = p.tiles(rows, p.causal)
    if is_gfx942 and p.d_head != D_HEAD:
        order, grid = 0, (p.n_head, p.tiles(rows)[0], p.batch_size)
    slots: list[Argument] = [out.path, q.path, k.path, v.path, lse, p.d_head**-0.5, p.n_ctx]
    slots += [q.row, rows * q.row, q.head, q.batch, p.n_head // p.n_kv_head, k.row, k.head, k.batch]
    slots += [order, int(lse is not None), keys.n_ctx, p.d_head, D_HEAD, p.n_head]
    slots += [v.row, v.head, v.batch, out.row, out.head, out.batch, None, None, 4 * p.n_ctx]
    outputs = [out.path, lse] if lse else [out.path]
    return aiter.launch(f"fmha_v3_fwd/{name}", grid, 2 * rows, slots, outputs)


@dataclass(frozen=True)
class Gradients:
    """dk and dv have a head for each of q's, for the caller to add up."""

    d_out: Path
    lse: Path
    delta: Path  # Each row's sum of out * d_out, which the first kernel writes.
    dq_sums: Path  # Zeros in bhsd, of the atomics' type.
    dq: Path
    dk: Path
    dv: Path


def backward(
    aiter: Checkout,
    p: Problem,
    files: Sequence[Path],
    g: Gradients,
    atomic_bits: int,
    rounding: str,
) -> list[Launch]:
    """On gfx942, 16-bit atomics add straight into dq, which must start as zeros. Heads of 64
    need 32-bit atomics."""
    q, k = p.tensor(files[0], p.n_head), p.tensor(files[1], p.n_kv_head)
    like_q, like_k = [q.head, q.batch, q.row], [k.head, k.batch, k.row]
    stem, is_gfx942 = f"fmha_v3_bwd/bwd_hd{p.d_head}", aiter.chip == "gfx942"
    slots: list[Argument] = [files[3], g.d_out, g.delta, *like_q, *like_q]
    slots += [4 * p.n_ctx, 4 * p.n_ctx * p.n_head, 4, p.n_ctx, p.d_head]
    launches = [aiter.launch(f"{stem}_odo_bf16", p.tiles(128), 256, slots, [g.delta])]

    keys = 192 if is_gfx942 or p.d_head == 64 else 256
    sums = g.dq if is_gfx942 and atomic_bits == 16 else g.dq_sums
    slots = [
        sums,
        g.dk,
        g.dv,
        *files[:3],
        g.d_out,
        g.lse,
        g.delta,
        p.d_head**-0.5,
        math.log2(math.e),
    ]
    slots += [p.n_ctx, keys * k.row, *like_q, p.n_head // p.n_kv_head, *like_k, q.row, p.n_ctx]
    slots += [p.d_head, p.d_head, p.n_head, *like_k, *like_q, q.head, q.batch, *like_q, 4 * p.n_ctx]
    slots += [None, None, None, None, p.n_ctx]
    variant = rounding if is_gfx942 else "psskddv"
    if p.d_head == 64:
        variant = f"{rounding}_pssk"
    elif is_gfx942 and atomic_bits == 32 and p.n_ctx % keys:
        variant += "_psskddv"
    name = f"{stem}_bf16{'_causal' * p.causal}_a{atomic_bits}_{variant}"
    launches.append(aiter.launch(name, p.tiles(keys, p.causal), 256, slots, [sums, g.dk, g.dv]))
    if sums == g.dq:
        return launches

    row = p.d_head * atomic_bits // 8
    slots = [sums, g.dq, p.n_ctx * row, p.n_head * p.n_ctx * row, row, *like_q, p.n_ctx, p.d_head]
    name = "dq_shuffle" if atomic_bits == 16 else f"dq_convert_bf16{f'_{rounding}' * is_gfx942}"
    return [*launches, aiter.launch(f"{stem}_{name}", p.tiles(64), 256, slots, [g.dq])]


def paged(
    aiter: Checkout,
    name: str,
    files: Sequence[Path],
    table_sizes: tuple[int, int],
    heads: tuple[int, int],
    cache_bytes: int,
) -> Launch:
    """`files` are the output, q, k, v, the table, the lengths and, for a cache of 8 bits, the
    scales of k and v. Pages have 16 keys."""
    (batch_size, table_width), (n_head, n_kv_head) = table_sizes, heads
    page = 16 * D_HEAD * cache_bytes
    slots: list[Argument] = [*files, *[None] * (8 - len(files))]
    slots += [math.log2(math.e) * D_HEAD**-0.5, table_width, n_kv_head, 2 * n_head * D_HEAD]
    slots += [n_kv_head * page, page, 0, n_head // n_kv_head]
    return aiter.launch(f"pa/{name}", (n_kv_head, batch_size), 256, slots, files[:1])


MLA_WIDTH, MLA_VALUE_WIDTH = 576, 512


def mla(
    aiter: Checkout, files: Sequence[Path], batch_size: int, n_head: int, splits: int
) -> Launch:
    """`files` are the splits' outputs and LSEs; q and the cache, in pages of one key; the offsets
    of each sequence's pages, the pages, and the keys in its last; and the offsets of its queries
    and of its splits."""
    slots: list[Argument] = [*files[:7], MLA_WIDTH**-0.5, n_head, splits]
    slots += [2 * n_head * MLA_WIDTH, 2 * MLA_WIDTH, 0, *files[7:]]
    name = f"mla/mla_dec_stage1_bf16_a16w16_subQ{n_head}_mqa{n_head}"
    return aiter.launch(name, (1, batch_size, splits), 256, slots, files[:2])


def persistent_mla(aiter: Checkout, files: Sequence[Path], workgroups: int, n_head: int) -> Launch:
    """On gfx950. `files` are as for `mla`, up to the offsets of the queries; then those of each
    workgroup's items of work, the items, and the output of sequences that are not split."""
    slots: list[Argument] = [*files[:7], MLA_WIDTH**-0.5, n_head, 1, 2 * n_head * MLA_WIDTH]
    slots += [2 * MLA_WIDTH, 0, files[7], tuple(files[8:10]), files[10], None, None, 1]
    slots += [None, None, 1]  # No LSE is wanted, and one device has all keys.
    variant = "qh32_qseqlen4_gqaratio32" if n_head > 64 else "qh64_qseqlen1_gqaratio64_v3"
    outputs = [*files[:2], files[10]]
    return aiter.launch(f"mla/mla_a16w16_{variant}_ps", (workgroups,), 256, slots, outputs)


def work_items(lengths: Sequence[int], splits: int) -> list[list[int]]:
    """For `persistent_mla`, with one query a sequence and splits of whole blocks of keys. An item
    has its sequence, its row of the splits' outputs, the ends of its queries and of its pages, the
    keys that follow those, and padding."""
    items: list[list[int]] = []
    for batch, length in enumerate(lengths):
        first, step = sum(lengths[:batch]), 16 * math.ceil(length / splits / 16)
        for start in range(0, length, step):
            end = min(start + step, length)
            row = batch * splits + start // step
            items.append(
                [batch, row, batch, batch + 1, first + start, first + end, length - end, 0]
            )
    return items
