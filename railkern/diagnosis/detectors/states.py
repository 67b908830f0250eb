"""Whether a recording is in one of the baseline's states, by every detector and by its level."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from railkern.diagnosis.detectors.protocol import Limits

LEAST_RISE = 3.0  # decibels above a state's level, which is 40% in amplitude
CONTRADICTION = 12.0  # decibels between two recordings that are otherwise alike
MOST_STEPS = 2.0  # from a state, where examples of faults have their say too


class Departure(NamedTuple):
    """Of Q recordings from the nearest state. Each is ``(Q,)``.

    Attributes:
        nearest: That state's example.
        score: The largest difference from it, over its limit.
        steps: That difference, over the one between one state and the next.
        surprise: The same again, whatever the state's own spread.
        rise: Decibels above the state's usual level.
        is_louder: Whether that is more than the state allows.
        is_lone: Whether no other example of the baseline bears that one out.
    """

    nearest: Tensor
    score: Tensor
    steps: Tensor
    surprise: Tensor
    rise: Tensor
    is_louder: Tensor
    is_lone: Tensor


class States:
    """The baseline's examples, in groups of like ones.

    Args:
        rows: Those examples.
        levels: ``(H,)``, theirs, in decibels.
        is_borne_out: ``(H,)``, which of them are known to be of their class, mates or not.
        shares: Each detector's say in telling the classes apart, if there are others.

    Attributes:
        is_lone: ``(H,)``, as in :class:`Departure`.
        offsets: ``(H,)``, each one's decibels above the examples that it is like.
    """

    def __init__(
        self,
        limits: Sequence[Limits],
        rows: Tensor,
        levels: Tensor,
        is_borne_out: Tensor,
        shares: Tensor | None,
    ) -> None:
        self._limits, self._rows = limits, rows
        self._steps, self._is_alone = torch.tensor([each.step for each in limits]), shares is None
        if shares is not None:
            # One that sees no fault of this machine may be seeing conditions, so it must see more.
            self._steps *= 2 - shares
        is_mate = torch.stack([each.is_mate for each in limits]).all(0)
        self.is_lone = ~is_mate.any(1) & ~is_borne_out

        of_mates = torch.where(is_mate, levels[: is_mate.shape[1]], torch.nan)
        own = torch.cat([levels[:, None], of_mates], 1)
        self._usual = own.nanmedian(1).values  # the lower of two, which is the safer limit
        offsets = own - self._usual[:, None]
        credible = offsets.masked_fill(offsets > CONTRADICTION, torch.nan).nan_to_num(0).amax(1)
        fence = 2.5 * 1.48 * offsets.abs().nanmedian(1).values  # 2.5 standard deviations
        has_spread = is_mate.sum(1) >= 4
        self._allowed = torch.where(has_spread, fence.clamp_min(LEAST_RISE), credible + LEAST_RISE)
        self.offsets = offsets[:, 0]

    def departure(self, seen: list[list[Tensor]], windows: Tensor, levels: Tensor) -> Departure:
        found = [each.excess(x, windows) for each, x in zip(self._limits, seen, strict=True)]
        by_detector = torch.stack([each.scores for each in found])
        scores, steps = by_detector.amax(0), (by_detector / self._steps[:, None, None]).amax(0)
        rises = levels[:, None] - self._usual
        # Of the states that it could be in, one that allows its level is preferred.
        is_louder, reach = rises > self._allowed, scores if self._is_alone else steps / MOST_STEPS
        is_off = is_louder | (rises < -CONTRADICTION)
        nearest = torch.where(is_off, reach.clamp_min(1) + reach / 1000, reach).argmin(1)

        def at_nearest(values: Tensor) -> Tensor:
            return values.gather(1, nearest[:, None])[:, 0]

        return Departure(
            nearest=self._rows.gather(0, nearest),
            score=at_nearest(reach),
            steps=at_nearest(steps),
            surprise=torch.stack([each.surprise for each in found]).amax(0),
            rise=at_nearest(rises),
            is_louder=at_nearest(is_louder),
            is_lone=self.is_lone.gather(0, nearest),
        )

    def bluntness(self, windows: Tensor) -> Tensor:
        return torch.stack([each.bluntness(windows) for each in self._limits]).amax(0)
