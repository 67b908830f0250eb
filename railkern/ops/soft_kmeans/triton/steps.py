"""Every step of an episode, from its tables. Tiles are ``(queries, classes)``."""

from typing import NamedTuple

import triton
import triton.language as tl

from railkern.ops.gpu.distances import factor_for
from railkern.ops.gpu.tiles import (
    Matrix,
    matrix_at,
    multiply,
    pick,
    product,
    program,
    read,
    read_column,
    span,
    transposed,
    write,
    write_column,
)
from railkern.ops.soft_kmeans.scales import ScaleWeights
from railkern.ops.soft_kmeans.triton.layout import (
    EUCLIDEAN,
    INSTANCE,
    PAIR,
    QUERIES,
    SUMS,
    Episode,
    Sizes,
    band,
    by_pair,
    episode_at,
    shots_of,
    table_length,
)
from railkern.ops.soft_kmeans.triton.scale import Head, gains, head_of, units_of

NO_SUPPORT = tl.constexpr(float("-inf"))
# With more queries than this, a whole factor takes too much shared memory, so it is streamed.
MOST_HELD = tl.constexpr(64)


class Work(NamedTuple):
    """What a program holds throughout.

    An episode has a team of programs. Each runs all the steps, which takes no longer than waiting
    for one that did, and then takes its own features.
    """

    e: Episode
    rank: tl.tensor
    tables: tl.tensor  # one for each path
    factors: tl.tensor  # this and the next are the program's own memory
    spare: tl.tensor  # a tile, then what the gradient needs
    m: tl.tensor
    k: tl.tensor
    h: tl.tensor
    shots: tl.tensor
    weight: tl.tensor
    gain: tl.tensor  # of a fixed scale


class Scores(NamedTuple):
    """One path at one step. With q a query and p a prototype, the distance is |a q - b p|^2."""

    log_probs: tl.tensor
    distances: tl.tensor  # times the square of any pair's gain
    pair_gains: tl.tensor
    qq: tl.tensor
    qp: tl.tensor
    pp: tl.tensor
    a: tl.tensor
    b: tl.tensor
    hidden: tl.tensor  # (K, H): the first layer's product with each prototype


