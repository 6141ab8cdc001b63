"""Paged and latent decodes in bf16, against AITER's hand-written kernels, in modelled time."""

import argparse
import fnmatch
import math
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from bench.aiter import cases, kernels
from bench.aiter.cases import Array
from bench.aiter.kernels import CHIPS, D_HEAD, MLA_VALUE_WIDTH, MLA_WIDTH, Checkout
from bench.data import TOLERANCES, Inputs, load
from bench.peers.launch import Launch, simulate, statistics
from bench.results import seconds
from bench.shapes import Shape
from bench.tables import rewrite, table
from bench.tools import ROOT, Failed, Json, cached, model_digest, read_json, run, tool

PAGE = ROOT / "docs" / "serving.md"
PAGE_SIZE, VECTOR = 16, 8
SIZES = ((16, 1024), (16, 16384), (64, 4096), (128, 1024), (128, 8192))  # Requests, and keys.
UNITS = {"gfx942": 304, "gfx950": 256}


@dataclass(frozen=True)
class Model:
    n_head: int
    n_kv_head: int = 1
    d_head: int = MLA_WIDTH

    @property
    def is_latent(self) -> bool:
        return self.d_head == MLA_WIDTH


MODELS = {
    "GQA, 64 heads on 8": Model(64, 8, D_HEAD),
    "MLA, 16 heads": Model(16),
    "MLA, 128 heads": Model(128),
}


