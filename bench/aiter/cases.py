"""Small problems for each kind of AITER kernel, run whole and compared with NumPy."""

import functools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bench.aiter import kernels
from bench.aiter.kernels import D_HEAD, MLA_VALUE_WIDTH, MLA_WIDTH, Checkout, Gradients, Problem
from bench.data import DTYPES, TOLERANCES, create, load
from bench.peers.launch import Launch
from bench.tools import Wrong

Array = NDArray[Any]
Run = Callable[[Launch], None]


class Files:
    def __init__(self, directory: Path) -> None:
        self.directory, self.generator = directory, np.random.default_rng(0)

    def random(self, *sizes: int) -> Array:
        """Values that bf16 holds exactly."""
        values: Array = self.generator.standard_normal(sizes).astype(DTYPES["bf16"])
        return values.astype(np.float64)

    def save(self, name: str, element: str, values: object) -> Path:
        path = self.directory / f"{name}.npy"
        np.save(path, np.ascontiguousarray(values).astype(DTYPES[element]))
        return path

    def zeros(self, name: str, element: str, *sizes: int) -> Path:
        path = self.directory / f"{name}.npy"
        create(path, element, sizes)
        return path


def compare(what: str, actual: Array, expected: Array, tolerance: float) -> None:
    """Each row's error, against the larger of its own size and the typical row's."""
    sizes = np.linalg.norm(expected, axis=-1)
    errors = np.linalg.norm(actual.astype(np.float64) - expected, axis=-1)
    worst = np.max(errors / np.maximum(sizes, np.median(sizes)))
    if not worst <= tolerance:
        raise Wrong(f"a row of {what} differs from NumPy by {worst:.2%}")


def softmax(scores: Array) -> tuple[Array, Array]:
    lse = np.logaddexp.reduce(scores, axis=-1)
    return np.exp(scores - lse[..., None]), lse


