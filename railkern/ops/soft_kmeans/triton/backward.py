"""The gradient's second launch: the steps, the steps in reverse, and then the features."""

from collections.abc import Sequence

import torch
import triton
import triton.language as tl
from torch import Tensor

from railkern.ops.gpu.launch import Tile, Tiles, dense
from railkern.ops.gpu.tiles import matrix, matrix_at, pick, read, span
from railkern.ops.soft_kmeans.scales import ScaleWeights
from railkern.ops.soft_kmeans.triton.layout import (
    EUCLIDEAN,
    PAIR,
    Sizes,
    by_pair,
    of_path,
    table_length,
)
from railkern.ops.soft_kmeans.triton.plan import plan_steps, prepare
from railkern.ops.soft_kmeans.triton.scale import Head
from railkern.ops.soft_kmeans.triton.step_back import (
    pull_back_factors,
    pull_back_prototypes,
    step_back,
)
from railkern.ops.soft_kmeans.triton.steps import (
    Work,
    begin,
    head_for,
    run_steps,
    score,
    spare_tile,
)
from railkern.ops.soft_kmeans.triton.table_back import pull_back_table

TILES = Tiles(
    "soft_kmeans gradient",
    Tile(64, 32, warps=8, stages=1, registers=255),
    Tile(64, 64, warps=8, stages=1, registers=255),
    Tile(64, 32, stages=1, registers=255),
)


@triton.jit
def _share_of_mean(w: Work, steps: tl.tensor, path: tl.tensor) -> tl.tensor:
    """A path's share of the mean confidence, whose own logarithm may be too coarse to tell it."""
    own = read(spare_tile(w, 2 + steps + path), w.m, w.k)
    odds = tl.zeros(own.shape, w.weight.dtype)
    for other in range(0, len(w.e.size.features)):
        odds += tl.exp((read(spare_tile(w, 2 + steps + other), w.m, w.k) - own).to(odds.dtype))
    return 1 / odds


@triton.jit
def _steps_back(
    w: Work,
    head: Head,
    steps: tl.tensor,
    d_log_probs: tl.tensor,
    d_path_log_probs: "tuple[tl.tensor, ...]",
    d_tables: tl.tensor,
    USED_PATHS: tl.constexpr,
    HAS_PULLS: tl.constexpr,
    METRIC: tl.constexpr,
) -> tuple[tl.tensor, Head]:
    """Fills ``d_tables``. Returns the gradients of the queries' weights and of the head."""
    PATHS: tl.constexpr = len(w.e.size.features)
    DTYPE: tl.constexpr = w.weight.dtype
    SHAPE: tl.constexpr = (w.m.shape[0], w.k.shape[0])
    d_weight, d_later = tl.zeros_like(w.weight), tl.zeros(SHAPE, DTYPE)
    by_unit, one = tl.zeros(w.h.shape, DTYPE), tl.zeros((), DTYPE)
    d_head = Head(by_unit, by_unit, one, one, one)
    is_real = (w.m < w.e.size.queries)[:, None] & (w.shots > 0)[None, :]
    for back in tl.range(0, steps + 1, disable_licm=True):  # hoisting would spill registers
        step, d_shares = steps - back, tl.zeros(SHAPE, DTYPE)
        for path in tl.range(0, PATHS, disable_licm=True):
            shares = read(spare_tile(w, 1 + step), w.m, w.k)
            s = score(w, head, path, shares, METRIC)
            probs = tl.exp(s.log_probs)
            d_own = d_later * probs / PATHS
            d_weight += tl.sum(d_own, 1)
            d_own *= w.weight[:, None]
            if back == 0:
                if d_log_probs is not None:
                    part = _share_of_mean(w, steps, path) if PATHS > 1 else 1
                    d_own += read(by_pair(w.e, d_log_probs), w.m, w.k) * part
                for used in tl.static_range(len(USED_PATHS)):
                    if path == USED_PATHS[used]:
                        d_own += read(by_pair(w.e, d_path_log_probs[used]), w.m, w.k)
                if HAS_PULLS:
                    d_shares += pull_back_prototypes(w, path, shares, d_tables).to(DTYPE)
            d_own = tl.where(is_real, d_own, 0)
            d_logits = d_own - probs * tl.sum(d_own, 1)[:, None]
            found, d_head = step_back(
                w, head, path, step, shares, s, d_logits, d_tables, d_head, METRIC
            )
            d_shares += found.to(DTYPE)
        d_later = d_shares
    if METRIC != EUCLIDEAN:
        for path in range(0, PATHS):
            d_head = pull_back_factors(w, head, path, d_tables, d_head, METRIC)
    return d_weight, d_head


@triton.jit
def _write_head(w: Work, d_scale: ScaleWeights, d_head: Head, METRIC: tl.constexpr) -> None:
    hidden = w.e.size.units // (2 if METRIC == PAIR else 1)
    tl.store(d_scale.hidden_bias + w.e.index * hidden + w.h, d_head.hidden_bias, w.h < hidden)
    tl.store(d_scale.output_weight + w.e.index * hidden + w.h, d_head.output_weight, w.h < hidden)
    tl.store(d_scale.output_bias + w.e.index, d_head.output_bias)
    tl.store(d_scale.alpha + w.e.index, d_head.reach)
    tl.store(d_scale.beta + w.e.index, d_head.floor)


