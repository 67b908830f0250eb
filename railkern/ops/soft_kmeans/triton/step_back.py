"""Goes back through the kept steps, in two phases each: the queries, then the prototypes."""

import triton
import triton.language as tl

from railkern.ops.gpu.distances import pull_back_distances
from railkern.ops.gpu.tiles import (
    Matrix,
    matrix_at,
    product,
    read,
    read_column,
    span,
    transposed,
    write,
    write_column,
    zeros,
)
from railkern.ops.soft_kmeans.scales import ScaleWeights
from railkern.ops.soft_kmeans.triton.forward import log_mean_probs, pair_hidden
from railkern.ops.soft_kmeans.triton.gradients import Gradients, add_small_weights, add_to
from railkern.ops.soft_kmeans.triton.layout import (
    CLASSES,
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
    mean_probs,
    pairs_of,
    prototypes_of,
    queries_of,
    shots_of,
    this_episode,
    weights_of,
)
from railkern.ops.soft_kmeans.triton.scale import first_layer, gains, pull_back_gains


@triton.jit
def _pull_back_masses(
    e: Episode, paths: "tuple[Path, ...]", step: tl.tensor, m: tl.tensor, k: tl.tensor
) -> tl.tensor:
    """A mass draws its prototype toward its query."""
    total = tl.zeros((QUERIES, CLASSES), paths[0].query.dtype.element_ty)
    for index in tl.static_range(len(paths)):
        total += _pull_back_masses_of(e, paths[index], step, m, k)
    return tl.where(shots_of(e, k)[None, :] > 0, total, 0)


@triton.jit
def _pull_back_masses_of(
    e: Episode, p: Path, step: tl.tensor, m: tl.tensor, k: tl.tensor
) -> tl.tensor:
    d_sums = transposed(by_class(e, p, p.at.d_sums, step, p.features))
    query, prototypes = queries_of(e, p).vectors, transposed(prototypes_of(e, p, step).vectors)
    toward, own = zeros(query, QUERIES, CLASSES), zeros(query, 32, CLASSES)
    for start in range(0, p.features, 32):
        d = span(start, 32)
        pull = read(d_sums, d, k)
        toward += product(read(query, m, d), pull)
        own += pull * read(prototypes, d, k)
    return toward - tl.sum(own, 0)[None, :]


@triton.jit
def _seed(
    e: Episode,
    paths: "tuple[Path, ...]",
    grads: "tuple[Gradients, ...]",
    step: tl.tensor,
    m: tl.tensor,
    weights: tl.tensor,
    d_weights: tl.tensor,
    d_log_probs: tl.tensor,
) -> None:
    """Put the gradient of each path's log confidence where that of its distances will go."""
    weight = weights_of(e, weights, m, paths[0].query.dtype.element_ty)
    d_weight = 0 * weight
    for start in range(0, e.size.classes, CLASSES):
        k, last = span(start, CLASSES), step == e.size.steps
        # Each path's share of the mean is exp(its log confidence - base) / paths.
        d_mean = tl.zeros((QUERIES, CLASSES), weight.dtype)
        base = d_mean
        if last:
            base = log_mean_probs(e, paths, m, k)
            if d_log_probs is not None:
                d_mean = read(pairs_of(e, d_log_probs), m, k)
        else:
            d_mass = _pull_back_masses(e, paths, step + 1, m, k)
            d_weight += tl.sum(d_mass * mean_probs(e, paths, step, m, k), 1)
            d_mean = d_mass * weight[:, None]
        for index in tl.static_range(len(paths)):
            logs = read(by_pair(e, paths[index], paths[index].at.log_probs, step), m, k)
            d_logs = d_mean * tl.exp(logs - base) / len(paths)
            if grads[index].log_probs is not None:
                d_logs += tl.where(last, read(pairs_of(e, grads[index].log_probs), m, k), 0)
            d_logs = tl.where(shots_of(e, k)[None, :] > 0, d_logs, 0)
            write(by_pair(e, paths[index], paths[index].at.d_distances, step), m, k, d_logs)
    if weights is not None:
        add_to(
            matrix_at(d_weights, e.index, e.size.queries, 1),
            m,
            span(0, 1),
            d_weight[:, None],
            step == e.size.steps,
        )


@triton.jit
def _pull_back_scores(
    e: Episode,
    p: Path,
    g: Gradients,
    step: tl.tensor,
    tile: tl.tensor,
    scale: ScaleWeights,
    METRIC: tl.constexpr,
    HIDDEN: tl.constexpr,
) -> None:
    """Through the softmax and any pair's gain, to the distances."""
    m, h = span(tile * QUERIES, QUERIES), span(0, HIDDEN)
    pulls = by_pair(e, p, p.at.d_distances, step)
    total = zeros(pulls, QUERIES, CLASSES)
    for start in range(0, e.size.classes, CLASSES):
        total += read(pulls, m, span(start, CLASSES))
    for start in range(0, e.size.classes, CLASSES):
        k = span(start, CLASSES)
        probs = tl.exp(read(by_pair(e, p, p.at.log_probs, step), m, k))
        pull = probs * tl.sum(total, 1)[:, None] - read(pulls, m, k)
        tl.debug_barrier()
        write(pulls, m, k, pull)
    if METRIC == PAIR:
        tl.debug_barrier()
        d_query, small = zeros(pulls, QUERIES, HIDDEN), zeros(pulls, 4, HIDDEN)
        for one in tl.range(0, e.size.classes, disable_licm=True):
            hidden = pair_hidden(e, p, step, m, one, HIDDEN)
            gain = gains(scale, e, hidden)
            column = read_column(pulls, m, one) * gain * gain
            distance = read_column(by_pair(e, p, p.at.distances, step), m, one)
            d_hidden, sums = pull_back_gains(scale, e, hidden, 2 * column * distance)
            d_query += d_hidden
            small += sums
            tl.debug_barrier()
            write_column(pulls, m, one, column)
            write_column(transposed(_pair_partials(e, p, tile)), h, one, tl.sum(d_hidden, 0))
        add_to(
            by_query(e, p, p.at.d_query_hidden, e.size.hidden), m, h, d_query, step == e.size.steps
        )
        add_small_weights(e, g, tile, small)


