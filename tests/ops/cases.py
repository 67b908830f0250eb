"""Each op as a function of float tensors alone, for the tests of what all ops promise."""

from functools import partial
from typing import NamedTuple

import torch

import railkern
from railkern.ops.soft_kmeans.scales import ScaleWeights


class Case(NamedTuple):
    op: object
    shapes: list

    def inputs(self, dtype=torch.float32, device="cpu", batch=2, grow=1, requires_grad=False):
        """`B` in a shape is the batch, and a negative size grows by `grow`."""
        sizes = [[batch if n == B else -n * grow if n < 0 else n for n in s] for s in self.shapes]
        return [torch.randn(s).to(device, dtype).requires_grad_(requires_grad) for s in sizes]


class Learned:
    fusable = True

    def __init__(self, weights, pairwise):
        self.stored, self.pairwise = ScaleWeights(*weights), pairwise
        self.features = weights[0].shape[1] // (1 + pairwise)

    def weights(self):
        return self.stored

    def __call__(self):
        raise AssertionError("the op should have fused this scale")


def distance(a, b, a_scale, b_scale, pair_scale):
    return railkern.scaled_distance(
        a, b, a_scale=1 + a_scale**2, b_scale=1 + b_scale**2, pair_scale=1 + pair_scale**2
    )


def euclidean(support, query):
    labels = torch.arange(support.shape[-2], device=support.device) % 3 * 7
    return railkern.soft_kmeans(support / 3, labels, query / 3, steps=2).log_probs


def learned(pairwise, s1, s2, q1, q2, weight, *weights):
    labels = torch.arange(s1.shape[-2], device=s1.device) % 3
    settings = {"scale": Learned(weights, pairwise), "query_weight": weight**2, "num_classes": 3}
    result = railkern.soft_kmeans([s1, s2], labels, [q1, q2], steps=2, **settings)
    parts = [result.log_probs, result.path_log_probs[1], result.prototypes[0]]
    return torch.cat([part.flatten(-2) for part in parts], -1)


def learned_shapes(width):
    episodes = [(B, 4, -5)] * 2 + [(B, -3, -5)] * 2 + [(B, -3)]
    return [*episodes, (3, -5 * width), (3,), (3,), (), (), ()]


B = "batch"
SIGNAL_CASES = {
    "sensor_perturb": Case(partial(railkern.sensor_perturb, seed=1), [(B, -3, -10)]),
    "analytic_signal": Case(railkern.analytic_signal, [(B, -3, -10)]),
    "synchrony": Case(railkern.synchrony, [(B, -3, -10)]),
    "plv": Case(partial(railkern.synchrony, measure="plv"), [(B, -3, -10)]),
}
# These have no Triton kernels.
SPECTRUM_CASES = {
    "band_synchrony": Case(
        partial(railkern.synchrony, measure="wpli", bands=[(0, 3), (2, 5)], fs=10), [(B, -3, -10)]
    ),
    "log_spectrum": Case(partial(railkern.log_spectrum, tapers=3), [(B, -3, -10)]),
    "envelope_spectrum": Case(railkern.envelope_spectrum, [(B, -3, 260)]),
}
CASES = SIGNAL_CASES | {
    "scaled_distance": Case(distance, [(B, -3, -5), (B, -2, -5), (B, -3), (B, -2), (B, -3, -2)]),
    "euclidean_kmeans": Case(euclidean, [(B, 4, -5), (B, -3, -5)]),
    "instance_kmeans": Case(partial(learned, False), learned_shapes(1)),
    "pair_kmeans": Case(partial(learned, True), learned_shapes(2)),
}
