"""Calls whose kernels are compiled and inspected. Each gives a function and its inputs."""

from functools import partial

import torch

import railkern
from railkern.nn import InstanceScale, PairScale, UnevenGroupConv1d


def leaves(*shapes, dtype=torch.float32):
    # Nothing reads or writes them, so even the largest take no memory.
    return [torch.empty(shape, dtype=dtype, requires_grad=True) for shape in shapes]


def signals(op, *shape, dtype=torch.float32):
    return op, leaves(shape, dtype=dtype)


def distances(rows, columns, dtype=torch.float32):
    def op(a, b, a_scale, b_scale, pair_scale):
        return railkern.scaled_distance(
            a, b, a_scale=a_scale, b_scale=b_scale, pair_scale=pair_scale
        )

    return op, leaves((rows, 512), (columns, 512), rows, columns, (rows, columns), dtype=dtype)


def episodes(
    scale=None,
    paths=1,
    batch=(),
    queries=50,
    features=512,
    ways=5,
    shots=5,
    dtype=torch.float32,
    output="log_probs",
    **settings,
):
    if callable(scale):
        scale = scale(features).to(dtype)
    labels = torch.arange(ways).repeat(shots)

    def op(*rows):
        result = railkern.soft_kmeans(
            list(rows[:paths]),
            labels,
            list(rows[paths:]),
            scale=scale,
            num_classes=ways,
            **settings,
        )
        return result.log_probs if output == "log_probs" else getattr(result, output)[0]

    shapes = [(*batch, n, features) for n in (ways * shots, queries) for _ in range(paths)]
    return op, leaves(*shapes, dtype=dtype)


def groups():
    layer = UnevenGroupConv1d([range(40), range(40, 58)], [44, 20], 7, padding=3)
    return signals(layer, *PAPER)


PAPER = (75, 58, 243)
SIGNAL_OPS = {
    "sensor_perturb": railkern.sensor_perturb,
    "analytic_signal": railkern.analytic_signal,
    "synchrony": railkern.synchrony,
    "plv": partial(railkern.synchrony, measure="plv"),
}
# The papers' shapes, and the 3,364 features of `hst`.
MAIN = {name: partial(signals, op, *PAPER) for name, op in SIGNAL_OPS.items()} | {
    "groups": groups,
    "scaled_distance": partial(distances, 50, 5),
    "soft_kmeans": episodes,
    "pair": partial(episodes, PairScale, paths=2, steps=1),
    "hst": partial(episodes, InstanceScale, paths=2, features=3364),
}
# Work enough to fill a card, in few items or in many.
LARGE = {
    "long perturb": partial(signals, railkern.sensor_perturb, 1, 4, 120_000),
    "long synchrony": partial(signals, railkern.synchrony, 1, 4, 120_000),
    "4096 windows": partial(signals, railkern.sensor_perturb, 4096, 58, 243),
    "4096 episodes": partial(episodes, batch=(4096,)),
    "many distances": partial(distances, 1000, 1000),
}
# The limits of each route, float64, and the sizes of 1 that Triton turns into constants.
OTHER = {
    "longest window": partial(
        signals, lambda x: railkern.synchrony(railkern.sensor_perturb(x)), 3, 512
    ),
    "shortest": partial(signals, lambda x: railkern.synchrony(railkern.sensor_perturb(x)), 1, 2),
    "float64 distances": partial(distances, 1, 40, torch.float64),
    "float64 signals": partial(
        signals,
        lambda x: railkern.synchrony(railkern.sensor_perturb(x), "plv"),
        3,
        243,
        dtype=torch.float64,
    ),
    "largest episode": partial(
        episodes,
        partial(InstanceScale, hidden=64),
        queries=128,
        ways=32,
        dtype=torch.float64,
        output="prototypes",
        query_weight=torch.ones(128, dtype=torch.float64),
    ),
    "smallest episode": partial(episodes, 0.3, queries=1, features=1, ways=1, shots=1, steps=0),
}
# What takes the most shared memory: a learned scale of the default size, on the largest tiles.
HUNGRY = {
    scale.__name__: partial(episodes, scale, queries=100, ways=20, dtype=torch.float64)
    for scale in (InstanceScale, PairScale)
}
WORKS = MAIN | LARGE | OTHER | HUNGRY | {"float64 episode": partial(episodes, dtype=torch.float64)}
