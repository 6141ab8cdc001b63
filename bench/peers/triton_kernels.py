"""The Triton kernels that attn is compared with. Tensors are dense.

As is usual, lengths are arguments, and everything that shapes the loops is a `constexpr`, such as
whether the lengths are multiples of the tiles.
"""

import triton
import triton.language as tl

LOG2_E = tl.constexpr(1.4426950408889634)


@triton.jit
def matmul(a, b, c, M: tl.constexpr, N: tl.constexpr, K: tl.constexpr, TILE: tl.constexpr):
    rows = tl.program_id(0) * TILE + tl.arange(0, TILE)
    columns = tl.program_id(1) * TILE + tl.arange(0, TILE)
    total = tl.zeros([TILE, TILE], tl.float32)
    for start in range(0, K, 32):
        depth = start + tl.arange(0, 32)
        left = tl.load(a + rows[:, None] * K + depth[None, :], rows[:, None] < M, 0.0)
        right = tl.load(b + depth[:, None] * N + columns[None, :], columns[None, :] < N, 0.0)
        total = tl.dot(left, right, total)
    inside = (rows[:, None] < M) & (columns[None, :] < N)
    tl.store(c + rows[:, None] * N + columns[None, :], total, inside)


@triton.jit
def _weigh(scores, maximum, total, SCALE: tl.constexpr, MAY_BE_EMPTY: tl.constexpr):
    """One step of the online softmax, in powers of two: one FMA and one exp2 a score."""
    new_maximum = tl.maximum(maximum, tl.max(scores, 1) * (SCALE * LOG2_E))
    shift = (
        tl.where(new_maximum == float("-inf"), 0.0, new_maximum) if MAY_BE_EMPTY else new_maximum
    )
    weights = tl.math.exp2(scores * (SCALE * LOG2_E) - shift[:, None])
    decay = tl.math.exp2(maximum - shift)
    return weights, decay, new_maximum, total * decay + tl.sum(weights, 1)


@triton.jit
def _parts(WIDTH: tl.constexpr):
    """A tile's sizes are powers of two, so a head is cut in two, as AOTriton does: 72 into 64 and
    16."""
    FIRST: tl.constexpr = triton.next_power_of_2(WIDTH + 1) // 2
    parts = (tl.arange(0, FIRST),)
    if FIRST < WIDTH:
        REST: tl.constexpr = triton.next_power_of_2(WIDTH - FIRST)
        parts += (FIRST + tl.arange(0, REST if REST > 16 else 16),)
    return parts


@triton.jit
def _load_part(base, rows, dims, limit, STEP, WIDTH, RAGGED: tl.constexpr):
    places = base + rows * (STEP * WIDTH) + dims
    if RAGGED:
        part = tl.load(places, (rows < limit) & (dims < WIDTH), 0.0)
    else:  # Triton drops a mask that is all true.
        part = tl.load(places, dims < WIDTH, 0.0)
    return part


@triton.jit
def _load(base, rows, limit, STEP, WIDTH, RAGGED: tl.constexpr, TRANSPOSED: tl.constexpr):
    """Rows lie STEP heads apart."""
    parts = _parts(WIDTH)
    if TRANSPOSED:
        parts = [
            _load_part(base, rows[None, :], p[:, None], limit, STEP, WIDTH, RAGGED) for p in parts
        ]
    else:
        parts = [
            _load_part(base, rows[:, None], p[None, :], limit, STEP, WIDTH, RAGGED) for p in parts
        ]
    return parts


