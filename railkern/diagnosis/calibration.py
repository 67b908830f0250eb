"""The coefficients that turn distances into chances. ``python -m bench.calibrate`` fits them."""

import json
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor

from railkern.diagnosis.detectors.classes import Comparison
from railkern.diagnosis.detectors.states import Departure

TABLE = Path(__file__).with_name("calibration.json")
LEAST_GAP = 0.2  # between two distances, for their ratio to mean anything
REACH = 3.0  # of a difference of distances. No machine has shown what lies beyond it


class Calibration(NamedTuple):
    """Logistic models, each as the log odds that a unit of each sign is worth.

    Attributes:
        right: That the nearest class is the true one, against the class being new.
        other: That another known class is, against the same.
        in_state: That a recording is of the baseline's class.
        sharpness: For one known class against another, of a unit of distance.
    """

    right: dict[str, float]
    other: dict[str, float]
    in_state: dict[str, float]
    sharpness: float

    def outcomes(self, comparison: Comparison) -> Tensor:
        """``(Q, 3)``: the chances of the nearest class, of another, and of a new one."""
        signs = signs_of_class(comparison)
        right, other = _log_odds(self.right, signs), _log_odds(self.other, signs)
        right, other, new = torch.stack([right, other, torch.zeros_like(right)]).softmax(0)
        # The examples' own mistakes are evidence that no fit to other machines has.
        mistaken = right * comparison.confusion
        return torch.stack([right - mistaken, other + mistaken, new], 1)

    def chance_in_state(self, departure: Departure) -> Tensor:
        return _log_odds(self.in_state, signs_of_state(departure)).sigmoid()


def signs_of_class(comparison: Comparison) -> dict[str, Tensor]:
    """What tells whether the nearest class is right. Each is ``(Q,)``."""
    first, second = comparison.distances.topk(2, largest=False).values.unbind(1)
    spacing, _, by_chance = comparison.yardsticks
    lead = (second - first) / (second - comparison.by_chance).clamp_min(LEAST_GAP)
    within = (spacing - first).clamp(0, REACH)
    resolution = (spacing - by_chance).clamp_min(0) + LEAST_GAP
    return {
        "constant": torch.ones_like(first),
        # 0 if the two nearest classes tie, and 1 if the first is as near as another take.
        "lead": lead.clamp_max(1.5),
        "position": comparison.position,
        "within spacing": within,
        "position within spacing": comparison.position * within,
        "log resolution": resolution.log().expand_as(first),
        "agreement": comparison.agreement,
    }


def signs_of_state(departure: Departure) -> dict[str, Tensor]:
    return {
        "constant": torch.ones_like(departure.score),
        "log steps": departure.steps.log().clamp(-REACH, REACH),
        "log surprise": departure.surprise.log().clamp(-REACH, REACH),
    }


def _log_odds(coefficients: dict[str, float], signs: dict[str, Tensor]) -> Tensor:
    chosen = torch.stack([signs[name] for name in coefficients], 1)
    return chosen @ torch.tensor(list(coefficients.values()), dtype=chosen.dtype)


FITTED = Calibration(**json.loads(TABLE.read_text(encoding="utf-8")))