@triton.jit(do_not_specialize=["steps", "team", "room"])
def _soft_kmeans_backward(
    parts: tl.tensor,
    scratch: tl.tensor,
    labels: tl.tensor,
    supports: "tuple[tl.tensor, ...]",
    queries: "tuple[tl.tensor, ...]",
    weights: tl.tensor,
    scale: ScaleWeights,
    gain: tl.float64,
    d_log_probs: tl.tensor,
    d_prototypes: "tuple[tl.tensor, ...]",
    d_path_log_probs: "tuple[tl.tensor, ...]",
    USED_PATHS: tl.constexpr,
    d_supports: "tuple[tl.tensor, ...]",
    d_queries: "tuple[tl.tensor, ...]",
    d_weights: tl.tensor,
    d_scale: ScaleWeights,
    size: Sizes,
    steps: tl.tensor,
    team: tl.tensor,
    room: tl.tensor,
    METRIC: tl.constexpr,
    TILE: tl.constexpr,
    FEATURES: tl.constexpr,
) -> None:
    """``d_path_log_probs`` is of ``USED_PATHS``. ``d_scale`` has a leading axis of episodes."""
    w = begin(
        parts, scratch, labels, weights, gain, size, team, room, queries[0].dtype.element_ty, TILE
    )
    head = None if scale is None else head_for(w, scale, METRIC)
    d_tables = spare_tile(w, 2 + steps + len(queries)).data
    length = len(queries) * table_length(size)
    for start in range(0, length, 1024):
        tl.store(d_tables + span(start, 1024), 0, span(start, 1024) < length)
    run_steps(w, head, steps, None, True, METRIC)
    tl.debug_barrier()
    d_weight, d_head = _steps_back(
        w,
        head,
        steps,
        d_log_probs,
        d_path_log_probs,
        d_tables,
        USED_PATHS,
        d_prototypes is not None,
        METRIC,
    )
    tl.debug_barrier()
    if weights is not None and w.rank == 0:
        tl.store(d_weights + w.e.index * size.queries + w.m, d_weight, w.m < size.queries)
    if scale is not None and w.rank == 0:
        _write_head(w, d_scale, d_head, METRIC)

    for path in tl.range(0, len(queries), disable_licm=True):
        features = pick(size.features, path)
        for start in tl.range(w.rank * FEATURES, features, team * FEATURES, disable_licm=True):
            pull_back_table(
                w,
                d_tables,
                path,
                span(start, FEATURES),
                of_path(w.e, supports, path, size.shots),
                of_path(w.e, queries, path, size.queries),
                None if scale is None else matrix(scale.hidden_weight, size.units, features),
                None if d_prototypes is None else of_path(w.e, d_prototypes, path, size.classes),
                of_path(w.e, d_supports, path, size.shots),
                of_path(w.e, d_queries, path, size.queries),
                None
                if scale is None
                else matrix_at(d_scale.hidden_weight, w.e.index, size.units, features),
            )


def _all_or_none(
    gradients: Sequence[Tensor | None], shapes: Sequence[Sequence[int]]
) -> tuple[Tensor, ...] | None:
    """One for each path, with zeros for any that was not used; or ``None`` if none was."""
    given = [gradient for gradient in gradients if gradient is not None]
    if not given:
        return None
    return tuple(
        given[0].new_zeros(shape) if gradient is None else dense(gradient)
        for gradient, shape in zip(gradients, shapes, strict=True)
    )


def backward(
    d_in: list[Tensor],
    d_out: list[Tensor | None],
    support: list[Tensor],
    query: list[Tensor],
    labels: Tensor,
    query_weight: Tensor | None,
    scale_weights: list[Tensor],
    classes: int,
    steps: int,
    metric: int,
    fixed_scale: float,
) -> None:
    paths, batch = len(query), query[0].shape[:-2]
    d_prototypes = _all_or_none(
        d_out[1 : 1 + paths], [(*batch, classes, q.shape[-1]) for q in query]
    )
    d_of_paths = {path: dense(d) for path, d in enumerate(d_out[1 + paths :]) if d is not None}
    shape, inputs, parts = prepare(
        support, query, labels, query_weight, scale_weights, classes, d_prototypes
    )
    d_scale = of_episodes = d_in[len(d_in) - len(scale_weights) :]
    if shape.episodes != 1:
        of_episodes = [each.new_empty(shape.episodes, *each.shape) for each in d_scale]
    launch, room = plan_steps(_soft_kmeans_backward, TILES, shape, steps, metric, True)
    launch(
        parts,
        scratch=parts.new_empty(room),
        **inputs._asdict(),
        gain=1 / fixed_scale,
        d_log_probs=dense(d_out[0]),
        d_prototypes=d_prototypes,
        d_path_log_probs=tuple(d_of_paths.values()) or None,
        USED_PATHS=tuple(d_of_paths),
        d_supports=tuple(d_in[:paths]),
        d_queries=tuple(d_in[paths : 2 * paths]),
        d_weights=None if query_weight is None else d_in[2 * paths],
        d_scale=ScaleWeights(*of_episodes) if d_scale else None,
    )
    if shape.episodes != 1:
        for each, total in zip(of_episodes, d_scale, strict=True):
            torch.sum(each, 0, out=total)
