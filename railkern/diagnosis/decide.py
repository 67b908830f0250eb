"""The one place that gives a label and a confidence. It is all tensors, so it can be exported."""

from enum import IntEnum
from typing import NamedTuple

import torch
from torch import Tensor

from railkern.diagnosis.calibration import Calibration
from railkern.diagnosis.detectors.classes import Comparison
from railkern.diagnosis.detectors.states import CONTRADICTION, Departure

SURE = 0.9
UNTESTED = 0.6  # the most confidence in a case of a kind that the calibration never saw
# Unknown helps little, and a false pass costs much, so each must be this many times likelier than
# not. Otherwise the nearest fault is named, however unsurely, and the nearest healthy class is not.
CLEAR_ODDS = 1.5
ONE_LOOK = 1.12  # a decibel over the limits of a history, which are meant for a run of recordings
STANDSTILL = 20.0  # decibels below the nearest example


class Cause(IntEnum):
    """Why a recording has its label, or has none."""

    MATCH = 0
    NO_MATCH = 1
    LOUDER = 2
    QUIETER = 3
    STANDSTILL = 4
    SENSOR = 5
    GAPS = 6
    TOO_SHORT = 7


class Evidence(NamedTuple):
    """What the detectors found in Q recordings.

    Attributes:
        comparison: With the classes, if there are two or more.
        departure: From the baseline, if that could matter.
        nearest: ``(Q,)``, an example.
        nearest_class: ``(Q,)``, its class.
        rise: ``(Q,)``, decibels above it.
        heights: Each ``(Q,)``, over the limits of a history of one class, if there is one.
        is_long_history: Whether those limits can judge a single recording.
    """

    comparison: Comparison | None
    departure: Departure | None
    nearest: Tensor
    nearest_class: Tensor
    rise: Tensor
    heights: dict[str, Tensor]
    is_long_history: bool


class Doubts(NamedTuple):
    """What the evidence does not cover. Each is a flag, or ``(Q,)`` of them.

    Attributes:
        is_blind: No channel carries a signal.
        lacks_sensor: One is dead, and no others vouch for it.
        has_gaps: Some of the time was not compared.
        is_too_short: Chance alone could hide a fault in it.
        is_untested: It lies outside the speeds, or lacks most of the band, of the examples.
    """

    is_blind: Tensor
    lacks_sensor: Tensor
    has_gaps: Tensor
    is_too_short: Tensor
    is_untested: Tensor


class Decision(NamedTuple):
    """Of Q recordings. Each is ``(Q,)``, but for ``probabilities``.

    Attributes:
        label: An index into the classes, or -1 for none.
        score: How far it is from a match. Above 1 there is none.
        probabilities: ``(Q, classes)``, if it is of one of them.
        rise: Decibels above the nearest example, or above the usual level of its healthy state.
    """

    label: Tensor
    confidence: Tensor
    score: Tensor
    probabilities: Tensor
    cause: Tensor
    nearest: Tensor
    rise: Tensor

    def row(self, n: int) -> "Decision":
        return Decision(*(each[n] for each in self))


def decide(evidence: Evidence, doubts: Doubts, healthy: int, calibration: Calibration) -> Decision:
    """``healthy`` is that class's index, or -1."""
    comparison, departure, nearest, nearest_class, rise, heights, is_long_history = evidence
    is_healthy = nearest_class == healthy
    if comparison is None:
        assert departure is not None
        right = calibration.chance_in_state(departure)
        new, score, probabilities = 1 - right, departure.score, torch.ones_like(right)[:, None]
    else:
        right, other, new = calibration.outcomes(comparison).float().unbind(1)
        odds_against = torch.where(
            is_healthy, CLEAR_ODDS * (new + other) / right, new / (right + other) / CLEAR_ODDS
        )
        score = odds_against.sqrt().sqrt()  # a root that makes it grow about as a distance does
        probabilities = (-calibration.sharpness * comparison.distances).softmax(1).float()

    is_far, is_untested = score > 1, doubts.is_untested
    objections = []
    if departure is not None:
        rise = torch.where(is_healthy, departure.rise, rise)
        excess = departure.score
        if heights and is_long_history:
            height = torch.stack(list(heights.values())).amax(0) / ONE_LOOK
            excess = excess.maximum(height * ~departure.is_louder)
        is_unlike = is_healthy & (excess > 1)
        score = torch.where(is_unlike, score.maximum(excess), score)
        new = torch.where(is_unlike & ~is_far, 0.5, new)
        is_far, is_untested = is_far | is_unlike, is_untested | (is_healthy & departure.is_lone)
        objections = [(Cause.LOUDER, departure.is_louder), (Cause.QUIETER, rise < -CONTRADICTION)]
    objections += [(Cause.GAPS, doubts.has_gaps), (Cause.TOO_SHORT, doubts.is_too_short)]

    # Later causes replace earlier ones. Only a healthy label needs all of the recording behind it.
    cause = torch.full_like(nearest, int(Cause.MATCH))
    for reason, applies in [
        *((reason, is_healthy & flag) for reason, flag in reversed(objections)),
        (Cause.NO_MATCH, is_far),
        (Cause.STANDSTILL, (is_far | is_healthy) & (rise < -STANDSTILL)),
        (Cause.SENSOR, doubts.is_blind | (is_healthy & doubts.lacks_sensor)),
    ]:
        cause = torch.where(applies, int(reason), cause)

    is_named, is_withheld = cause == int(Cause.MATCH), cause > int(Cause.NO_MATCH)
    confidence = torch.where(is_named, right, torch.where(is_withheld, 0.5, new))
    # Far quieter than a fault's example, it may have another gain, or lack that fault.
    is_untested = is_untested | (rise < -CONTRADICTION)
    by_level = 10 ** (rise.abs().clamp_max(100) / 20)
    return Decision(
        label=torch.where(is_named, nearest_class, -1),
        confidence=torch.where(is_untested, confidence.clamp_max(UNTESTED), confidence),
        score=torch.where(is_withheld, score.maximum(by_level).clamp_min(2), score),
        probabilities=probabilities,
        cause=cause,
        nearest=nearest,
        rise=rise,
    )


def is_alarm(label: str | None, healthy: str | None, has_faulty_sensor: bool) -> bool:
    return has_faulty_sensor or label is None or label != healthy
