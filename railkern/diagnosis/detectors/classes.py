"""Which class a recording is nearest, by all detectors together.

Distances are logarithms of squares, so a difference of 1.4 is a factor of two. Averaged as such, a
view counts by how much nearer it puts one class than another. One in which a recording is far from
every example, as the spectrum is at a new speed, then says little.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from railkern.diagnosis.detectors.protocol import (
    FAR,
    Detector,
    Distances,
    Examples,
    least_in_each,
    without_selves,
)
from railkern.diagnosis.detectors.states import LEAST_RISE

LEAST_SEPARATION = 0.1  # so that a detector that parts no classes still has a voice
ALIKE = 0.2  # classes that lie no further apart than this beyond chance differ only in level
GROSS = 2.0  # an example this much nearer another class than its own is in the wrong one


class Yardsticks(NamedTuple):
    """What the examples show when each is taken as a query. All are medians.

    Attributes:
        spacing: The distance to the nearest other class.
        repeats: To the rest of its own class, or ``by_chance`` if no class has two.
        by_chance: To another take of itself.
    """

    spacing: Tensor
    repeats: Tensor
    by_chance: Tensor


class Comparison(NamedTuple):
    """Of Q recordings with K classes.

    Attributes:
        distances: ``(Q, K)``, to the nearest example of each.
        nearest: ``(Q,)``, the nearest example of all.
        by_chance: ``(Q,)``, the distance at which another take of that one would lie.
        agreement: ``(Q,)``, the weight of the views that put its class first, less the others'.
            It is near 0 where one view has all the say.
        position: ``(Q,)``, between that example, at 1, and halfway to another class, at 0. A
            change of conditions takes a recording further from both, and leaves this as it is.
        confusion: ``(Q,)``, the share of the left-out examples that fell to its class in error. It
            is less for a recording that lies nearer than they did.
    """

    distances: Tensor
    nearest: Tensor
    by_chance: Tensor
    agreement: Tensor
    position: Tensor
    confusion: Tensor
    yardsticks: Yardsticks


class Classes:
    """Weighs each detector by how far it holds the classes apart, beyond their own spread.

    Attributes:
        shares: Of each detector in the distances.
    """

    def __init__(self, detectors: Sequence[Detector], examples: Examples, levels: Tensor) -> None:
        self._comparers = [each.comparer for each in detectors]
        self._examples, self._levels = examples, levels
        self._labels, self._count = examples.labels, int(examples.labels.max()) + 1
        separations = [
            _separation(self._yardsticks(c.weights, c.left_out)) for c in self._comparers
        ]
        says = torch.stack(separations) * torch.tensor([each.trust for each in detectors])
        if examples.folds():
            # The others are for what the spectra miss. Repeats can show that they miss little.
            says[1:] *= (-separations[0]).exp()
        self.shares = says / says.sum()
        self._weights = torch.cat(
            [share * each.weights for share, each in zip(self.shares, self._comparers, strict=True)]
        )
        self._independence = 1 - self._weights.square().sum()

        left_out = _joined([each.left_out for each in self._comparers])
        self._is_twin = self._twins(left_out)
        left_out = self._with_level(left_out, levels)
        self._shown = self._yardsticks(self._weights, left_out)
        self._own, self._others = self._own_and_others(self._weights, left_out.logs)
        self._view_by_view = self._by_class(left_out.logs).exp_()
        self._confusions = self._shares_in_error()

    def compare(self, seen: list[list[Tensor]], windows: Tensor, levels: Tensor) -> Comparison:
        parts = [each.distances(x, windows) for each, x in zip(self._comparers, seen, strict=True)]
        logs, by_chance = self._with_level(_joined(parts), levels)
        mean = _mean(self._weights, logs)
        nearest = mean.argmin(1)
        label, at_nearest = self._labels.gather(0, nearest), nearest[:, None]
        agrees = self._labels[logs.argmin(-1)] == label

        to_nearest = logs.gather(2, at_nearest.expand(len(logs), -1, 1))
        further = self._by_class(logs).exp() - to_nearest.exp()
        positions = (further / self._view_by_view.index_select(1, nearest)).clamp(-1, 1)
        by_chance = _mean(self._weights, by_chance).gather(1, at_nearest)[:, 0]
        reach = (self._shown.repeats - self._shown.by_chance).clamp_min(ALIKE)
        remoteness = ((mean.amin(1) - by_chance) / reach).clamp(0, 1)
        return Comparison(
            distances=self._by_class(mean),
            nearest=nearest,
            by_chance=by_chance,
            confusion=self._confusions.gather(0, label) * remoteness,
            agreement=_mean(self._weights, 2 * agrees.double() - 1) * self._independence,
            position=_mean(self._weights, positions).scatter(1, label[:, None], 1.0).amin(1),
            yardsticks=self._shown,
        )

    def is_borne_out(self) -> Tensor:
        """``(N,)``: whether the rest of an example's class lies nearer than other classes do."""
        return self._own < self._others.amin(1).minimum(self._shown.spacing)

    def mislabelled(self) -> dict[int, int]:
        """Each example that is far from its own class and near another, with that class."""
        is_member = self._labels == torch.arange(self._count)[:, None]
        usual = torch.where(is_member, self._own, torch.nan).nanmedian(1).values[self._labels]
        other, rival = self._others.min(1)
        rows = ((self._own > usual + GROSS) & (other < self._own - GROSS)).nonzero()[:, 0]
        return dict(zip(rows.tolist(), rival[rows].tolist(), strict=True))

    def _shares_in_error(self) -> Tensor:
        """``(K,)``. Two successes are assumed, so that a few examples prove little."""
        other, rival = self._others.min(1)
        has_repeats, is_wrong = self._own < FAR / 2, other < self._own
        chosen = torch.where(is_wrong, rival, self._labels)[has_repeats]
        errors = chosen[is_wrong[has_repeats]].bincount(minlength=self._count)
        return errors / (chosen.bincount(minlength=self._count) + 2)

    def _by_class(self, logs: Tensor) -> Tensor:
        """``(..., n)``, to the first n examples, to ``(..., K)``."""
        return least_in_each(logs, self._labels[: logs.shape[-1]], self._count)

    def _own_and_others(self, weights: Tensor, logs: Tensor) -> tuple[Tensor, Tensor]:
        """From each example to the rest of its class ``(N,)``, and to the others ``(N, K)``."""
        distances = self._by_class(without_selves(_mean(weights, logs)))
        labels = self._labels[:, None]
        return distances.gather(1, labels)[:, 0], distances.scatter(1, labels, FAR)

    def _yardsticks(self, weights: Tensor, left_out: Distances) -> Yardsticks:
        own, others = self._own_and_others(weights, left_out.logs)
        repeats, by_chance = own[own < FAR / 2], _mean(weights, left_out.by_chance).median()
        spacing = others.amin(1).median()
        return Yardsticks(spacing, repeats.median() if len(repeats) else by_chance, by_chance)

    def _twins(self, left_out: Distances) -> Tensor | None:
        """``(K, K)``: the classes that differ in nothing but level, if there are any."""
        _, beyond_chance = self._own_and_others(self._weights, left_out.logs - left_out.by_chance)
        if not (beyond_chance < ALIKE).any():
            return None
        members = [self._labels == k for k in range(self._count)]
        apart = torch.stack([beyond_chance[each].median(0).values for each in members])
        levels = torch.stack([self._levels[each].median() for each in members])
        is_parted = (levels[:, None] - levels).abs() > LEAST_RISE / 2
        is_twin = (apart.maximum(apart.T) < ALIKE) & is_parted
        return is_twin | torch.eye(self._count, dtype=torch.bool) if is_twin.any() else None

    def _with_level(self, found: Distances, levels: Tensor) -> Distances:
        """Among twins, each is moved away by how much worse its level fits than the best one's."""
        if self._is_twin is None:
            return found
        costs = self._by_class((levels[:, None] - self._levels).square()).log1p()
        costs = costs - torch.where(self._is_twin, costs[:, None], FAR).amin(-1)
        return found._replace(logs=found.logs + costs[:, self._labels[: found.logs.shape[-1]]])


def _separation(shown: Yardsticks) -> Tensor:
    return (shown.spacing - shown.repeats.maximum(shown.by_chance)).clamp_min(LEAST_SEPARATION)


def _joined(parts: list[Distances]) -> Distances:
    return parts[0] if len(parts) == 1 else Distances(*map(torch.cat, zip(*parts, strict=True)))


def _mean(weights: Tensor, values: Tensor) -> Tensor:
    """Over the first axis."""
    return (weights.view(-1, *[1] * (values.ndim - 1)) * values).sum(0)