class Attention:
    """A problem's tensors in bhsd, with k and v repeated for each head of q, and their files."""

    def __init__(self, p: Problem, files: Files) -> None:
        heads = (p.n_head, p.n_kv_head, p.n_kv_head)
        qkv = [files.random(*p.sizes(count)) for count in heads]
        self.paths = [files.save(name, "bf16", x) for name, x in zip("qkv", qkv, strict=True)]
        self.q, self.k, self.v = (x.swapaxes(1, 2).repeat(p.n_head // x.shape[2], 1) for x in qkv)
        scores = self.q @ self.k.mT * p.d_head**-0.5
        self.weights, self.lse = softmax(
            np.where(np.tri(p.n_ctx, dtype=bool) | (not p.causal), scores, -np.inf)
        )
        self.out = self.weights @ self.v


def forward(causal: bool, rounding: str, aiter: Checkout, files: Files, run: Run) -> None:
    p = Problem(2, 2, 1, 600, causal)
    exact = Attention(p, files)
    out = files.zeros("out", "bf16", *p.sizes(p.n_head))
    lse = files.zeros("lse", "f32", *exact.lse.shape)
    run(kernels.forward(aiter, p, [*exact.paths, out], rounding, lse))
    compare("the output", load(out, "bf16").swapaxes(1, 2), exact.out, TOLERANCES["bf16"])
    compare("the LSE", load(lse, "f32")[..., None], exact.lse[..., None], 1e-3)


def backward(
    causal: bool, d_head: int, atomic_bits: int, aiter: Checkout, files: Files, run: Run
) -> None:
    p = Problem(2, 2, 1, 512, causal, d_head=d_head)
    exact, sizes = Attention(p, files), p.sizes(p.n_head)
    d_out = files.random(*exact.out.shape)
    g = Gradients(
        files.save("d_out", "bf16", d_out.swapaxes(1, 2)),
        files.save("lse", "f32", exact.lse),
        files.zeros("delta", "f32", *exact.lse.shape),
        files.zeros("dq_sums", "f32" if atomic_bits == 32 else "bf16", *exact.out.shape),
        *(files.zeros(name, "bf16", *sizes) for name in ("dq", "dk", "dv")),
    )
    paths = [*exact.paths, files.save("out", "bf16", exact.out.swapaxes(1, 2))]
    for launch in kernels.backward(aiter, p, paths, g, atomic_bits, "rtna"):
        run(launch)
    delta = (exact.out * d_out).sum(-1, keepdims=True)
    d_scores = exact.weights * (d_out @ exact.v.mT - delta) * d_head**-0.5
    expected = (d_scores @ exact.k, d_scores.mT @ exact.q, exact.weights.mT @ d_out)
    for path, values in zip((g.dq, g.dk, g.dv), expected, strict=True):
        # The first rows of a causal dq are differences of nearly equal terms.
        compare(path.stem, load(path, "bf16").swapaxes(1, 2), values, 3 * TOLERANCES["bf16"])


def _quantise(cache: Array, element: str) -> tuple[Array, Array]:
    """One scale for each key of each head."""
    scales = np.abs(cache).max(-1, keepdims=True) / 127
    codes: Array = (np.rint(cache / scales) if element == "i8" else cache / scales).astype(
        DTYPES[element]
    )
    return codes.astype(np.float64), scales


def paged(cache: str, aiter: Checkout, files: Files, run: Run) -> None:
    lengths, width, n_head, n_kv_head = (700, 37), 48, 16, 2
    table = files.generator.permutation(len(lengths) * width).reshape(-1, width)
    # The int8 kernel cuts weights off at 1/127 of the largest, so they must not spread far.
    q = files.random(len(lengths), n_head, D_HEAD) / 2
    k, v = (files.random(table.size, n_kv_head, 16, D_HEAD) for _ in "kv")
    fp8 = "f8E4M3FNUZ" if aiter.chip == "gfx942" else "f8E4M3FN"
    element = {"noquant": "bf16", "pertokenInt8": "i8", "pertokenFp8": fp8}[cache]
    codes, scale_files = [k, v], []
    if element != "bf16":
        codes, scales = map(list, zip(_quantise(k, element), _quantise(v, element), strict=True))
        k, v = codes[0] * scales[0], codes[1] * scales[1]
        scale_files = [files.save(f"scales{i}", "f32", s) for i, s in enumerate(scales)]
    # Within a page, 16 bytes lie together: of one key for k, and of one feature for v.
    size = np.dtype(DTYPES[element]).itemsize
    pages = (table.size, n_kv_head)
    k_pages = codes[0].reshape(*pages, 16, -1, 16 // size).swapaxes(2, 3)
    v_pages = codes[1].reshape(*pages, -1, 16 // size, D_HEAD).swapaxes(3, 4)
    paths = [files.zeros("out", "bf16", *q.shape), files.save("q", "bf16", q)]
    paths += [files.save("k", element, k_pages), files.save("v", element, v_pages)]
    paths += [files.save("table", "i32", table), files.save("lengths", "i32", lengths)]
    name = f"pa_bf16_{cache}_gqa8_{3 - size}tg_4w"
    sizes = (len(lengths), width)
    run(kernels.paged(aiter, name, paths + scale_files, sizes, (n_head, n_kv_head), size))
    for batch, length in enumerate(lengths):
        keys, values = (
            x[table[batch]].swapaxes(0, 1).reshape(n_kv_head, -1, D_HEAD)[:, :length]
            for x in (k, v)
        )
        weights, _ = softmax(q[batch].reshape(n_kv_head, -1, D_HEAD) @ keys.mT * D_HEAD**-0.5)
        expected = (weights @ values).reshape(n_head, D_HEAD)
        # The 8-bit kernels round q and the weights to the cache's type too.
        tolerance = {"bf16": TOLERANCES["bf16"], "i8": 0.05, fp8: 0.1}[element]
        compare("the output", load(paths[0], "bf16")[batch], expected, tolerance)


def _offsets(counts: Sequence[int]) -> Array:
    return np.cumsum([0, *counts])


def join_splits(outs: Array, lses: Array) -> Array:
    """The second stage of MLA, which AITER does not ship as a code object."""
    shares, _ = softmax(lses.astype(np.float64).mT)
    out: Array = np.einsum("bhs,bshd->bhd", shares, outs.astype(np.float64))
    return out


def mla(n_head: int, is_persistent: bool, aiter: Checkout, files: Files, run: Run) -> None:
    lengths, splits = (300, 75), 2
    batch_size, pages = len(lengths), files.generator.permutation(sum(lengths))
    q, cache = files.random(batch_size, n_head, MLA_WIDTH), files.random(len(pages), MLA_WIDTH)
    paths = [
        files.zeros("outs", "f32", batch_size, splits, n_head, MLA_VALUE_WIDTH),
        files.zeros("lses", "f32", batch_size, splits, n_head),
        files.save("q", "bf16", q),
        files.save("cache", "bf16", cache),
        files.save("page_offsets", "i32", _offsets(lengths)),
        files.save("pages", "i32", pages),
        files.save("last_lengths", "i32", [1] * batch_size),
        files.save("q_offsets", "i32", _offsets([1] * batch_size)),
    ]
    if is_persistent:
        items = kernels.work_items(lengths, splits)
        paths += [files.save("item_offsets", "i32", [0, 1, len(items)])]
        paths += [files.save("items", "i32", items)]
        paths += [files.zeros("out", "bf16", batch_size, n_head, MLA_VALUE_WIDTH)]
        run(kernels.persistent_mla(aiter, paths, 2, n_head))
    else:
        paths += [files.save("split_offsets", "i32", _offsets([splits] * batch_size))]
        run(kernels.mla(aiter, paths, batch_size, n_head, splits))
    out = join_splits(load(paths[0], "f32"), load(paths[1], "f32"))
    for batch, own in enumerate(np.split(pages, _offsets(lengths)[1:-1])):
        weights, _ = softmax(q[batch] @ cache[own].T * MLA_WIDTH**-0.5)
        expected = weights @ cache[own, :MLA_VALUE_WIDTH]
        compare("the output", out[batch], expected, TOLERANCES["bf16"])


Case = Callable[[Checkout, Files, Run], None]


def cases(chip: str) -> dict[str, Case]:
    found: dict[str, Case] = {}
    for mask, causal in (("full", False), ("causal", True)):
        for rounding in kernels.ROUNDINGS if chip == "gfx942" else ["rtne"]:
            found[f"forward {mask} {rounding}"] = functools.partial(forward, causal, rounding)
        for bits in (16, 32):
            found[f"backward {mask} a{bits}"] = functools.partial(backward, causal, D_HEAD, bits)
        found[f"backward {mask} d64"] = functools.partial(backward, causal, 64, 32)
    for cache in ("noquant", "pertokenInt8", "pertokenFp8"):
        found[f"paged {cache}"] = functools.partial(paged, cache)
    for heads in (16, 128):
        found[f"MLA {heads} heads"] = functools.partial(mla, heads, False)
        if chip == "gfx950":
            found[f"MLA {heads} persistent"] = functools.partial(mla, heads, True)
    return found
