import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from railkern.ops.internals import assert_on_device
from railkern.ops.scaled_distance.reference import scaled_distance, squared_distance
from railkern.ops.soft_kmeans.scales import EUCLIDEAN, FIXED, INSTANCE, ScaleWeights

Distance = Callable[[Tensor, Tensor], Tensor]


def soft_kmeans(
    support: list[Tensor],
    query: list[Tensor],
    labels: Tensor,
    query_weight: Tensor | None,
    scale_weights: list[Tensor],
    classes: int,
    steps: int,
    metric: int,
    fixed_scale: float,
    squared: Distance = squared_distance,
) -> list[Tensor]:
    def distance(query: Tensor, prototypes: Tensor) -> Tensor:
        if metric == EUCLIDEAN:
            return squared(query, prototypes)
        if metric == FIXED:
            return scaled_distance(query, prototypes, squared=squared) / fixed_scale**2
        g = ScaleWeights(*scale_weights)
        if metric == INSTANCE:
            scales = g.of_instances(query), g.of_instances(prototypes)
            return scaled_distance(query, prototypes, *scales, squared=squared)
        pair_scale = g.of_pairs(query, prototypes)
        return scaled_distance(query, prototypes, pair_scale=pair_scale, squared=squared)

    return refine(support, query, labels, query_weight, classes, steps, distance)


def banked_kmeans(bank: list[Tensor], support: Tensor, query: Tensor, *rest: Any) -> list[Tensor]:
    return soft_kmeans(gathered(bank, support), gathered(bank, query), *rest)


def gathered(bank: list[Tensor], rows: Tensor) -> list[Tensor]:
    """Unlike indexing, this refuses a negative row."""
    return [torch.nn.functional.embedding(rows, path) for path in bank]


def refine(
    support: list[Tensor],
    query: list[Tensor],
    labels: Tensor,
    query_weight: Tensor | None,
    classes: int,
    steps: int,
    distance: Distance,
) -> list[Tensor]:
    """Soft k-means under any distance.

    Returns:
        The log probabilities, each path's prototypes and, if there are several paths, each
        path's own log probabilities.
    """
    check_values(labels, query_weight, classes)
    members = labels[..., None, :] == torch.arange(classes, device=labels.device)[:, None]
    shots = members.sum(-1, keepdim=True).to(support[0].dtype)
    absent = (shots == 0).mT
    shots = shots.clamp_min(1)
    padding = labels[..., None] < 0
    sums = [members.to(s.dtype) @ s.masked_fill(padding, 0) for s in support]

    # A query of weight 0 moves nothing even if it is NaN, which a product with 0 would spread.
    weight = torch.ones_like(query[0][..., :1]) if query_weight is None else query_weight[..., None]
    broken = torch.stack([~q.isfinite().all(-1, keepdim=True) for q in query]).any(0)
    ignored = broken & (weight == 0)
    movers = [q.masked_fill(ignored, 0) for q in query]

    def confidences(prototypes: list[Tensor]) -> Tensor:
        distances = torch.stack([distance(q, p) for q, p in zip(query, prototypes, strict=True)])
        # The most negative float stands in for -inf, whose gradients would be NaN.
        return (-distances).masked_fill(absent, torch.finfo(distances.dtype).min).log_softmax(-1)

    prototypes = [total / shots for total in sums]
    for _ in range(steps):
        share = (confidences(prototypes).exp().mean(0).masked_fill(ignored | absent, 0) * weight).mT
        count = shots + share.sum(-1, keepdim=True)
        prototypes = [(total + share @ q) / count for total, q in zip(sums, movers, strict=True)]

    of_paths = confidences(prototypes)
    log_probs = _log_mean_exp(of_paths).masked_fill(absent, -math.inf)
    own = of_paths.masked_fill(absent, -math.inf).unbind() if len(query) > 1 else ()
    return [log_probs, *prototypes, *own]


def _log_mean_exp(x: Tensor) -> Tensor:
    """Over the first axis. ``logsumexp`` cannot be exported where a size depends on the labels."""
    peak = x.detach().amax(0).clamp_min(torch.finfo(x.dtype).min)
    return (x - peak).exp().mean(0).log() + peak


def check_values(labels: Tensor, query_weight: Tensor | None, classes: int) -> None:
    # While compiling, the count may have no value to print.
    last = "the last class" if torch.compiler.is_compiling() else classes - 1
    require(f"labels must be from -1 to {last}", (labels < -1) | (labels >= classes), labels)
    if query_weight is not None:
        require("query_weight must not be negative", query_weight < 0, query_weight)


def require(rule: str, wrong: Tensor, values: Tensor | None = None) -> None:
    """The error names the first of any ``values`` that is wrong."""
    if torch.compiler.is_compiling():
        assert_on_device(~wrong.any(), rule)
    elif torch.func.debug_unwrap(wrong).ndim > wrong.ndim:
        return  # vmap hides an axis, and can neither read a value nor assert on one
    elif not wrong.is_cpu:
        assert_on_device(~wrong.any(), rule)  # reading the value would stall the device
    elif wrong.any():
        raise ValueError(rule if values is None else f"{rule}, got {values[wrong][0].item():g}")