@triton.jit
def _pair_partials(e: Episode, p: Path, tile: tl.tensor) -> Matrix:
    return array(
        e,
        p,
        p.at.d_pair_hidden + tl.cast(tile, tl.int64) * e.size.classes * e.size.hidden,
        0,
        e.size.classes,
        e.size.hidden,
    )


@triton.jit
def _pull_back_prototypes(
    e: Episode,
    p: Path,
    g: Gradients,
    masses: Matrix,
    step: tl.tensor,
    scale: ScaleWeights,
    METRIC: tl.constexpr,
    HIDDEN: tl.constexpr,
) -> None:
    across, query_tiles = tl.cdiv(p.features, FEATURES), tl.cdiv(e.size.queries, QUERIES)
    distances = transposed(by_pair(e, p, p.at.distances, step))
    pulls = transposed(by_pair(e, p, p.at.d_distances, step))
    for tile in tl.range(
        e.rank, tl.cdiv(e.size.classes, CLASSES) * across, e.team, disable_licm=True
    ):
        k, d = span(tile // across * CLASSES, CLASSES), span(tile % across * FEATURES, FEATURES)
        gradient, d_log_gain = pull_back_distances(
            prototypes_of(e, p, step), queries_of(e, p), distances, pulls, k, d, METRIC != EUCLIDEAN
        )
        if g.prototypes is not None and step == e.size.steps:
            gradient += read(matrix_at(g.prototypes, e.index, e.size.classes, p.features), k, d)
        if scale is not None:
            h = span(0, HIDDEN)
            if METRIC == INSTANCE:
                hidden = read(by_class(e, p, p.at.prototype_hidden, step, e.size.hidden), k, h)
                d_hidden, small = pull_back_gains(scale, e, hidden, d_log_gain)
                if tile % across == 0:
                    add_small_weights(e, g, query_tiles + tile // across, small)
            else:
                d_hidden = zeros(pulls, CLASSES, HIDDEN)
                for query_tile in range(0, query_tiles):
                    d_hidden += read(_pair_partials(e, p, query_tile), k, h)
            if tile % across == 0:
                write(by_class(e, p, p.at.d_prototype_hidden, step, e.size.hidden), k, h, d_hidden)
            gradient += product(
                d_hidden, read(first_layer(scale.hidden_weight, e, p, True, METRIC), h, d)
            )

        mass = zeros(pulls, CLASSES, 32)
        for start in range(0, tl.where(step == 0, 0, e.size.queries), 32):
            mass += read(transposed(masses), k, span(start, 32))
        total = tl.maximum(shots_of(e, k), 1) + tl.sum(mass, 1)
        write(by_class(e, p, p.at.d_sums, step, p.features), k, d, gradient / total[:, None])


@triton.jit(do_not_specialize=["begin", "end", "team"])
def step_back(
    labels: tl.tensor,
    label_stride: tl.tensor,
    paths: "tuple[Path, ...]",
    weights: tl.tensor,
    scale: ScaleWeights,
    fixed_gain: tl.float64,
    grads: "tuple[Gradients, ...]",
    d_log_probs: tl.tensor,
    d_weights: tl.tensor,
    size: Sizes,
    team: tl.tensor,
    begin: tl.tensor,
    end: tl.tensor,
    METRIC: tl.constexpr,
    HIDDEN: tl.constexpr,
) -> None:
    e = this_episode(labels, label_stride, size, team)
    for phase in tl.range(begin, end, disable_licm=True):  # hoisting would spill registers
        step = size.steps - phase // 2
        if phase % 2 == 0:
            for tile in tl.range(e.rank, tl.cdiv(size.queries, QUERIES), team, disable_licm=True):
                _seed(
                    e,
                    paths,
                    grads,
                    step,
                    span(tile * QUERIES, QUERIES),
                    weights,
                    d_weights,
                    d_log_probs,
                )
                tl.debug_barrier()
                for index in tl.static_range(len(paths)):
                    _pull_back_scores(
                        e, paths[index], grads[index], step, tile, scale, METRIC, HIDDEN
                    )
        else:
            masses = by_pair(e, paths[0], paths[0].at.masses, step)
            for index in tl.static_range(len(paths)):
                _pull_back_prototypes(
                    e, paths[index], grads[index], masses, step, scale, METRIC, HIDDEN
                )
        tl.debug_barrier()
