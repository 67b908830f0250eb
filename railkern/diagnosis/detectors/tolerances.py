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
    """The :class:`Limits` of some views. Their P parts lie side by side, as mean squares."""

    def __init__(self, viewed: Sequence[Viewed], examples: Examples) -> None:
        rows = examples.baseline
        self._viewed = [Viewed(view, vectors[rows], noise[rows]) for view, vectors, noise in viewed]
        self._windows, count = examples.windows[rows], int((rows < examples.references).sum())
        self._centres = [each.vectors.mean(0) for each in self._viewed]
        self._centred = self._about_centres([each.vectors for each in self._viewed])
        self._squares = _mean_squares(self._centred)

        parts = [each.vectors.shape[1] for each in viewed]
        settings = [
            (v.tolerance**2, 2 * v.least_noise**2, _room_for_chance(x)) for v, x, _ in viewed
        ]
        priors, least, room = torch.tensor(settings).repeat_interleave(torch.tensor(parts), 0).T
        self._noise = room * torch.cat([each.noise for each in self._viewed], 1)
        self._priors = priors + room * least

        gaps = self._gaps([each.vectors[:count] for each in self._viewed])
        apart = without_selves(self._scores(gaps, self._priors, self._windows[:count]).T)
        self.is_mate = apart <= 1
        own = [
            _own_tolerance(gap.amax(-1).T, self.is_mate, each.view.tolerance**2).expand(-1, size)
            for gap, each, size in zip(gaps.split(parts, -1), viewed, parts, strict=True)
        ]
        self._tolerances = torch.cat(own, 1) + room * least
        # Another state may lie as far from these as they do from one another.
        is_other = ~self.is_mate & ~torch.eye(*apart.shape, dtype=torch.bool)
        to_other_state = apart.masked_fill(~is_other, torch.inf).amin(1)
        is_lone = ~self.is_mate.any(1) | (len(rows) < MANY)
        steps = to_other_state[to_other_state.isfinite() & is_lone]
        self.step = float(steps.median()) if len(steps) else 1.0

    def excess(self, seen: list[Tensor], windows: Tensor) -> Excess:
        gaps = self._gaps(seen)
        scores = self._scores(gaps, self._tolerances, windows)
        peak = self._peak(seen, windows, scores.argmin(1))
        surprise = self._scores(gaps, self._priors, windows).amin(1).maximum(peak) / self.step
        return Excess(scores.maximum(peak[:, None]), surprise)

    def bluntness(self, windows: Tensor) -> Tensor:
        longest = self._limits(self._priors, self._windows.amax(0, keepdim=True))
        return (self._limits(self._priors, windows) / longest).mean((1, 2))

    def _about_centres(self, vectors: list[Tensor]) -> list[Tensor]:
        """Each ``(n, parts, D)`` to ``(parts, n, D)``."""
        return [(x - c).transpose(0, 1) for x, c in zip(vectors, self._centres, strict=True)]

    def _gaps(self, seen: list[Tensor]) -> Tensor:
        """``(Q, H, P)``."""
        centred = self._about_centres(seen)
        products = [x @ y.mT / x.shape[-1] for x, y in zip(centred, self._centred, strict=True)]
        squares = _mean_squares(centred)[:, None] + self._squares
        return (squares - 2 * torch.cat(products).permute(1, 2, 0)).clamp_min(0)

    def _scores(self, gaps: Tensor, tolerances: Tensor, windows: Tensor) -> Tensor:
        """``(Q, H)``: the largest difference in any part, over its limit."""
        return (gaps / self._limits(tolerances, windows)).amax(-1).sqrt()

    def _limits(self, tolerances: Tensor, windows: Tensor) -> Tensor:
        return tolerances + self._noise * self._chance(windows)[..., None]

    def _chance(self, windows: Tensor) -> Tensor:
        """``(Q, H)``, in one window's noise. A query is held to no more than an example shows."""
        return windows[:, None].minimum(self._windows).reciprocal() + self._windows.reciprocal()

    def _peak(self, seen: list[Tensor], windows: Tensor, nearest: Tensor) -> Tensor:
        """``(Q,)``: the largest rise in any one band, over its limit. Lines may move by a band."""
        largest, chance = (
            torch.zeros_like(windows),
            self._chance(windows).gather(1, nearest[:, None]),
        )
        for (view, vectors, noise), x in zip(self._viewed, seen, strict=True):
            if view.peak is not None:
                ceiling = max_pool1d(vectors[nearest], 3, 1, 1)
                limit = (view.peak**2 + DEVIATIONS**2 * noise[nearest] * chance).sqrt()
                largest = largest.maximum(((x - ceiling).amax(-1) / limit).amax(-1))
        return largest


def _mean_squares(centred: list[Tensor]) -> Tensor:
    """``(n, P)``."""
    return torch.cat([x.square().mean(-1) for x in centred]).T


def _room_for_chance(vectors: Tensor) -> float:
    """The fewer the values and the more the parts, the further chance takes the worst."""
    _, parts, size = vectors.shape
    return (1 + 3 * math.sqrt(math.log(8 * parts) / size)) ** 2


def _own_tolerance(gaps: Tensor, is_mate: Tensor, prior: float) -> Tensor:
    """``(H, 1)``. A state with three examples or more shows its own spread, and needs no prior."""
    to_nearest = gaps.masked_fill(~is_mate, torch.inf).amin(1)[: is_mate.shape[1]]
    usual = torch.where(is_mate, to_nearest, torch.nan).nanmedian(1).values
    own = (ROOM_FOR_REPEATS**2 * usual).clamp(TIGHTEST**2 * prior, ROOM_FOR_REPEATS**2 * prior)
    return torch.where(is_mate.sum(1) >= 2, own, prior)[:, None]
