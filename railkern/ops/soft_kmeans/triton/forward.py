"""Three phases a step: place the prototypes, describe them, and score the queries."""

from typing import Any

import triton
import triton.language as tl
from torch import Tensor

from railkern.ops.gpu.distances import Scaled, annotate, direct_distances, factor_for, norms
from railkern.ops.gpu.tiles import (
    Matrix,
    is_finite,
    matrix_at,
    multiply,
    read,
    read_column,
    span,
    transposed,
    write,
    write_column,
    zeros,
)
from railkern.ops.soft_kmeans.reference import check_values
from railkern.ops.soft_kmeans.scales import ScaleWeights
from railkern.ops.soft_kmeans.triton.layout import (
    CLASSES,
    EUCLIDEAN,
    FEATURES,
    INSTANCE,
    PAIR,
    QUERIES,
    Episode,
    Path,
    Plan,
    Sizes,
    by_class,
    by_pair,
    by_query,
    labels_of,
    mean_probs,
    pairs_of,
    prototypes_of,
    queries_of,
    shots_of,
    this_episode,
    weights_of,
)
from railkern.ops.soft_kmeans.triton.scale import by_unit, first_layer, gains

NO_SUPPORT = tl.constexpr(float("-inf"))


@triton.jit
def _average_support(e: Episode, p: Path, k: tl.tensor, d: tl.tensor) -> tl.tensor:
    support = matrix_at(p.support, e.index, e.size.shots, p.features)
    total = zeros(support, k.shape[0], d.shape[0])
    for start in range(0, e.size.shots, 16):
        n = span(start, 16)
        labels = labels_of(e, n)
        tl.device_assert((labels >= -1) & (labels < e.size.classes), "a label is out of range")
        rows = tl.where(labels[:, None] >= 0, read(support, n, d), 0)
        total += tl.dot(
            (labels[None, :] == k[:, None]).to(rows.dtype), rows, input_precision="ieee"
        )
    return total / tl.maximum(shots_of(e, k), 1)[:, None]


