"""The problems of the benchmark."""

import functools
from dataclasses import dataclass, replace

CHIPS = ("gfx90a", "gfx942", "gfx950", "gfx1100", "gfx1201")
TYPES = ("f16", "bf16")
TOKENS = 16384  # In each prefill launch, so that the chip is full.
TYPICAL = "full-4k-d128"
UNEVEN_LENGTHS = [1024] * 40 + [65536] + [1024] * 23


@dataclass(frozen=True)
class Shape:
    name: str
    batch_size: int
    n_ctx: int  # Keys; for prefill, queries too.
    d_head: int = 128
    n_head: int = 32
    n_kv_head: int = 32
    causal: bool = False
    window: int | None = None  # Keys to the left of the diagonal.
    padded: bool = False
    decode: bool = False
    page: int | None = None
    fp8_cache: bool = False
    backward: bool = False
    queries: int | None = None  # In cross attention.
    value_size: int | None = None
    layout: str = "bhsd"
    element: str | None = None  # In place of the benchmark's 16-bit type.

    @property
    def n_ctx_q(self) -> int:
        return 1 if self.decode else self.queries or self.n_ctx

    @property
    def d_value(self) -> int:
        return self.value_size or self.d_head

    @property
    def types(self) -> tuple[str, ...]:
        """The simulator's time allows most shapes only one of the two."""
        if self.name == TYPICAL:
            return TYPES
        return ("f16",) if self.d_head in (64, 512, 1024) and not self.backward else ("bf16",)

    @property
    def group(self) -> int:
        return self.n_head // self.n_kv_head

    @property
    def has_lengths(self) -> bool:
        return self.padded or self.decode

    @property
    def lengths(self) -> list[int]:
        """The keys of each sequence. Padded ones fall from the whole length towards half of it."""
        step = self.n_ctx // (2 * self.batch_size) + 3 if self.padded else 0
        return [self.n_ctx - step * batch for batch in range(self.batch_size)]

    def visible(self, batch_length: int, row: int) -> range:
        first = 0 if self.window is None else max(0, row - self.window)
        return range(first, min(batch_length, row + 1) if self.causal else batch_length)

    @functools.cached_property
    def scores(self) -> int:
        """Only the visible ones count as work."""
        rows = range(self.n_ctx_q)
        return self.n_head * sum(len(self.visible(n, row)) for n in self.lengths for row in rows)

    @property
    def flops(self) -> int:
        """Two products, or the five that a backward cannot do without."""
        return (5 if self.backward else 2) * (self.d_head + self.d_value) * self.scores

    @property
    def cache_bytes(self) -> int:
        key_bytes = (self.d_head + self.d_value) * (1 if self.fp8_cache else 2)
        return sum(self.lengths) * self.n_kv_head * key_bytes


def tensor_type(element: str, *sizes: int | str) -> str:
    return f"tensor<{'x'.join(map(str, sizes))}x{element}>"


def fp8_type(chip: str) -> str:
    return "f8E4M3FNUZ" if chip == "gfx942" else "f8E4M3FN"


def cache_type(shape: Shape, element: str, chip: str) -> str:
    return fp8_type(chip) if shape.fp8_cache else element


def _prefill(d_head: int, n_ctx: int, causal: bool) -> Shape:
    name = f"{'causal' if causal else 'full'}-{n_ctx // 1024}k-d{d_head}"
    return Shape(name, TOKENS // n_ctx, n_ctx, d_head, causal=causal)


def _decode(batch_size: int, n_ctx: int, page: int | None, fp8: bool) -> Shape:
    name = f"decode-b{batch_size}-{n_ctx // 1024}k-{'paged' if page else 'flat'}{'-fp8' * fp8}"
    return Shape(name, batch_size, n_ctx, n_kv_head=8, decode=True, page=page, fp8_cache=fp8)


PREFILL = [
    *(
        _prefill(d_head, n_ctx, causal)
        for d_head in (64, 128)
        for causal in (False, True)
        for n_ctx in (1024, 4096, 16384)
    ),
    Shape("gqa-4k-d128", 4, 4096, n_kv_head=8, causal=True),
    Shape("window-16k-d128", 1, 16384, causal=True, window=1023),
    Shape("padded-4k-d128", 4, 4096, padded=True),
    Shape("full-512-d1024", 32, 512, d_head=1024),
]
_model = functools.partial(Shape, layout="bshd")
MODELS = [
    _model("bert-128", 128, 128, 64, 12, 12),
    _model("vit-197", 128, 197, 64, 12, 12),
    _model("whisper-1500", 16, 1500, 64, 20, 20),
    _model("sdxl-cross-77", 16, 77, 64, 10, 10, queries=4096),
    _model("wan-cross-512", 1, 512, 128, 12, 12, queries=32760),
    _model("siglip-729-d72", 32, 729, 72, 16, 16),
    _model("phi3-2000-d96", 8, 2000, 96, causal=True),
    _model("llama-700", 16, 700, n_kv_head=8, causal=True),
    _model("llama-3000", 4, 3000, n_kv_head=8, causal=True),
    _model("deepseek-4k-d192", 1, 4096, 192, 128, 128, causal=True, value_size=128),
    _model("gemma-4k-d256", 4, 4096, 256, 16, 8, causal=True),
    _model("vae-4k-d512", 16, 4096, 512, 1, 1),
]
OTHER_TYPES = [
    Shape("full-4k-d128-fp8", 4, 4096, element="f8E4M3FN"),
    Shape("full-2k-d64-f32", 4, 2048, 64, 16, 16, element="f32"),
    Shape("causal-2k-d128-f32", 4, 2048, 128, 16, 16, causal=True, element="f32"),
]
DECODE = [
    _decode(batch_size, n_ctx, page, fp8)
    for fp8 in (False, True)
    for batch_size in (1, 64)
    for n_ctx in (8192, 131072)
    for page in (None, 16)
]
BACKWARD = [
    replace(shape, name=f"backward-{shape.name}", backward=True)
    for shape in (*PREFILL, Shape("gqa-4k-d64", 4, 4096, 64, n_kv_head=8, causal=True))
    if shape.name.startswith(("full", "causal", "gqa")) and shape.d_head <= 128
]
SHAPES = {shape.name: shape for shape in PREFILL + MODELS + OTHER_TYPES + DECODE + BACKWARD}
