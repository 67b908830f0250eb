"""Which example a profile matches, if any, and how surely.

The limit for a match comes from the examples: a share of the usual distance between neighbouring
classes, and at least what one class's own recordings differ by. The constants were chosen on
CWRU's fan end with ``bench/diagnosis.py``.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from railkern.diagnosis.profiles import Profiles

SHARE_OF_SPACING = 0.82
SHARPNESS = 14.0  # of the softmax, per limit of distance
ROOM_FOR_VARIETY = 1.25  # times what a class's recordings differ by
ROOM_FOR_DRIFT = 2.5  # with one class, times what its recordings, or their halves, differ by
LEAST_LIMIT = 0.2  # times the scatter of single windows
ROOM_FOR_NOISE = 0.6  # of a comparison's noise, added to the squared limit


class Match(NamedTuple):
    label: str | None
    confidence: float
    score: float
    nearest: int  # an example
    rival: int | None  # the nearest example of another class


class Matcher:
    """Compares profiles with examples, each on its own: no query affects another.

    Args:
        drift: ``(N, P)``, the squared distance between each example's first and second half.
        largest_limit: Classes that lie further apart than this do not widen the limit.
    """

    def __init__(
        self, examples: Profiles, labels: Sequence[str], drift: Tensor, largest_limit: float
    ) -> None:
        self.examples, self.classes = examples, sorted(set(labels))
        self._members = torch.tensor([[label == name for label in labels] for name in self.classes])
        self._window_noise = (
            (examples.noise * examples.windows[:, None]).nanmedian(0).values.nan_to_num(0)
        )

        same = (self._members.T.float() @ self._members.float() > 0)[..., None]
        distances = self._distances(examples)[0]
        distances.diagonal().fill_(torch.inf)
        to_own, to_other = (
            distances.masked_fill(mask, torch.inf).amin(1) for mask in (~same, same)
        )
        variety = to_own[to_own.isfinite().all(-1)]
        limit = (LEAST_LIMIT * self._judged(self._window_noise).sqrt()).clamp_min(1e-4)
        if len(self.classes) == 1:
            limit = limit.maximum(ROOM_FOR_DRIFT * torch.cat([variety, drift.sqrt()]).amax(0))
        else:
            spacing = to_other.T.masked_fill(~self._members, torch.inf).amin(1).median()
            limit = limit.maximum((SHARE_OF_SPACING * spacing).clamp_max(largest_limit))
            if len(variety):
                limit = limit.maximum(ROOM_FOR_VARIETY * variety.median())
        self.limit = limit

    def match(self, queries: Profiles) -> list[Match]:
        distances, noise = self._distances(queries)
        # The more parts are judged, the further the noisiest of them strays.
        room = ROOM_FOR_NOISE * (1 + math.log(len(self.limit)))
        scores = (distances / (self.limit**2 + room * noise).sqrt()).amax(-1)
        by_class, examples = scores[:, None].masked_fill(~self._members, torch.inf).min(-1)
        # Unknown competes as a class at the limit. Noise blurs every score, and so the softmax.
        blur = 1 + (noise / self.limit**2).mean((1, 2))[:, None] / 4
        options = torch.nn.functional.pad(by_class, (0, 1), value=1.0)
        confidences, choices = (-SHARPNESS * options / blur.sqrt()).softmax(-1).max(-1)
        ranked = examples.gather(1, by_class.argsort(dim=1, stable=True)).tolist()
        names = [*self.classes, None]
        return [
            Match(names[choice], confidence, score, order[0], order[1] if len(order) > 1 else None)
            for choice, confidence, score, order in zip(
                choices.tolist(),
                confidences.tolist(),
                by_class.amin(1).tolist(),
                ranked,
                strict=True,
            )
        ]

    def _judged(self, squares: Tensor) -> Tensor:
        """Classes are compared whole. Against one class, each part is judged on its own, so that
        the healthy channels do not dilute a fault in one."""
        return squares if len(self.classes) == 1 else squares.sum(-1, keepdim=True)

    def _distances(self, queries: Profiles) -> tuple[Tensor, Tensor]:
        """``(queries, examples, judged parts)``: distances less what noise adds, and that noise."""
        query_noise, example_noise = (
            torch.where(each.noise.isnan(), self._window_noise, each.noise)
            for each in (queries, self.examples)
        )
        noise = self._judged(query_noise[:, None] + example_noise)
        by_part = (each.vectors.transpose(0, 1) for each in (queries, self.examples))
        raw = torch.cdist(
            next(by_part), next(by_part), compute_mode="donot_use_mm_for_euclid_dist"
        ).permute(1, 2, 0)
        return (self._judged(raw.square()) - noise).clamp_min(0).sqrt(), noise