@triton.jit
def _place_prototypes(e: Episode, p: Path, masses: Matrix, step: tl.tensor, out: tl.tensor) -> None:
    """Sums are in full precision, since tf32x3 would lose too much under a large offset."""
    across, query = tl.cdiv(p.features, FEATURES), queries_of(e, p).vectors
    means = by_class(e, p, p.at.means, 0, p.features)
    for tile in range(e.rank, tl.cdiv(e.size.classes, CLASSES) * across, e.team):
        k, d = span(tile // across * CLASSES, CLASSES), span(tile % across * FEATURES, FEATURES)
        if step == 0:
            placed = _average_support(e, p, k, d)
            write(means, k, d, placed)
        else:
            shots = tl.maximum(shots_of(e, k), 1)[:, None]
            total, mass = shots * read(means, k, d), zeros(means, CLASSES, 16)
            for start in range(0, e.size.queries, 16):
                m = span(start, 16)
                share, rows = read(transposed(masses), k, m), read(query, m, d)
                # A query that is not finite has a mass of NaN, unless its weight is 0.
                total += tl.dot(share, tl.where(is_finite(rows), rows, 0), input_precision="ieee")
                mass += share
            placed = total / (shots + tl.sum(mass, 1)[:, None])
        write(prototypes_of(e, p, step).vectors, k, d, placed)
        if out is not None and step == e.size.steps:
            write(matrix_at(out, e.index, e.size.classes, p.features), k, d, placed)


@triton.jit
def _describe(
    e: Episode,
    p: Path,
    x: Scaled,
    hidden_out: Matrix,
    scale: ScaleWeights,
    fixed_gain: tl.tensor,
    PROTOTYPES: tl.constexpr,
    METRIC: tl.constexpr,
    HIDDEN: tl.constexpr,
) -> None:
    """Each row's factor and norm, and its share of the learned scale's first layer."""
    ROWS: tl.constexpr = CLASSES if PROTOTYPES else QUERIES
    for tile in range(e.rank, tl.cdiv(x.vectors.rows, ROWS), e.team):
        i, h = span(tile * ROWS, ROWS), span(0, HIDDEN)
        gain = tl.full((ROWS,), fixed_gain, x.vectors.data.dtype.element_ty)
        if scale is not None:
            layer = first_layer(scale.hidden_weight, e, p, PROTOTYPES, METRIC)
            hidden = multiply(x.vectors, transposed(layer), i, h)
            if METRIC == INSTANCE or not PROTOTYPES:
                hidden += by_unit(scale.hidden_bias, e, HIDDEN)
            write(hidden_out, i, h, hidden)
            if METRIC == INSTANCE:
                gain = gains(scale, e, hidden)
        if METRIC == EUCLIDEAN:
            annotate(x, i, gain, gain)
        else:
            norm = norms(x.vectors, i)
            annotate(x, i, factor_for(gain, norm), norm)


@triton.jit
def pair_hidden(
    e: Episode, p: Path, step: tl.tensor, m: tl.tensor, k: tl.tensor, HIDDEN: tl.constexpr
) -> tl.tensor:
    """The pre-activations of queries ``m`` beside the one prototype ``k``."""
    h, of_prototypes = span(0, HIDDEN), by_class(e, p, p.at.prototype_hidden, step, e.size.hidden)
    of_queries = read(by_query(e, p, p.at.query_hidden, e.size.hidden), m, h)
    return of_queries + read_column(transposed(of_prototypes), h, k)[None, :]


@triton.jit
def _score(
    e: Episode,
    p: Path,
    step: tl.tensor,
    m: tl.tensor,
    scale: ScaleWeights,
    METRIC: tl.constexpr,
    HIDDEN: tl.constexpr,
) -> None:
    """One path's log confidence for queries ``m``."""
    query, prototypes = queries_of(e, p), prototypes_of(e, p, step)
    distances, log_probs = by_pair(e, p, p.at.distances, step), by_pair(e, p, p.at.log_probs, step)
    for start in range(0, e.size.classes, 8):
        j = span(start, 8)
        a, b = read_column(query.notes, m, 0), read_column(prototypes.notes, j, 0)
        found = direct_distances(query.vectors, m, a, prototypes.vectors, j, b, 32)
        write(distances, m, j, found)
        write(log_probs, m, j, -found)
    tl.debug_barrier()
    if METRIC == PAIR:
        for one in range(0, e.size.classes):
            gain = gains(scale, e, pair_hidden(e, p, step, m, one, HIDDEN))
            write_column(log_probs, m, one, -gain * gain * read_column(distances, m, one))
        tl.debug_barrier()

    top = tl.full((QUERIES,), -3e38, distances.data.dtype.element_ty)
    for start in range(0, e.size.classes, CLASSES):
        top = tl.maximum(top, tl.max(_logits(e, log_probs, m, span(start, CLASSES)), 1))
    total = 0 * tl.where(is_finite(top), top, 0)
    for start in range(0, e.size.classes, CLASSES):
        total += tl.sum(tl.exp(_logits(e, log_probs, m, span(start, CLASSES)) - top[:, None]), 1)
    for start in range(0, e.size.classes, CLASSES):
        k = span(start, CLASSES)
        shifted = read(log_probs, m, k) - top[:, None] - tl.log(total)[:, None]
        tl.debug_barrier()
        write(log_probs, m, k, tl.where(shots_of(e, k)[None, :] > 0, shifted, NO_SUPPORT))


@triton.jit
def _logits(e: Episode, stored: Matrix, m: tl.tensor, k: tl.tensor) -> tl.tensor:
    return tl.where(shots_of(e, k)[None, :] > 0, read(stored, m, k), NO_SUPPORT)


@triton.jit
def log_mean_probs(e: Episode, paths: "tuple[Path, ...]", m: tl.tensor, k: tl.tensor) -> tl.tensor:
    """The last step's mean confidence, without underflow."""
    top = read(by_pair(e, paths[0], paths[0].at.log_probs, e.size.steps), m, k)
    total = tl.full(top.shape, 1, top.dtype)
    for index in tl.static_range(1, len(paths)):
        logs = read(by_pair(e, paths[index], paths[index].at.log_probs, e.size.steps), m, k)
        higher = tl.where(logs > top, logs, top)
        total = total * tl.exp(top - higher) + tl.exp(logs - higher)
        top = higher
    return tl.where(top == NO_SUPPORT, top, top + tl.log(total / len(paths)))


@triton.jit
def _share_out(
    e: Episode,
    paths: "tuple[Path, ...]",
    step: tl.tensor,
    m: tl.tensor,
    weights: tl.tensor,
    log_probs: tl.tensor,
    path_log_probs: tl.tensor,
) -> None:
    """The next step's masses, or after the last step the outputs."""
    weight = weights_of(e, weights, m, paths[0].query.dtype.element_ty)[:, None]
    tl.device_assert(~(weight < 0), "a query_weight is negative")
    for start in range(0, e.size.classes, CLASSES):
        k = span(start, CLASSES)
        if step < e.size.steps:
            mass = tl.where(weight == 0, 0, weight * mean_probs(e, paths, step, m, k))
            write(by_pair(e, paths[0], paths[0].at.masses, step + 1), m, k, mass)
        elif log_probs is not None:
            write(pairs_of(e, log_probs), m, k, log_mean_probs(e, paths, m, k))
            if len(paths) > 1:
                for index in tl.static_range(len(paths)):
                    own = by_pair(e, paths[index], paths[index].at.log_probs, step)
                    write(pairs_of(e, path_log_probs[index]), m, k, read(own, m, k))


@triton.jit(do_not_specialize=["begin", "end", "team"])
def _soft_kmeans(
    labels: tl.tensor,
    label_stride: tl.tensor,
    paths: "tuple[Path, ...]",
    weights: tl.tensor,
    scale: ScaleWeights,
    fixed_gain: tl.float64,
    log_probs: tl.tensor,
    prototypes: "tuple[tl.tensor, ...]",
    path_log_probs: "tuple[tl.tensor, ...]",
    size: Sizes,
    team: tl.tensor,
    begin: tl.tensor,
    end: tl.tensor,
    METRIC: tl.constexpr,
    HIDDEN: tl.constexpr,
) -> None:
    e = this_episode(labels, label_stride, size, team)
    for phase in tl.range(begin, end, disable_licm=True):  # hoisting would spill registers
        step = phase // 3
        if phase % 3 == 0:
            masses = by_pair(e, paths[0], paths[0].at.masses, step)
            for index in tl.static_range(len(paths)):
                _place_prototypes(e, paths[index], masses, step, prototypes[index])
        elif phase % 3 == 1:
            for index in tl.static_range(len(paths)):
                _describe_path(e, paths[index], step, scale, fixed_gain, METRIC, HIDDEN)
        else:
            for tile in range(e.rank, tl.cdiv(size.queries, QUERIES), team):
                m = span(tile * QUERIES, QUERIES)
                for index in tl.static_range(len(paths)):
                    _score(e, paths[index], step, m, scale, METRIC, HIDDEN)
                tl.debug_barrier()
                _share_out(e, paths, step, m, weights, log_probs, path_log_probs)
        tl.debug_barrier()


@triton.jit
def _describe_path(
    e: Episode,
    p: Path,
    step: tl.tensor,
    scale: ScaleWeights,
    fixed_gain: tl.tensor,
    METRIC: tl.constexpr,
    HIDDEN: tl.constexpr,
) -> None:
    if step == 0:
        of_queries = by_query(e, p, p.at.query_hidden, e.size.hidden)
        _describe(e, p, queries_of(e, p), of_queries, scale, fixed_gain, False, METRIC, HIDDEN)
    of_prototypes = by_class(e, p, p.at.prototype_hidden, step, e.size.hidden)
    _describe(
        e, p, prototypes_of(e, p, step), of_prototypes, scale, fixed_gain, True, METRIC, HIDDEN
    )


def run_steps(plan: Plan, outputs: list[Any] | None) -> None:
    paths = len(plan.paths)
    log_probs, *rest = outputs or [None] * (1 + paths)
    arrays = {"prototypes": tuple(rest[:paths]), "path_log_probs": tuple(rest[paths:]) or None}
    # Without debug, Triton would drop the assertions on labels and weights.
    plan.run(_soft_kmeans, 3 * (plan.size.steps + 1), log_probs=log_probs, debug=True, **arrays)


def forward(outputs: list[Tensor], *args: Any) -> None:
    _, _, labels, query_weight, _, classes, *_ = args
    if labels.is_cpu:  # the interpreter skips the kernel's own assertions
        check_values(labels, query_weight, classes)
    run_steps(Plan(*args), outputs)