@triton.jit
def begin(
    parts: tl.tensor,
    scratch: tl.tensor,
    labels: tl.tensor,
    weights: tl.tensor,
    gain: tl.tensor,
    size: Sizes,
    team: tl.tensor,
    room: tl.tensor,
    DTYPE: tl.constexpr,
    TILE: tl.constexpr,
) -> Work:
    """Adds up the parts of the tables, if there are several."""
    e, spare = episode_at(program() // team, labels, size), scratch + program() * room
    length = len(size.features) * table_length(size)
    tables = parts + e.index * size.splits * length
    if size.splits > 1:
        stack = Matrix(tables, size.splits, length, length, 1)
        for start in range(0, length, 1024):
            n, total = span(start, 1024), tl.zeros((1024,), tl.float64)
            for first in range(0, size.splits, 4):
                total += tl.sum(read(stack, span(first, 4), n), 0)
            tl.store(spare + n, total, n < length)
        tl.debug_barrier()
        tables, spare = spare, spare + length

    m, k, h = span(0, TILE[0]), span(0, TILE[1]), span(0, TILE[2])
    if weights is None:
        weight = (m < size.queries).to(DTYPE)
    else:
        weight = tl.load(weights + e.index * size.queries + m, m < size.queries, 0)
    rank, factors = tl.program_id(0) % team, spare
    spare += 2 * len(size.features) * TILE[0]
    return Work(
        e,
        rank,
        tables,
        factors,
        spare,
        m,
        k,
        h,
        shots_of(e, k),
        weight,
        tl.full((), gain, tl.float64),
    )


@triton.jit
def spare_tile(w: Work, index: tl.tensor) -> Matrix:
    """The first is scratch. The gradient adds each step's shares, then each path's scores."""
    return matrix_at(w.spare, index, w.m.shape[0], w.k.shape[0])


@triton.jit
def times(w: Work, a: Matrix, i: tl.tensor, tile: tl.tensor) -> tl.tensor:
    """Rows ``i`` of ``a @ tile``."""
    if w.m.shape[0] <= MOST_HELD:
        found = product(read(a, i, w.m), tile)
    else:
        tl.debug_barrier()
        write(spare_tile(w, 0), w.m, w.k, tile)
        tl.debug_barrier()
        found = multiply(a, spare_tile(w, 0), i, w.k)
    return found


@triton.jit
def masses(w: Work, shares: tl.tensor) -> tl.tensor:
    return tl.maximum(w.shots, 1) + tl.sum(shares, 0)


@triton.jit
def pair_hidden(
    w: Work, of_queries: tl.tensor, of_prototypes: tl.tensor, one: tl.tensor
) -> tl.tensor:
    """``(M, H)``: the first layer's product with each query beside one prototype."""
    return of_queries + tl.sum(tl.where(w.k[:, None] == one, of_prototypes, 0), 0)[None, :]


@triton.jit
def query_hidden(w: Work, path: tl.tensor, METRIC: tl.constexpr) -> tl.tensor:
    units = units_of(band(w.tables, path, w.e.size, QUERIES), False, METRIC)
    return read(units, w.m, w.h).to(w.weight.dtype)


@triton.jit
def factors_of(w: Work, path: tl.tensor) -> Matrix:
    """``(M, 2)``: each query's factor a, and the gradient of its logarithm."""
    return Matrix(w.factors + 2 * path * w.m.shape[0], w.m.shape[0], 2, 1, w.m.shape[0])


@triton.jit
def _find_factors(w: Work, head: Head, METRIC: tl.constexpr) -> None:
    """These are the same at every step."""
    for path in range(0, len(w.e.size.features)):
        if METRIC == INSTANCE:
            of_queries = gains(head, query_hidden(w, path, METRIC)).to(tl.float64)
        qq = read_column(band(w.tables, path, w.e.size, QUERIES).own, w.m, 0)
        a = factor_for(of_queries if METRIC == INSTANCE else w.gain, tl.sqrt(qq))
        write_column(factors_of(w, path), w.m, 0, a)
        write_column(factors_of(w, path), w.m, 1, tl.zeros_like(a))
    tl.debug_barrier()


@triton.jit
def score(w: Work, head: Head, path: tl.tensor, shares: tl.tensor, METRIC: tl.constexpr) -> Scores:
    DTYPE: tl.constexpr = w.weight.dtype
    queries, sums = band(w.tables, path, w.e.size, QUERIES), band(w.tables, path, w.e.size, SUMS)
    shrink, with_sums = 1 / masses(w, shares), read(transposed(sums.with_queries), w.m, w.k)
    dots = with_sums + times(w, queries.with_queries, w.m, shares)
    squares = read_column(sums.own, w.k, 0) + tl.sum(shares * (with_sums + dots), 0)
    qq, qp = read_column(queries.own, w.m, 0), dots * shrink[None, :]
    pp = tl.where(squares < 0, 0, squares) * shrink * shrink

    a, b = tl.full(qq.shape, 1, qq.dtype), tl.full(pp.shape, 1, pp.dtype) * w.gain
    pair_gains, hidden = tl.full(qp.shape, 1, DTYPE), 0
    if head is not None:
        drawn = times(w, transposed(units_of(queries, True, METRIC)), w.h, shares)
        hidden = (read(units_of(sums, True, METRIC), w.k, w.h) + tl.trans(drawn)) * shrink[:, None]
    if METRIC == INSTANCE:
        b *= gains(head, hidden)
    if METRIC == PAIR:
        of_queries, of_prototypes = query_hidden(w, path, METRIC), hidden.to(DTYPE)
        for one in range(0, w.e.size.classes):
            found = gains(head, pair_hidden(w, of_queries, of_prototypes, one))
            pair_gains = tl.where(w.k[None, :] == one, found[:, None], pair_gains)
    if METRIC != EUCLIDEAN:
        a, b = read_column(factors_of(w, path), w.m, 0), factor_for(b, tl.sqrt(pp))

    plain = (a * a * qq)[:, None] + (b * b * pp)[None, :] - 2 * a[:, None] * b[None, :] * qp
    distances, is_present = plain.to(DTYPE) * pair_gains * pair_gains, w.shots[None, :] > 0
    logits = tl.where(is_present, -distances, NO_SUPPORT)
    logits -= tl.max(logits, 1)[:, None]
    log_probs = tl.where(
        is_present, logits - tl.log(tl.sum(tl.exp(logits), 1))[:, None], NO_SUPPORT
    )
    return Scores(log_probs, distances, pair_gains, qq, qp, pp, a, b, hidden)


@triton.jit
def _log_add(x: tl.tensor, y: tl.tensor) -> tl.tensor:
    top = tl.where(x > y, x, y)
    return tl.where(x == NO_SUPPORT, y, top + tl.log(1 + tl.exp(-tl.abs(x - y))))


@triton.jit
def run_steps(
    w: Work,
    head: Head,
    steps: tl.tensor,
    path_log_probs: "tuple[tl.tensor, ...]",
    KEEP_SHARES: tl.constexpr,
    METRIC: tl.constexpr,
) -> tuple[tl.tensor, tl.tensor]:
    """Each query's share in each of the last prototypes, and the log of its mean confidence."""
    PATHS: tl.constexpr = len(w.e.size.features)
    if METRIC != EUCLIDEAN:
        _find_factors(w, head, METRIC)
    shares = tl.zeros((w.m.shape[0], w.k.shape[0]), tl.float64)
    log_probs = tl.zeros(shares.shape, w.weight.dtype)
    # One path's table stays in registers throughout. Several would spill, so they stay in cache.
    for step in tl.range(0, steps + 1, disable_licm=PATHS > 1 or KEEP_SHARES):
        # Made afresh, since Triton 3.6 crashes on a product's factor that a loop carries.
        weight = tl.where(step == 0, 0, w.weight)[:, None]
        shares = tl.where(weight == 0, 0, weight * tl.exp(log_probs)).to(tl.float64)
        if KEEP_SHARES:
            write(spare_tile(w, 1 + step), w.m, w.k, shares)
        if PATHS == 1:
            log_probs = score(w, head, 0, shares, METRIC).log_probs
        else:
            log_probs = tl.full(shares.shape, NO_SUPPORT, w.weight.dtype)
            for path in tl.range(0, PATHS, disable_licm=True):
                own = score(w, head, path, shares, METRIC).log_probs
                log_probs = _log_add(log_probs, own)
                if KEEP_SHARES and step == steps:
                    write(spare_tile(w, 2 + steps + path), w.m, w.k, own)
                if path_log_probs is not None and step == steps and w.rank == 0:
                    write(by_pair(w.e, pick(path_log_probs, path)), w.m, w.k, own)
            log_probs -= tl.log(tl.full((), PATHS, w.weight.dtype))
    return shares, log_probs


@triton.jit
def head_for(w: Work, scale: ScaleWeights, METRIC: tl.constexpr) -> Head:
    return head_of(scale, w.e.size.units // (2 if METRIC == PAIR else 1), w.h.shape[0])