@triton.jit
def _attend(
    outs,
    maximum,
    total,
    queries,
    k,
    v,
    rows,
    begin,
    end,
    length,
    D_HEAD: tl.constexpr,
    D_VALUE: tl.constexpr,
    STEP: tl.constexpr,
    TILE_KEYS: tl.constexpr,
    CAUSAL: tl.constexpr,
    WINDOW: tl.constexpr,
    RAGGED: tl.constexpr,
    EDGE: tl.constexpr,
    EARLY_V: tl.constexpr,
):
    """Folds in the keys from `begin` to `end`. Only EDGE blocks hold masking code."""
    for start in range(begin, end, TILE_KEYS):
        keys = tl.multiple_of(start, TILE_KEYS) + tl.arange(0, TILE_KEYS)
        parts = _load(k, keys, length, STEP, D_HEAD, RAGGED, True)
        if EARLY_V:
            values = _load(v, keys, length, STEP, D_VALUE, RAGGED, False)
        scores = tl.dot(queries[0], parts[0])
        if len(parts) > 1:
            scores = tl.dot(queries[1], parts[1], scores)
        if RAGGED:
            scores = tl.where(keys[None, :] < length, scores, float("-inf"))
        if EDGE and CAUSAL:
            scores = tl.where(keys[None, :] <= rows[:, None], scores, float("-inf"))
        if EDGE and WINDOW is not None:
            scores = tl.where(keys[None, :] >= rows[:, None] - WINDOW, scores, float("-inf"))
        weights, decay, maximum, total = _weigh(
            scores, maximum, total, D_HEAD**-0.5, EDGE and WINDOW is not None
        )
        if not EARLY_V:
            values = _load(v, keys, length, STEP, D_VALUE, RAGGED, False)
        weights = weights.to(v.dtype.element_ty)
        first = tl.dot(weights, values[0], outs[0] * decay[:, None])
        if len(values) > 1:
            outs = (first, tl.dot(weights, values[1], outs[1] * decay[:, None]))
        else:
            outs = (first,)
    return outs, maximum, total


@triton.jit
def prefill(
    q,
    k,
    v,
    lengths,
    o,
    n_ctx_q,
    n_ctx,
    N_HEAD: tl.constexpr,
    GROUP: tl.constexpr,
    D_HEAD: tl.constexpr,
    D_VALUE: tl.constexpr,
    HEADS_FIRST: tl.constexpr,
    CAUSAL: tl.constexpr,
    WINDOW: tl.constexpr,
    PADDED: tl.constexpr,
    RAGGED_ROWS: tl.constexpr,
    RAGGED_KEYS: tl.constexpr,
    TILE_ROWS: tl.constexpr,
    TILE_KEYS: tl.constexpr,
    EARLY_V: tl.constexpr,
):
    """Flash attention. Heads vary fastest, and the longest causal tiles start first."""
    head = tl.program_id(0)
    first = (tl.cdiv(n_ctx_q, TILE_ROWS) - 1 - tl.program_id(1)) * TILE_ROWS
    tl.assume(head >= 0)
    tl.assume(first >= 0)
    tl.assume(n_ctx > 0)
    tl.assume(n_ctx_q > 0)
    batch = head // N_HEAD
    length = tl.load(lengths + batch) if PADDED else n_ctx
    Q_STEP: tl.constexpr = 1 if HEADS_FIRST else N_HEAD
    STEP: tl.constexpr = 1 if HEADS_FIRST else N_HEAD // GROUP
    if HEADS_FIRST:
        q_row, kv_row = head * n_ctx_q, head // GROUP * n_ctx
    else:
        q_row = batch * n_ctx_q * Q_STEP + head % N_HEAD
        kv_row = batch * n_ctx * STEP + head % N_HEAD // GROUP
    q += q_row * D_HEAD
    k += kv_row * D_HEAD
    v += kv_row * D_VALUE
    o += q_row * D_VALUE

    rows = first + tl.arange(0, TILE_ROWS)
    queries = _load(q, rows, n_ctx_q, Q_STEP, D_HEAD, RAGGED_ROWS, False)
    outs = [tl.zeros([TILE_ROWS, dims.shape[0]], tl.float32) for dims in _parts(D_VALUE)]
    maximum = tl.full([TILE_ROWS], float("-inf"), tl.float32)
    total = tl.zeros([TILE_ROWS], tl.float32)

    end = tl.minimum(length, first + TILE_ROWS) if CAUSAL else length
    whole_end = (tl.minimum(length, first + 1) if CAUSAL else length) // TILE_KEYS * TILE_KEYS
    whole_begin = 0
    # fmt: off
    if WINDOW is not None:
        begin = tl.maximum(first - WINDOW, 0) // TILE_KEYS * TILE_KEYS
        whole_begin = tl.cdiv(tl.maximum(first + TILE_ROWS - 1 - WINDOW, 0), TILE_KEYS) * TILE_KEYS
        whole_begin = tl.minimum(whole_begin, whole_end)
        outs, maximum, total = _attend(outs, maximum, total, queries, k, v, rows, begin,
            whole_begin, length, D_HEAD, D_VALUE, STEP, TILE_KEYS, False, WINDOW, False, True,
            EARLY_V)
    outs, maximum, total = _attend(outs, maximum, total, queries, k, v, rows, whole_begin,
        whole_end, length, D_HEAD, D_VALUE, STEP, TILE_KEYS, False, None, False, False, EARLY_V)
    if CAUSAL or RAGGED_KEYS:
        outs, maximum, total = _attend(outs, maximum, total, queries, k, v, rows, whole_end, end,
            length, D_HEAD, D_VALUE, STEP, TILE_KEYS, CAUSAL, WINDOW, RAGGED_KEYS, True, EARLY_V)
    # fmt: on
    for part in tl.static_range(len(outs)):
        dims = _parts(D_VALUE)[part][None, :]
        out = (outs[part] * (1.0 / total)[:, None]).to(o.dtype.element_ty)
        inside = dims < D_VALUE
        if RAGGED_ROWS:
            inside &= rows[:, None] < n_ctx_q
        tl.store(o + rows[:, None] * (Q_STEP * D_VALUE) + dims, out, inside)


