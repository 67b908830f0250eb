"""The small episodes on which each route is tried before its first use."""

from typing import Any

import torch
from torch import Tensor

from railkern.ops.guard import Draw, Route
from railkern.ops.soft_kmeans.scales import EUCLIDEAN, FIXED, INSTANCE, PAIR

EPISODES, CLASSES, SHOTS, QUERIES, FEATURES, HIDDEN, STEPS = 2, 3, 6, 11, 37, 5, 1


def route_of(support: list[Tensor], *rest: Any) -> Route:
    *_, metric, _fixed_scale = rest
    return support[0].dtype, metric, min(len(support), 2)


def sample(draw: Draw, metric: int = EUCLIDEAN, paths: int = 1) -> tuple[Any, ...]:
    support, query = (
        [draw(EPISODES, rows, FEATURES) / 4 for _ in range(paths)] for rows in (SHOTS, QUERIES)
    )
    labels, query_weight = torch.arange(SHOTS) % CLASSES, draw(EPISODES, QUERIES).abs()
    scale_weights = []
    if metric in (INSTANCE, PAIR):
        first_layer = draw(HIDDEN, FEATURES * (2 if metric == PAIR else 1))
        others = [draw(HIDDEN), draw(HIDDEN), draw(), draw(), draw()]
        scale_weights = [weight / 4 for weight in (first_layer, *others)]
    fixed_scale = 0.5 if metric == FIXED else 1.0
    return support, query, labels, query_weight, scale_weights, CLASSES, STEPS, metric, fixed_scale
