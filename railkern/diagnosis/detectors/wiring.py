"""Faults of coupled sensors themselves: inverted, swapped or drifting."""

from itertools import combinations
from typing import NamedTuple

import torch
from torch import Tensor

from railkern.diagnosis.detectors.prediction import Predictor
from railkern.diagnosis.measure.lagged import LAGS, rearranged

SUSPECTS = 8  # sensors that are tried the other way round, or in one another's places
MOST_MISTAKES = 3
LEAST_GAIN_FROM_A_REPAIR = 0.1  # a wrong repair always makes things worse
LEAST_DRIFT = 0.05  # in a sensor's gain


class Wiring(NamedTuple):
    """For each channel, the row that really holds it, and the sign that it needs."""

    order: list[int]
    signs: list[float]

    def inverted(self, row: int) -> "Wiring":
        return Wiring(
            self.order, [-sign if n == row else sign for n, sign in enumerate(self.signs)]
        )

    def swapped(self, a: int, b: int) -> "Wiring":
        places = [{a: b, b: a}.get(n, n) for n in range(len(self.order))]
        return Wiring([self.order[n] for n in places], [self.signs[n] for n in places])


def likeliest_wiring(predictor: Predictor, covariance: Tensor) -> Wiring:
    """Undoes one mistake at a time, for as long as the sensors then predict one another better."""

    def wired(wiring: Wiring) -> Tensor:
        return rearranged(covariance, wiring.order, torch.tensor(wiring.signs))

    def oddness(wiring: Wiring) -> float:
        logs, gains = predictor.residuals(wired(wiring)[None])
        return float(logs.square().sum() + 4 * gains.square().sum())

    count = len(covariance) // (LAGS + 1)
    wiring = Wiring(list(range(count)), [1.0] * count)
    for _ in range(MOST_MISTAKES):
        ties = predictor.ties(wired(wiring))
        blame = ties.sum(1) ** 2 / ties.diagonal()  # what a change of that sensor alone would save
        suspects = blame.topk(min(SUSPECTS, count)).indices.tolist()
        trials = [wiring.inverted(row) for row in suspects]
        trials += [wiring.swapped(a, b) for a, b in combinations(suspects, 2)]
        best = min(trials, key=lambda trial: float(predictor.ties(wired(trial)).sum()))
        if oddness(best) > (1 - LEAST_GAIN_FROM_A_REPAIR) * oddness(wiring):
            break
        wiring = best
    return wiring


def drifting(gains: Tensor, excused: Tensor) -> dict[int, float]:
    """From log gains ``(C,)``, those that stand out from the others by more than is ``excused``."""
    limit = max(LEAST_DRIFT, 6 * float(gains.abs().median())) + excused
    return {int(row): float(gains[row].exp()) for row in (gains.abs() > limit).nonzero()}
