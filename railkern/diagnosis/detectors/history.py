"""Limits from a machine's own history, on its level, its octave bands and its envelope's lines."""

from itertools import pairwise

import torch
from torch import Tensor
from torch.nn.functional import max_pool1d

from railkern.diagnosis.detectors.views import DYNAMIC_RANGE, order_heights
from railkern.diagnosis.measure.meters import TINY, Stats

FEWEST = 3  # examples, to have a spread at all
CHANCE = 0.01  # that some channel of a healthy recording passes the limit on its level
STEADIEST = 0.03  # of its usual value, that anything may rise by
# Bands drift as a machine runs in, and lines are many, so those must also rise by these factors.
MARGINS = {"level": 1.0, "bands": 2.5, "lines": 1.5}
OCTAVES = 6


class History:
    """Control limits on amplitudes: the examples' mean, and about three standard deviations.

    Args:
        stats: Of the N healthy examples, and ``windows`` ``(N,)`` in each.
    """

    def __init__(self, stats: Stats, windows: Tensor) -> None:
        from scipy.special import stdtrit

        count, channels = stats["energy"].shape
        # Student's t, since few examples show their spread poorly.
        deviations = float(stdtrit(count - 1, 1 - CHANCE / channels)) * (1 + 1 / count) ** 0.5
        usual = _amplitudes(stats)
        if "lines" in usual:  # they move a little with the speed
            usual["lines"] = max_pool1d(usual["lines"], 3, 1, 1)
        self._means = {name: x.mean(0) for name, x in usual.items()}
        self._spreads = {name: deviations * x.std(0) for name, x in usual.items()}
        self._windows = windows.median()

    def heights(self, stats: Stats, windows: Tensor) -> dict[str, Tensor]:
        """``(Q,)`` for each kind of amplitude: the largest multiple of its limit."""
        noisier = (self._windows / windows).clamp_min(1).sqrt()[:, None]
        heights = {}
        for name, x in _amplitudes(stats).items():
            mean = self._means[name]
            limit = mean + noisier * self._spreads[name].maximum(STEADIEST * mean)
            heights[name] = (x / limit).amax(1) / MARGINS[name]
        return heights


def _amplitudes(stats: Stats) -> dict[str, Tensor]:
    power, energy = stats["power"].flatten(2), stats["energy"] + TINY
    edges = sorted({0, *(power.shape[-1] >> n for n in range(OCTAVES))})
    bands = torch.stack([power[..., low:high].mean(-1) for low, high in pairwise(edges)], -1)
    found = {"level": energy, "bands": (bands + DYNAMIC_RANGE * energy[..., None]).flatten(1)}
    if "orders" in stats:
        found["lines"] = order_heights(stats)[:, 0].exp()
    return {name: x.sqrt() for name, x in found.items()}
