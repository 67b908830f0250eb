"""Sums over all steps: the features' gradients, and then that of the scale's first layer."""

import triton
import triton.language as tl

from railkern.ops.gpu.distances import pull_back_distances
from railkern.ops.gpu.tiles import (
    matrix_at,
    multiply,
    product,
    read,
    span,
    transposed,
    write,
    zeros,
)
from railkern.ops.soft_kmeans.scales import ScaleWeights
from railkern.ops.soft_kmeans.triton.gradients import Gradients, add_small_weights
from railkern.ops.soft_kmeans.triton.layout import (
    EUCLIDEAN,
    FEATURES,
    INSTANCE,
    PAIR,
    QUERIES,
    Episode,
    Path,
    Sizes,
    array,
    by_class,
    by_pair,
    by_query,
    labels_of,
    prototypes_of,
    queries_of,
    this_episode,
)
from railkern.ops.soft_kmeans.triton.scale import first_layer, pull_back_gains


@triton.jit
def _gather_queries(
    e: Episode,
    p: Path,
    first: Path,
    g: Gradients,
    scale: ScaleWeights,
    METRIC: tl.constexpr,
    HIDDEN: tl.constexpr,
) -> None:
    across, query = tl.cdiv(p.features, FEATURES), queries_of(e, p)
    for tile in tl.range(
        e.rank, tl.cdiv(e.size.queries, QUERIES) * across, e.team, disable_licm=True
    ):
        m, d = span(tile // across * QUERIES, QUERIES), span(tile % across * FEATURES, FEATURES)
        total = zeros(query.vectors, QUERIES, FEATURES)
        d_log_gain = tl.zeros((QUERIES,), total.dtype)
        for step in range(0, e.size.steps + 1):
            distances, pulls = (
                by_pair(e, p, p.at.distances, step),
                by_pair(e, p, p.at.d_distances, step),
            )
            gradient, d_log = pull_back_distances(
                query, prototypes_of(e, p, step), distances, pulls, m, d, METRIC != EUCLIDEAN
            )
            total += gradient
            d_log_gain += d_log
            if step > 0:
                total += multiply(
                    by_pair(e, first, first.at.masses, step),
                    by_class(e, p, p.at.d_sums, step, p.features),
                    m,
                    d,
                )
        if scale is not None:
            h, stored = span(0, HIDDEN), by_query(e, p, p.at.d_query_hidden, e.size.hidden)
            if METRIC == INSTANCE:
                hidden = read(by_query(e, p, p.at.query_hidden, e.size.hidden), m, h)
                d_hidden, small = pull_back_gains(scale, e, hidden, d_log_gain)
                if tile % across == 0:
                    write(stored, m, h, d_hidden)
                    add_small_weights(e, g, tile // across, small)
            else:
                d_hidden = read(stored, m, h)
            total += product(
                d_hidden, read(first_layer(scale.hidden_weight, e, p, False, METRIC), h, d)
            )
        write(matrix_at(g.query, e.index, e.size.queries, p.features), m, d, total)


@triton.jit
def _gather_support(e: Episode, p: Path, g: Gradients) -> None:
    across, out = (
        tl.cdiv(p.features, FEATURES),
        matrix_at(g.support, e.index, e.size.shots, p.features),
    )
    for tile in tl.range(
        e.rank, tl.cdiv(e.size.shots, QUERIES) * across, e.team, disable_licm=True
    ):
        n, d = span(tile // across * QUERIES, QUERIES), span(tile % across * FEATURES, FEATURES)
        labels, total = labels_of(e, n), zeros(out, QUERIES, FEATURES)
        for step in range(0, e.size.steps + 1):
            total += read(
                by_class(e, p, p.at.d_sums, step, p.features),
                tl.where(labels < 0, e.size.classes, labels),
                d,
            )
        write(out, n, d, total)


@triton.jit
def _gather_first_layer(
    e: Episode, p: Path, g: Gradients, METRIC: tl.constexpr, HIDDEN: tl.constexpr
) -> None:
    h, stacked = span(0, HIDDEN), e.size.kept * e.size.classes
    out = g.hidden_weight + e.index * e.size.hidden * p.features * (2 if METRIC == PAIR else 1)
    d_queries = transposed(by_query(e, p, p.at.d_query_hidden, e.size.hidden))
    d_prototypes = transposed(array(e, p, p.at.d_prototype_hidden, 0, stacked, e.size.hidden))
    for tile in tl.range(e.rank, tl.cdiv(p.features, FEATURES), e.team, disable_licm=True):
        d = span(tile * FEATURES, FEATURES)
        of_queries = multiply(d_queries, queries_of(e, p).vectors, h, d)
        of_prototypes = multiply(
            d_prototypes, array(e, p, p.at.prototypes, 0, stacked, p.features), h, d
        )
        if METRIC == PAIR:
            write(first_layer(out, e, p, False, METRIC), h, d, of_queries)
            write(first_layer(out, e, p, True, METRIC), h, d, of_prototypes)
        else:
            write(first_layer(out, e, p, False, METRIC), h, d, of_queries + of_prototypes)


@triton.jit(do_not_specialize=["begin", "end", "team"])
def gather(
    labels: tl.tensor,
    label_stride: tl.tensor,
    paths: "tuple[Path, ...]",
    weights: tl.tensor,
    scale: ScaleWeights,
    fixed_gain: tl.float64,
    grads: "tuple[Gradients, ...]",
    size: Sizes,
    team: tl.tensor,
    begin: tl.tensor,
    end: tl.tensor,
    METRIC: tl.constexpr,
    HIDDEN: tl.constexpr,
) -> None:
    e = this_episode(labels, label_stride, size, team)
    for phase in tl.range(begin, end, disable_licm=True):  # hoisting would spill registers
        if phase == 0:
            for index in tl.static_range(len(paths)):
                _gather_queries(e, paths[index], paths[0], grads[index], scale, METRIC, HIDDEN)
                _gather_support(e, paths[index], grads[index])
        elif scale is not None:
            for index in tl.static_range(len(paths)):
                _gather_first_layer(e, paths[index], grads[index], METRIC, HIDDEN)
        tl.debug_barrier()
