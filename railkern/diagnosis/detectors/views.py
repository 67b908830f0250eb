"""The views of a recording. Each turns mean statistics into ``(N, parts, D)``.

A part is a channel or a pair of channels. None of the views changes with a uniform gain.
"""

from collections.abc import Callable
from functools import cache
from operator import itemgetter
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from railkern.diagnosis.measure.meters import TINY, Stats, pooled

DYNAMIC_RANGE = 1e-5  # of a channel's mean power. Below it lie leakage and rounding


class View(NamedTuple):
    """
    Attributes:
        needs: The statistic without which it is left out.
        weight: Its say among the views, before the examples have theirs.
        tolerance: The root mean square by which it can differ on one machine in one state.
        least_noise: The same by chance, where the examples show less or cannot show it.
        peak: The same for a rise in a single band, which the mean would dilute.
        is_by_channel: Whether each part speaks of one channel alone.
    """

    name: str
    describe: Callable[[Stats], Tensor]
    needs: str
    weight: float
    tolerance: float
    least_noise: float = 0.001
    peak: float | None = None
    is_by_channel: bool = False


class Viewed(NamedTuple):
    """The examples in one view.

    Attributes:
        vectors: ``(N, parts, D)``.
        noise: ``(N, parts)``, the mean square by which chance moves a single window.
    """

    view: View
    vectors: Tensor
    noise: Tensor


def band_logs(stats: Stats) -> Tensor:
    """The log spectrum, in bands that widen with frequency."""
    power = stats["power"].flatten(2)
    return (power @ torch.from_numpy(_widening_bands(power.shape[-1])) + _floor(stats)).log()


def shape(stats: Stats) -> Tensor:
    """That spectrum, less its mean."""
    logs = band_logs(stats)
    return logs - logs.mean((1, 2), keepdim=True)


def resonances(stats: Stats) -> Tensor:
    """Peaks and dips a few percent of the band wide, which stay put as speed tilts the spectrum."""
    return _less_trend((stats["power"] + _floor(stats)[..., None]).log().mean(-1))


def lines(stats: Stats) -> Tensor:
    """The same at four times the resolution."""
    bands, bins = stats["power"].shape[-2:]
    return _less_trend(
        (pooled(stats["power"].flatten(2), bands * min(bins, 4)) + _floor(stats)).log()
    )


def transmission(stats: Stats) -> Tensor:
    """Each channel's spectrum over the others'. What excites them all, such as speed, cancels."""
    logs = (stats["power"] + _floor(stats)[..., None]).log().mean(-1)
    return logs - logs.mean(1, keepdim=True)


def coherence(stats: Stats) -> Tensor:
    """How pairs of channels move together in each band, with their phase: the mode shapes."""
    inverse = (stats["power"].mean(-1) + 100 * _floor(stats)).rsqrt()
    first, second = (inverse[:, rows] for rows in stats["pairs"])
    return (stats["cross"] * (first * second)[..., None]).flatten(2)


def balance(stats: Stats) -> Tensor:
    """The ratio and the correlation of each pair over all bands, as of a motor's three currents."""
    amplitudes = (stats["energy"][..., None] + TINY).sqrt()
    first, second = (amplitudes[:, rows] for rows in stats["pairs"])
    return torch.cat([(first / second).log(), stats["cross"].mean(2) / first / second], -1) / 2**0.5


def orders(stats: Stats) -> Tensor:
    """The pattern of the envelope's lines above their surroundings, on a log axis of orders."""
    heights = order_heights(stats).square()  # so that the few tall lines decide
    return heights * (heights.square().mean(-1, keepdim=True) + 0.1).rsqrt()


def order_heights(stats: Stats) -> Tensor:
    """``(N, 1, orders)``, as natural logarithms of power."""
    logs = (stats["orders"].mean(1, keepdim=True) + TINY).log()
    around = nn.functional.pad(logs, (15, 15), "replicate").unfold(-1, 31, 1).median(-1).values
    # A line may fall on either side of an edge.
    return nn.functional.conv1d(
        (logs - around).relu(), torch.tensor([[[0.2, 0.6, 0.2]]]), padding=1
    )


def embedding(stats: Stats) -> Tensor:
    """A trained model's features, at a root mean square of about 1."""
    return stats["embedding"] * stats["embedding"].shape[-1] ** 0.5


# docs/accuracy.md says how the weights and tolerances were chosen.
VIEWS = (
    View("shape", shape, "power", weight=0.25, tolerance=0.3, peak=1.5, is_by_channel=True),
    View("resonances", resonances, "power", weight=1.5, tolerance=0.25, is_by_channel=True),
    View("lines", lines, "power", weight=0.5, tolerance=0.3, peak=1.5, is_by_channel=True),
    View("knocks", itemgetter("knocks"), "knocks", weight=0.5, tolerance=0.15, is_by_channel=True),
    View("transmission", transmission, "cross", weight=1.0, tolerance=0.25),
    View("coherence", coherence, "cross", weight=1.5, tolerance=0.12),
    View("balance", balance, "cross", weight=0.25, tolerance=0.1),
    View("orders", orders, "orders", weight=3.0, tolerance=0.6, least_noise=0.2),
    View("stored", itemgetter("stored"), "stored", weight=1.0, tolerance=0.2),  # see migrations
)
MODEL_VIEW = View("model", embedding, "embedding", weight=1.0, tolerance=0.5)


@cache
def widening_edges(bins: int) -> NDArray[np.int64]:
    """They grow as squares, so that a shaft's low orders stand apart."""
    return np.unique(np.round(np.linspace(0, 1, 49) ** 2 * bins).astype(np.int64))


@cache
def _widening_bands(bins: int) -> NDArray[np.float32]:
    """``(bins, bands)``: takes the means between those edges."""
    edges, index = widening_edges(bins), np.arange(bins)[:, None]
    return (((index >= edges[:-1]) & (index < edges[1:])) / np.diff(edges)).astype(np.float32)


def _floor(stats: Stats) -> Tensor:
    return DYNAMIC_RANGE * stats["energy"][..., None] + TINY


def _less_trend(logs: Tensor) -> Tensor:
    padded = nn.functional.pad(logs, (8, 8), "replicate")
    return logs - nn.functional.avg_pool1d(padded, 17, 1)
