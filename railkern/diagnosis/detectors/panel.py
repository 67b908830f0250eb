"""Every detector that one scope allows, side by side."""

from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor

from railkern.diagnosis.changes import Trace
from railkern.diagnosis.detectors.by_views import ViewDetector
from railkern.diagnosis.detectors.classes import Classes
from railkern.diagnosis.detectors.history import FEWEST, History
from railkern.diagnosis.detectors.learned import ModelDetector
from railkern.diagnosis.detectors.protocol import Detector, Examples
from railkern.diagnosis.detectors.residual import ResidualDetector
from railkern.diagnosis.detectors.states import LEAST_RISE, States
from railkern.diagnosis.detectors.views import VIEWS
from railkern.diagnosis.measure.instruments import Instruments
from railkern.diagnosis.measure.meters import TINY, Spectra, Stats
from railkern.diagnosis.measure.summaries import Example, Scope, Summary

MOST_REFERENCES = 256  # so that the cost grows only in proportion to the examples


class Seen(NamedTuple):
    """Q recordings as each detector describes them, with their windows and levels ``(Q,)``."""

    by_detector: list[list[Tensor]]
    windows: Tensor
    levels: Tensor


class Panel:
    """Fitted to the examples that cover its scope.

    Attributes:
        examples: Those, in the order that every index into them has.
        names: Of their classes, sorted.
        labels: ``(N,)``, each example's index into those.
        levels: ``(N,)``, in decibels.
    """

    def __init__(
        self,
        instruments: Instruments,
        examples: Sequence[Example],
        scope: Scope,
        healthy: str | None,
    ) -> None:
        self.scope, (self.examples, references) = scope, _references_first(examples)
        self.names = sorted({each.label for each in examples})
        self.labels = torch.tensor([self.names.index(each.label) for each in self.examples])
        is_baseline = [each.label == healthy or len(self.names) == 1 for each in self.examples]
        self.baseline = torch.tensor(is_baseline).nonzero()[:, 0]

        stats, *halves = map(self._rows, range(3))
        windows = torch.stack([each.summary.windows[0] for each in self.examples])
        self._learned = learned = Examples(
            stats, (halves[0], halves[1]), windows, self.labels, references, self.baseline
        )
        self.levels = _levels(stats)
        white_noise = scope.restrict(_white_noise(instruments)) if (windows == 1).any() else {}
        self.detectors: list[Detector] = []
        if views := [view for view in VIEWS if view.needs in stats]:
            self.detectors.append(ViewDetector(views, learned, white_noise))
        if "embedding" in stats:
            self.detectors.append(ModelDetector(learned, instruments.model))
        self.residual = ResidualDetector(learned, instruments.hop) if "lagged" in stats else None
        if self.residual:
            self.detectors.append(self.residual)

    @cached_property
    def classes(self) -> Classes:
        """Needs two classes or more."""
        return Classes(self.detectors, self._learned, self.levels)

    @cached_property
    def states(self) -> States:
        """Needs a baseline."""
        rows, limits = self.baseline, [each.limits for each in self.detectors]
        is_borne_out = torch.tensor(len(rows) == 1)  # there is nothing that it could contradict
        if len(self.names) > 1:
            is_borne_out = is_borne_out | self.classes.is_borne_out()[rows]
        return States(
            limits,
            rows,
            self.levels[rows],
            is_borne_out,
            self.shares if len(self.names) > 1 else None,
        )

    @cached_property
    def history(self) -> History | None:
        """Where the examples are all of one class, and show their spread."""
        stats, windows = self._learned.stats, self._learned.windows
        is_possible = len(self.names) == 1 and len(windows) >= FEWEST and "power" in stats
        return History(stats, windows) if is_possible else None

    @property
    def shares(self) -> Tensor:
        """Each detector's say. With one class, every one has all of it."""
        return self.classes.shares if len(self.names) > 1 else torch.ones(len(self.detectors))

    def see(self, summary: Summary) -> Seen:
        stats = self.scope.restrict(summary.stats)
        return Seen([d.describe(stats) for d in self.detectors], summary.windows, _levels(stats))

    def traces(self, seen: Seen) -> list[Trace]:
        pairs = zip(self.detectors, seen.by_detector, strict=True)
        of_level = Trace(seen.levels[:, None], LEAST_RISE, 0.0)
        return [*(trace for detector, x in pairs for trace in detector.traces(x)), of_level]

    def features(self, seen: Seen) -> Tensor:
        pairs = zip(self.detectors, seen.by_detector, strict=True)
        return torch.cat([detector.features(x).float() for detector, x in pairs], 1)

    def _rows(self, row: int) -> Stats:
        """One of every example's three rows. What has no halves is left out of the last two."""
        first = self.examples[0].summary.stats
        names = [name for name in self.scope.statistics if row == 0 or first[name].stride(0)]
        return self.scope.restrict(
            {
                name: torch.stack([e.summary.stats[name][row] for e in self.examples])
                for name in names
            }
        )


def _references_first(examples: Sequence[Example]) -> tuple[list[Example], int]:
    """With an even sample of each class at the front, and the size of that sample."""
    sizes, places = Counter(each.label for each in examples), Counter[str]()
    most = len(examples) if len(examples) <= MOST_REFERENCES else MOST_REFERENCES // len(sizes) + 2
    references, rest = list[Example](), list[Example]()
    for each in examples:
        is_reference = places[each.label] * most % sizes[each.label] < most
        (references if is_reference else rest).append(each)
        places[each.label] += 1
    return references + rest, len(references)


def _levels(stats: Stats) -> Tensor:
    """``(N,)``, in decibels. They are kept from the views, and judged on their own."""
    if "energy" not in stats:
        return torch.zeros_like(next(iter(stats.values())).flatten(1)[:, 0])
    return 10 * (stats["energy"] + TINY).log10().mean(1)


def _white_noise(instruments: Instruments) -> Stats:
    """The statistics of some windows of it, the same every time."""
    shape = (16, len(instruments.scale), instruments.window)
    noise = torch.randn(shape, generator=torch.Generator().manual_seed(0))
    return Spectra(instruments.window, torch.ones_like(instruments.scale))(noise)
