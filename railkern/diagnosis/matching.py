"""Which example a profile matches, if any, and how surely.

The limit for a match comes from the examples: a share of the usual distance between neighbouring
classes, and at least what one class's own recordings differ by. The constants were chosen on
CWRU's fan end with ``bench/diagnosis.py``.
"""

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
        drift: ``(N,)``, the squared distance between each example's first and second half.
        largest_limit: Classes that lie further apart than this do not widen the limit.
    """

    def __init__(
        self, examples: Profiles, labels: Sequence[str], drift: Tensor, largest_limit: float
    ) -> None:
        self.examples, self.classes = examples, sorted(set(labels))
        self._members = torch.tensor([[label == name for label in labels] for name in self.classes])
        self._window_noise = (examples.noise * examples.windows).nanmedian().nan_to_num(0)

        same = self._members.T.float() @ self._members.float() > 0
        distances = self._distances(examples)[0].fill_diagonal_(torch.inf)
        to_own, to_other = (
            distances.masked_fill(mask, torch.inf).amin(1) for mask in (~same, same)
        )
        variety = to_own[to_own.isfinite()]
        limits = [LEAST_LIMIT * self._window_noise.sqrt().item(), 1e-4]
        if len(self.classes) == 1:
            limits.append(ROOM_FOR_DRIFT * torch.cat([variety, drift.sqrt()]).max().item())
        else:
            spacing = to_other.masked_fill(~self._members, torch.inf).amin(1).median().item()
            limits.append(min(SHARE_OF_SPACING * spacing, largest_limit))
            if len(variety):
                limits.append(ROOM_FOR_VARIETY * variety.median().item())
        self.limit = max(limits)

    def match(self, queries: Profiles) -> list[Match]:
        distances, noise = self._distances(queries)
        scores = distances / (self.limit**2 + ROOM_FOR_NOISE * noise).sqrt()
        by_class, examples = scores[:, None].masked_fill(~self._members, torch.inf).min(-1)
        # Unknown competes as a class at the limit. Noise blurs every score, and so the softmax.
        blur = 1 + noise.mean(-1, keepdim=True) / self.limit**2 / 4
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

    def _distances(self, queries: Profiles) -> tuple[Tensor, Tensor]:
        """To each example, less what noise alone would add; and that noise, squared."""
        query_noise, example_noise = (
            each.noise.nan_to_num(self._window_noise.item()) for each in (queries, self.examples)
        )
        noise = query_noise[:, None] + example_noise
        raw = torch.cdist(
            queries.vectors, self.examples.vectors, compute_mode="donot_use_mm_for_euclid_dist"
        )
        return (raw.square() - noise).clamp_min(0).sqrt(), noise
