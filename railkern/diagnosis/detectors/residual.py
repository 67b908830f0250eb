"""The detector for coupled sensors: the error with which they predict one another."""

import math
from collections.abc import Sequence
from functools import cached_property

import torch
from torch import Tensor

from railkern.diagnosis.changes import Trace
from railkern.diagnosis.detectors.prediction import Predictor
from railkern.diagnosis.detectors.protocol import Distances, Examples, Excess
from railkern.diagnosis.detectors.severities import Curves
from railkern.diagnosis.detectors.wiring import Wiring, drifting, likeliest_wiring
from railkern.diagnosis.measure.meters import Stats

TOLERANCE = 0.3  # of the logarithm of the error's largest variance, within one state
LEAST_CHANGE = 0.01  # of an entry of the matrix, for a recording to be judged in parts


class ResidualDetector:
    """A :class:`Detector`, and its own comparer and limits. With no baseline, all examples serve.

    What it sees of a recording is its error's offset from healthy ``(Q, C x C)``, and the log
    gains of its sensors ``(Q, C)``.
    """

    def __init__(self, examples: Examples, hop: int) -> None:
        self.names, self.weights = ["residual"], torch.ones(1, dtype=torch.float64)
        self._examples, self._hop = examples, hop
        self._is_usual = torch.full_like(examples.labels, len(examples.baseline) == 0).bool()
        self._is_usual[examples.baseline] = True
        self._predictor = Predictor(*self._to_fit(self._is_usual))
        logs, self._gains = self._predictor.residuals(examples.stats["lagged"])
        self._count = self._gains.shape[1]
        shares = (examples.windows * self._is_usual).double()
        self._centre = shares @ logs / shares.sum()
        self._offsets = logs - self._centre
        self._curves = self._curves_from(torch.ones_like(self._is_usual))

    @property
    def comparer(self) -> "ResidualDetector":
        return self

    limits = comparer

    @property
    def trust(self) -> float:
        """Less where the healthy examples do not predict one another, as on cars that differ."""
        return 1 / self.step if len(self._examples.baseline) else 1.0

    def describe(self, stats: Stats) -> list[Tensor]:
        logs, gains = self._predictor.residuals(stats["lagged"])
        return [logs - self._centre, gains]

    def distances(self, seen: list[Tensor], windows: Tensor) -> Distances:
        return self._to_examples(
            *self._curves.distances(seen[0], self._noise(windows), self._stray)
        )

    @cached_property
    def left_out(self) -> Distances:
        noise = self._noise(self._examples.windows)
        logs, by_chance = self._curves.distances(self._offsets, noise, self._stray)
        for is_out, curves, offsets in self._folds:
            logs[is_out], by_chance[is_out] = curves.distances(offsets, noise[is_out], self._stray)
        return self._to_examples(logs, by_chance, self._examples.references)

    def excess(self, seen: list[Tensor], windows: Tensor) -> Excess:
        score = self._anomaly(self.features(seen), windows)
        return Excess(score[:, None].expand(-1, len(self._examples.baseline)), score / self.step)

    def bluntness(self, windows: Tensor) -> Tensor:
        return (self._limit(windows) / self._limit(self._examples.windows.amax())).square() / 4

    @cached_property
    def step(self) -> float:
        return max(float(self._baseline_scores.median()), 1.0)

    @cached_property
    def is_mate(self) -> Tensor:
        is_usual = self._baseline_scores <= 2 * self.step
        return is_usual[:, None] & is_usual[self._examples.baseline < self._examples.references]

    def traces(self, seen: list[Tensor]) -> list[Trace]:
        return [Trace(self.features(seen), LEAST_CHANGE, 1 / self._hop)]

    def features(self, seen: list[Tensor]) -> Tensor:
        return self._curves.without_nuisance(seen[0])

    def channel_evidence(self, seen: list[Tensor], against: Tensor) -> Tensor:
        """How much of the departure from healthy lies in each sensor's error."""
        return self.features(seen).view(self._count, -1).square().sum(1)

    def severity(self, seen: list[Tensor], label: int) -> float:
        """Of one recording's fault, as a share of that of its examples."""
        return float(self._curves.severities(seen[0])[0, label])

    def explains(self, seen: list[Tensor], windows: Tensor) -> bool:
        """Whether some class accounts for a recording. Only then can its sensors be judged."""
        logs, _ = self._curves.distances(seen[0], self._noise(windows), 0.0)
        return bool(logs.amin() < math.log(0.5))

    def wiring(self, stats: Stats) -> Wiring:
        return likeliest_wiring(self._predictor, stats["lagged"][0])

    def drifts(self, seen: list[Tensor], label: int) -> dict[int, float]:
        """The gain of each sensor that is off by more than the examples, and the fault, explain."""
        excused = self._gains[self._is_usual].abs().amax(0)
        if label not in self._examples.labels[self._examples.baseline]:
            excused = excused + self._gains[self._examples.labels == label].mean(0).abs()
        return drifting(seen[1][0], excused)

    def _to_fit(self, is_used: Tensor) -> tuple[Tensor, Tensor]:
        windows = self._examples.windows[is_used].double()
        return self._examples.stats["lagged"][is_used], windows / windows.sum()

    def _curves_from(self, is_used: Tensor) -> Curves:
        examples = self._examples
        healthy = int(examples.labels[examples.baseline[0]]) if len(examples.baseline) else None
        noise = self._noise(examples.windows[is_used])
        return Curves(self._offsets[is_used], examples.labels[is_used], noise, healthy)

    @cached_property
    def _folds(self) -> Sequence[tuple[Tensor, Curves, Tensor]]:
        """Each fold's mask, the curves without it, and its offsets under a fit without it."""
        found = []
        for is_out in self._examples.folds():
            offsets = self._offsets.clone()
            if (is_refitted := is_out & self._is_usual).any():
                predictor = self._predictor.refitted(*self._to_fit(self._is_usual & ~is_out))
                logs, _ = predictor.residuals(self._examples.stats["lagged"][is_refitted])
                offsets[is_refitted] = logs - self._centre
            found.append((is_out, self._curves_from(~is_out), offsets[is_out]))
        return found

    @cached_property
    def _baseline_left_out(self) -> Tensor:
        """``(H, C x C)``: the features that each would have as a query. A lone one has zeros."""
        features = torch.zeros_like(self._offsets)
        for is_out, curves, offsets in self._folds:
            features[is_out] = curves.without_nuisance(offsets)
        return features[self._examples.baseline]

    @cached_property
    def _baseline_scores(self) -> Tensor:
        windows = self._examples.windows[self._examples.baseline]
        return self._anomaly(self._baseline_left_out, windows)

    @cached_property
    def _stray(self) -> float:
        """The squared length by which a healthy recording usually strays, beyond chance."""
        noise = self._noise(self._examples.windows[self._examples.baseline])
        excess = self._baseline_left_out.square().sum(1) - noise
        return max(float(excess.median()), 0.0) if len(excess) else 0.0

    def _to_examples(self, logs: Tensor, by_chance: Tensor, count: int | None = None) -> Distances:
        """From the distances to classes ``(Q, K)``."""
        of_examples = logs[:, self._examples.labels[:count]][None]
        return Distances(of_examples, by_chance[None].expand_as(of_examples))

    def _noise(self, windows: Tensor) -> Tensor:
        """The squared length by which chance moves a recording of so many windows."""
        return self._count**2 / (windows.double() * self._hop)

    def _limit(self, windows: Tensor) -> Tensor:
        edge = 2 * (self._noise(windows) / self._count).sqrt()  # of a random matrix's eigenvalues
        return edge + TOLERANCE

    def _anomaly(self, offsets: Tensor, windows: Tensor) -> Tensor:
        """The logarithm of the error's largest variance, over its limit."""
        largest = torch.linalg.eigvalsh(offsets.view(-1, self._count, self._count))[:, -1]
        return (largest.clamp_min(0) / self._limit(windows)).float()
