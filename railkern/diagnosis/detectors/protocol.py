"""What every detector is given, and what it gives."""

from typing import NamedTuple, Protocol

import torch
from torch import Tensor

from railkern.diagnosis.changes import Trace
from railkern.diagnosis.measure.meters import Stats

FAR = 1e4  # stands in for infinity, which an exported graph would turn into NaN
FOLDS = 4  # in which the examples are left out, to see how a query would fare


class Examples(NamedTuple):
    """N examples in one scope. The first R are the references, from which all is learned.

    Attributes:
        stats: Of each whole example.
        halves: The same of its even windows, and of its odd ones.
        labels: ``(N,)``, each one's class.
        baseline: The rows that show normal running: the healthy ones, or those of the only class.
    """

    stats: Stats
    halves: tuple[Stats, Stats]
    windows: Tensor
    labels: Tensor
    references: int
    baseline: Tensor

    def folds(self) -> list[Tensor]:
        """Masks ``(N,)``. Each leaves out some examples of classes that have others."""
        order = self.labels.argsort(stable=True)
        places = torch.arange(len(order))[order.argsort()]
        has_repeats = self.labels.bincount()[self.labels] > 1
        masks = [has_repeats & (places % FOLDS == fold) for fold in range(FOLDS)]
        return [mask for mask in masks if mask.any()]

    def is_same_class(self) -> Tensor:
        """``(N, R)``."""
        return self.labels[:, None] == self.labels[: self.references]


class Distances(NamedTuple):
    """``(V, Q, N)``, from Q recordings to N examples in V views, as logarithms of squares.

    Attributes:
        by_chance: What they would be if each recording were another take of each example.
    """

    logs: Tensor
    by_chance: Tensor


class Comparer(Protocol):
    """Tells classes apart.

    Attributes:
        weights: ``(V,)``, the say of each view. They add up to 1.
        left_out: From every example, taken as a query, to the references.
    """

    weights: Tensor

    @property
    def left_out(self) -> Distances: ...

    def distances(self, seen: list[Tensor], windows: Tensor) -> Distances: ...


class Excess(NamedTuple):
    """How far Q recordings lie from the H examples of the baseline.

    Attributes:
        scores: ``(Q, H)``, over the limit for being in that example's state.
        surprise: ``(Q,)``, the least of those, over what a change of conditions could explain.
    """

    scores: Tensor
    surprise: Tensor


class Limits(Protocol):
    """Tells whether a recording is in a state that the baseline shows.

    Attributes:
        is_mate: ``(H, references among them)``, whether two examples are of one state.
        step: The score of one state against the next, or 1 if there is no other.
    """

    @property
    def is_mate(self) -> Tensor: ...

    @property
    def step(self) -> float: ...

    def excess(self, seen: list[Tensor], windows: Tensor) -> Excess: ...

    def bluntness(self, windows: Tensor) -> Tensor:
        """``(Q,)``: how much chance widens the limits, beyond what it does for an example."""


class Detector(Protocol):
    """One way to look at recordings. What :meth:`describe` gives is ``seen`` to the rest.

    Attributes:
        names: Of its views.
        trust: Its say among the detectors, before the examples have theirs.
    """

    names: list[str]

    @property
    def trust(self) -> float: ...

    @property
    def comparer(self) -> Comparer: ...

    @property
    def limits(self) -> Limits: ...

    def describe(self, stats: Stats) -> list[Tensor]: ...

    def traces(self, seen: list[Tensor]) -> list[Trace]:
        """What to search for a change along a recording."""

    def features(self, seen: list[Tensor]) -> Tensor:
        """``(Q, D)``, for other estimators."""

    def channel_evidence(self, seen: list[Tensor], against: Tensor) -> Tensor:
        """``(C,)``: how far each channel of one recording is from the examples ``against``."""


def least_in_each(values: Tensor, groups: Tensor, count: int) -> Tensor:
    """``(..., N)`` to ``(..., count)``, with ``FAR`` for an empty group."""
    least = torch.full_like(values[..., :1], FAR).expand(*values.shape[:-1], count)
    return least.scatter_reduce(-1, groups.expand_as(values), values, "amin")


def without_selves(logs: Tensor) -> Tensor:
    """``(..., N, R)``, with each reference ``FAR`` from itself."""
    return logs.masked_fill(torch.eye(*logs.shape[-2:], dtype=torch.bool), FAR)