class Decode:
    """One step of requests of one length, whose pages are shuffled."""

    def __init__(self, model: Model, batch_size: int, n_ctx: int, directory: Path) -> None:
        self.model, self.batch_size, self.n_ctx = model, batch_size, n_ctx
        heads = (model.d_head, model.n_head, model.n_kv_head)
        self.shape = Shape("decode", batch_size, n_ctx, *heads, decode=True, page=PAGE_SIZE)
        self.inputs = Inputs(self.shape, "bf16", directory)
        self.q = self.inputs.random("q", "bf16", (batch_size, 1, model.n_head, model.d_head))

    def cache(self, name: str, *page_sizes: int) -> Path:
        return self.inputs.random(name, "bf16", (self.inputs.kv_sizes[0], *page_sizes))

    def plain_caches(self) -> list[Path]:
        sizes = (PAGE_SIZE, self.model.n_kv_head, self.model.d_head)
        return [self.cache(name, *sizes) for name in ("k" if self.model.is_latent else "kv")]

    def vectorized_caches(self) -> list[Path]:
        heads = self.model.n_kv_head
        return [
            self.cache("vectorized_k", heads, D_HEAD // VECTOR, PAGE_SIZE, VECTOR),
            self.cache("vectorized_v", heads, PAGE_SIZE // VECTOR, D_HEAD, VECTOR),
        ]

    def first_request(self, cache: Path) -> Array:
        return np.asarray(load(cache, "bf16")[self.inputs.pages()[0]], np.float64)

    def check_first(self, out: Array, k: Array, v: Array) -> None:
        """k and v are [n_kv_head, keys, features]."""
        q = load(self.q, "bf16")[0, 0].astype(np.float64).reshape(len(k), -1, k.shape[-1])
        weights, _ = cases.softmax(q @ k.mT * self.model.d_head**-0.5)
        cases.compare("AITER's output", out, (weights @ v).reshape(out.shape), TOLERANCES["bf16"])


def ours(d: Decode, chip: str, *run_flags: str) -> Json:
    """As in Python, one kernel serves any batch, length and strides."""
    flags = [f"--{name}={value}" for name, value in vars(d.model).items()]
    flags += ["--type=bf16", "--layout=bshd", "--memrefs=strided", f"--page_size={PAGE_SIZE}"]
    flags += ["--batch_size=dynamic", "--n_ctx_q=1", "--n_ctx_kv=dynamic"]
    flags += [f"--d_value={MLA_VALUE_WIDTH}", "--v_slice=0"] * d.model.is_latent
    source, stats = (d.inputs.directory / name for name in ("in.mlir", "stats.json"))
    source.write_text(run(tool("attn-gen"), *flags))
    files = [d.q, *d.plain_caches(), d.inputs.lengths(), d.inputs.table()]
    how = [f"--device=sim:{chip}", f"--stats={stats}", *run_flags]
    run(tool("attn-run"), source, *how, *(f"--input={path}" for path in files))
    return read_json(stats)


def _time(launch: Launch, first_request: tuple[int, ...]) -> Json:
    """Times a sample of the grid, and runs the part of it that serves the first request. Every one
    of these kernels fails some check."""
    stats = statistics(launch, "--sample", "--no-checks")
    simulate(replace(launch, grid=first_request), "--no-checks")
    return stats


def _paged(aiter: Checkout, d: Decode) -> Json:
    m, caches = d.model, d.vectorized_caches()
    out = d.inputs.output("out", "bf16", (d.batch_size, m.n_head, D_HEAD))
    files = [out, d.q, *caches, d.inputs.table(), d.inputs.lengths()]
    sizes, heads = (d.batch_size, d.n_ctx // PAGE_SIZE), (m.n_head, m.n_kv_head)
    launch = kernels.paged(aiter, "pa_bf16_noquant_gqa8_1tg_4w", files, sizes, heads, 2)
    stats = _time(launch, (m.n_kv_head,))
    k, v = (
        d.first_request(cache).transpose(order).reshape(m.n_kv_head, -1, D_HEAD)
        for cache, order in zip(caches, ((1, 0, 3, 2, 4), (1, 0, 2, 4, 3)), strict=True)
    )
    d.check_first(load(out, "bf16")[0], k, v)
    return stats


def _latent(aiter: Checkout, d: Decode, splits: int, is_persistent: bool) -> Json:
    """It reads attn's cache, as pages of one key."""
    inputs, n_head, steps = d.inputs, d.model.n_head, np.arange(d.batch_size + 1)
    (cache,) = d.plain_caches()
    outs = inputs.output("outs", "f32", (d.batch_size, splits, n_head, MLA_VALUE_WIDTH))
    lses = inputs.output("lses", "f32", (d.batch_size, splits, n_head))
    files = [outs, lses, d.q, cache, inputs.integers("page_offsets", steps * d.n_ctx)]
    files += [inputs.integers("pages", inputs.pages()[..., None] * PAGE_SIZE + range(PAGE_SIZE))]
    files += [inputs.integers("last_lengths", [1] * d.batch_size), inputs.integers("rows", steps)]
    if is_persistent:
        items = kernels.work_items(d.shape.lengths, splits)
        files += [inputs.integers("item_offsets", range(len(items) + 1))]
        files += [inputs.integers("items", items)]
        files += [inputs.output("out", "bf16", (d.batch_size, n_head, MLA_VALUE_WIDTH))]
        stats = _time(kernels.persistent_mla(aiter, files, len(items), n_head), (splits,))
    else:
        files += [inputs.integers("split_offsets", steps * splits)]
        stats = _time(kernels.mla(aiter, files, d.batch_size, n_head, splits), (1, 1, splits))
    keys = d.first_request(cache).reshape(1, -1, MLA_WIDTH)
    out = cases.join_splits(load(outs, "f32")[:1], load(lses, "f32")[:1])
    d.check_first(out[0], keys, keys[..., :MLA_VALUE_WIDTH])
    return stats


def _settings(d: Decode, chip: str) -> Iterator[tuple[int, bool]]:
    """The splits that AITER picks, and those that fill the chip once; on gfx950, its persistent
    kernel too. It weighs how full the last round is against a cost of 84 keys for each split."""
    units = UNITS[chip]

    def merit(splits: int) -> float:
        rounds = d.batch_size * splits / units
        return rounds / math.ceil(rounds) / (d.n_ctx + 84.1 * splits)

    for splits in {max(range(1, 17), key=merit), min(units // d.batch_size, 16)}:
        yield splits, False
    if chip == "gfx950":
        yield units // d.batch_size, True


def theirs(aiter: Checkout, d: Decode) -> Json:
    def fastest() -> Json:
        if not d.model.is_latent:
            return _paged(aiter, d)
        return min((_latent(aiter, d, *each) for each in _settings(d, aiter.chip)), key=seconds)

    folder = aiter.root / "hsa" / aiter.chip / ("mla" if d.model.is_latent else "pa")
    code = [path.read_bytes() for path in sorted(folder.glob("*.co"))]
    return cached((model_digest(), d.shape, sorted(_settings(d, aiter.chip)), code), fastest)


def _cell(own: Json, peer: Json) -> str:
    """The figure in brackets counts attn's combine as free too."""
    first = max(own["launches"], key=seconds)
    cell = f"{1e6 * seconds(own):.0f}: {seconds(peer) / seconds(own):.2f}"
    return cell + f" ({seconds(peer) / seconds(first):.2f})" * (len(own["launches"]) > 1)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.decode", description=__doc__)
    parser.add_argument("checkout", type=Path, help="of ROCm/aiter")
    parser.add_argument("--chips", nargs="+", choices=CHIPS, default=CHIPS)
    parser.add_argument("--models", default="*", help="a pattern, such as 'MLA*'")
    parser.add_argument("--options", default="", help="attn's")
    parser.add_argument("--docs", action="store_true", help=f"update docs/{PAGE.name}")
    request = parser.parse_args()
    if not (names := fnmatch.filter(MODELS, request.models)):
        parser.error(f"no model matches {request.models!r}")
    profiles = tool("attn-run").parent.parent / "bench" / "decode"
    profiles.mkdir(parents=True, exist_ok=True)
    rows = {(name, chip): [name, chip] for name in names for chip in request.chips}
    options = f"--options={request.options}"
    for name in names:
        # A sample leaves split rows unfinished, so the same kernels also run a small batch whole.
        with tempfile.TemporaryDirectory() as directory:
            for chip in request.chips:
                ours(Decode(MODELS[name], 2, 1024, Path(directory)), chip, options, "--verify")
        for batch_size, n_ctx in SIZES:
            with tempfile.TemporaryDirectory() as directory:
                d = Decode(MODELS[name], batch_size, n_ctx, Path(directory))
                for chip in request.chips:
                    peer = theirs(Checkout(request.checkout, chip), d)
                    profile = profiles / f"{chip}-h{d.model.n_head}-b{batch_size}-{n_ctx}.txt"
                    own = ours(d, chip, options, "--sample", f"--profile={profile}")
                    rows[name, chip].append(_cell(own, peer))
    title = "attn's microseconds, and AITER's time over attn's, modelled"
    header = ["heads", "chip", *(f"{batch} x {n_ctx // 1024}k" for batch, n_ctx in SIZES)]
    text = table(title, header, list(rows.values()))
    print(text)
    if request.docs:
        rewrite(PAGE, "<!-- results -->", text)


if __name__ == "__main__":
    try:
        main()
    except (Failed, OSError) as error:
        sys.exit(f"bench.decode: {error}")
