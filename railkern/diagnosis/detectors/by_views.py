"""The detector that compares views of the spectra."""

from collections.abc import Sequence
from functools import cached_property

import torch
from torch import Tensor

from railkern.diagnosis.changes import Trace
from railkern.diagnosis.detectors.metric import Metric
from railkern.diagnosis.detectors.protocol import FAR, Examples
from railkern.diagnosis.detectors.tolerances import Tolerances
from railkern.diagnosis.detectors.views import View, Viewed
from railkern.diagnosis.measure.meters import Stats

LEAST_CHANGE = 1.5  # times a view's tolerance, for a recording to be judged in parts
CHANGE_OF_CLASS = 0.7  # or this share of the distance between neighbouring classes, if less
FEW_VALUES = 32  # a view with fewer wanders too much to be held to that


class ViewDetector:
    """See :class:`Detector`.

    Args:
        white_noise: The statistics of some windows of it, for examples of a single window.
    """

    trust = 1.0

    def __init__(self, views: Sequence[View], examples: Examples, white_noise: Stats) -> None:
        self._examples = examples
        self._viewed = [_viewed(view, examples, white_noise) for view in views]
        self.names = [view.name for view in views]

    @cached_property
    def comparer(self) -> Metric:
        return Metric(self._viewed, self._examples)

    @cached_property
    def limits(self) -> Tolerances:
        return Tolerances(self._viewed, self._examples)

    def describe(self, stats: Stats) -> list[Tensor]:
        return [each.view.describe(stats) for each in self._viewed]

    def traces(self, seen: list[Tensor]) -> list[Trace]:
        settings = zip(seen, self._trace_settings, strict=True)
        return [Trace(x.flatten(1), tolerance, noise) for x, (tolerance, noise) in settings]

    @cached_property
    def _trace_settings(self) -> list[tuple[float, float]]:
        has_classes = bool(self._examples.labels.any())
        spacings = self.comparer.spacings if has_classes else [FAR] * len(self._viewed)
        settings = []
        for (view, vectors, noise), spacing in zip(self._viewed, spacings, strict=True):
            of_class = CHANGE_OF_CLASS * spacing if vectors[0].numel() >= FEW_VALUES else FAR
            tolerance = min(LEAST_CHANGE * view.tolerance, of_class)
            settings.append((tolerance, float(noise.mean(1).median())))
        return settings

    def features(self, seen: list[Tensor]) -> Tensor:
        """Every view, weighted, and in units of its tolerance."""
        flat = [(each.view, x.flatten(1)) for each, x in zip(self._viewed, seen, strict=True)]
        return torch.cat([x * (v.weight / x.shape[1]) ** 0.5 / v.tolerance for v, x in flat], 1)

    def channel_evidence(self, seen: list[Tensor], against: Tensor) -> Tensor:
        total = torch.zeros(())
        for (view, vectors, _), x in zip(self._viewed, seen, strict=True):
            if view.is_by_channel:
                gaps = (x - vectors[against]).square().mean(-1)
                total = total + view.weight / view.tolerance**2 * gaps[gaps.sum(1).argmin()]
        return total


def _viewed(view: View, examples: Examples, white_noise: Stats) -> Viewed:
    whole, windows = view.describe(examples.stats), examples.windows[:, None]
    even, odd = (view.describe(examples.stats | half) for half in examples.halves)
    noise = (even - odd).square().mean(-1) * windows / 4
    if view.needs in white_noise:  # one window cannot show its own noise
        noise = torch.where(windows > 1, noise, view.describe(white_noise).var(0).mean(-1))
    # One example's estimate can be low by luck.
    noise = noise.maximum(noise.median(0).values).maximum(noise.mean(1, keepdim=True))
    return Viewed(view, whole, noise)
