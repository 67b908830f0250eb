"""How far each view may move within one state of a machine.

Healthy is several states, one for each speed and load. Each has its own spread, so an example of
one state never loosens the limit of another. Every view and every channel is tested on its own,
so that none dilutes a fault in another.
"""

import math
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import max_pool1d

from railkern.diagnosis.detectors.protocol import Examples, Excess, without_selves
from railkern.diagnosis.detectors.views import Viewed

ROOM_FOR_REPEATS = 1.4  # times what a state's examples usually differ by
TIGHTEST = 0.2  # of a view's tolerance, however alike those are
MANY = 8  # examples, among which most may be expected to have a mate
DEVIATIONS = 5  # by which chance may raise a single band


class Tolerances:
    """The :class:`Limits` of some views."""

    def __init__(self, viewed: Sequence[Viewed], examples: Examples) -> None:
        rows = examples.baseline
        self._viewed = [Viewed(view, vectors[rows], noise[rows]) for view, vectors, noise in viewed]
        self._windows, count = examples.windows[rows], int((rows < examples.references).sum())
        self._priors = [torch.full((len(rows),), each.view.tolerance**2) for each in viewed]

        gaps = [_mean_squares(each.vectors[:count], each.vectors) for each in self._viewed]
        apart = without_selves(self._scores(gaps, self._priors, self._windows[:count]).T)
        self.is_mate = apart <= 1
        self._tolerances = [
            _own_tolerance(gap.amax(-1).T, self.is_mate, prior)
            for gap, prior in zip(gaps, self._priors, strict=True)
        ]
        # Another state may lie as far from these as they do from one another.
        is_other = ~self.is_mate & ~torch.eye(*apart.shape, dtype=torch.bool)
        to_other_state = apart.masked_fill(~is_other, torch.inf).amin(1)
        is_lone = ~self.is_mate.any(1) | (len(rows) < MANY)
        steps = to_other_state[to_other_state.isfinite() & is_lone]
        self.step = float(steps.median()) if len(steps) else 1.0

    def excess(self, seen: list[Tensor], windows: Tensor) -> Excess:
        gaps = [_mean_squares(x, e.vectors) for x, e in zip(seen, self._viewed, strict=True)]
        scores = self._scores(gaps, self._tolerances, windows)
        peak = self._peak(seen, windows, scores.argmin(1))
        surprise = self._scores(gaps, self._priors, windows).amin(1).maximum(peak) / self.step
        return Excess(scores.maximum(peak[:, None]), surprise)

    def bluntness(self, windows: Tensor) -> Tensor:
        ratios = [
            self._limit(each, prior, windows)
            / self._limit(each, prior, self._windows.amax(0, keepdim=True))
            for each, prior in zip(self._viewed, self._priors, strict=True)
        ]
        return torch.stack([each.mean((1, 2)) for each in ratios]).mean(0)

    def _scores(self, gaps: list[Tensor], tolerances: list[Tensor], windows: Tensor) -> Tensor:
        """``(Q, H)``: the largest difference in any view and part, over its limit."""
        ratios = [
            (gap / self._limit(each, tolerance, windows)).amax(-1)
            for each, gap, tolerance in zip(self._viewed, gaps, tolerances, strict=True)
        ]
        return torch.stack(ratios).amax(0).sqrt()

    def _limit(self, viewed: Viewed, tolerance: Tensor, windows: Tensor) -> Tensor:
        """``(Q, H, parts)``, as a mean square."""
        _, parts, size = viewed.vectors.shape
        noise = viewed.noise * self._chance(windows)[..., None] + 2 * viewed.view.least_noise**2
        # The fewer the values and the more the parts, the further chance takes the worst.
        room = (1 + 3 * math.sqrt(math.log(8 * parts) / size)) ** 2
        return tolerance[:, None] + room * noise

    def _chance(self, windows: Tensor) -> Tensor:
        """``(Q, H)``, in one window's noise. A query is held to no more than an example shows."""
        return 1 / windows[:, None].minimum(self._windows) + 1 / self._windows

    def _peak(self, seen: list[Tensor], windows: Tensor, nearest: Tensor) -> Tensor:
        """``(Q,)``: the largest rise in any one band, over its limit. Lines may move by a band."""
        ratios, chance = [torch.zeros_like(windows)], self._chance(windows)
        for (view, vectors, noise), x in zip(self._viewed, seen, strict=True):
            if view.peak is not None:
                ceiling = max_pool1d(vectors[nearest], 3, 1, 1)
                variance = noise[nearest] * chance.gather(1, nearest[:, None])
                limit = (view.peak**2 + DEVIATIONS**2 * variance).sqrt()
                ratios.append(((x - ceiling).amax(-1) / limit).amax(-1))
        return torch.stack(ratios).amax(0)


def _mean_squares(a: Tensor, b: Tensor) -> Tensor:
    """``(Q, parts, D)`` and ``(N, parts, D)`` to ``(Q, N, parts)``."""
    centre = b.mean(0)
    a, b = (a - centre).transpose(0, 1), (b - centre).transpose(0, 1)
    squares = a.square().sum(-1)[..., None] - 2 * a @ b.mT + b.square().sum(-1)[:, None]
    return squares.clamp_min(0).permute(1, 2, 0) / a.shape[-1]


def _own_tolerance(gaps: Tensor, is_mate: Tensor, prior: Tensor) -> Tensor:
    """A state with three examples or more shows its own spread, which replaces the prior."""
    to_nearest = gaps.masked_fill(~is_mate, torch.inf).amin(1)[: is_mate.shape[1]]
    usual = torch.where(is_mate, to_nearest, torch.nan).nanmedian(1).values
    own = (ROOM_FOR_REPEATS**2 * usual).clamp(TIGHTEST**2 * prior, ROOM_FOR_REPEATS**2 * prior)
    return torch.where(is_mate.sum(1) >= 2, own, prior)