@triton.jit
def decode(
    q,
    k,
    v,
    lengths,
    table,
    outs,
    lses,
    n_ctx,
    splits,
    N_HEAD: tl.constexpr,
    N_KV_HEAD: tl.constexpr,
    D_HEAD: tl.constexpr,
    PAGE: tl.constexpr,
    HUGE: tl.constexpr,
    TILE_KEYS: tl.constexpr,
):
    """One split of one KV head, with the query heads that share it packed into the rows."""
    GROUP: tl.constexpr = N_HEAD // N_KV_HEAD
    kv_head = tl.program_id(0)
    split = tl.program_id(1)
    tl.assume(kv_head >= 0)
    tl.assume(split >= 0)
    tl.assume(splits > 0)
    tl.assume(n_ctx > 0)
    batch = kv_head // N_KV_HEAD
    length = tl.load(lengths + batch)
    share = tl.cdiv(length, splits * TILE_KEYS) * TILE_KEYS
    end = tl.minimum(length, (split + 1) * share)

    dims = tl.arange(0, D_HEAD)
    heads = kv_head * GROUP + tl.arange(0, 16)
    real = tl.arange(0, 16) < GROUP
    queries = tl.load(q + heads[:, None] * D_HEAD + dims[None, :], real[:, None], 0.0)
    out = tl.zeros([16, D_HEAD], tl.float32)
    maximum = tl.full([16], float("-inf"), tl.float32)
    total = tl.zeros([16], tl.float32)
    if PAGE is None:
        k += kv_head.to(tl.int64) * n_ctx * D_HEAD
        v += kv_head.to(tl.int64) * n_ctx * D_HEAD
    for start in range(split * share, end, TILE_KEYS):
        keys = tl.multiple_of(start, TILE_KEYS) + tl.arange(0, TILE_KEYS)
        inside = keys < end
        if PAGE is None:
            offsets = keys * D_HEAD
        else:
            pages = tl.load(table + batch * (n_ctx // PAGE) + keys // PAGE, inside, 0)
            if HUGE:
                pages = pages.to(tl.int64)
            offsets = (pages * N_KV_HEAD + kv_head % N_KV_HEAD) * (PAGE * D_HEAD)
            offsets += keys % PAGE * D_HEAD
        transposed = tl.load(k + offsets[None, :] + dims[:, None], inside[None, :], 0.0)
        values = tl.load(v + offsets[:, None] + dims[None, :], inside[:, None], 0.0)
        scores = tl.dot(queries, transposed.to(queries.dtype))
        scores = tl.where(inside[None, :], scores, float("-inf"))
        weights, decay, maximum, total = _weigh(scores, maximum, total, D_HEAD**-0.5, False)
        out = tl.dot(weights.to(queries.dtype), values.to(queries.dtype), out * decay[:, None])

    slots = heads * splits + split
    out *= tl.where(total == 0, 0.0, 1.0 / total)[:, None]
    tl.store(outs + slots[:, None] * D_HEAD + dims[None, :], out, real[:, None])
    tl.store(lses + slots, maximum + tl.math.log2(total), real)


@triton.jit
def combine(outs, lses, o, D_HEAD: tl.constexpr, SPLITS: tl.constexpr):
    """Joins the splits of one query head."""
    head = tl.program_id(0)
    slots = head * SPLITS + tl.arange(0, SPLITS)
    dims = tl.arange(0, D_HEAD)
    lse = tl.load(lses + slots)
    weights = tl.math.exp2(lse - tl.max(lse, 0))
    parts = tl.load(outs + slots[:, None] * D_HEAD + dims[None, :])
    out = tl.sum(parts * weights[:, None], 0) / tl.sum(weights, 0)
    tl.store(o + head * D_HEAD + dims, out.to(o.dtype.element_ty))
