"""Names a bearing's damaged part by the rate at which it knocks."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple, Self

import numpy as np
import torch
from numpy.typing import NDArray

from railkern.data.recordings import Recording
from railkern.data.windows import longest_stretch
from railkern.diagnosis.measure.orders import FEWEST_TURNS, SHORTEST, envelope_power

SLIP = np.linspace(0.97, 1.02, 51)  # of a rate: rollers slip, and stated speeds are seldom exact
SPEED_ERROR = 0.006  # by which the shaft's own lines may lie off their places
HARMONICS = 3
STANDS_OUT = 10.0  # times the power around it. Noise alone all but never gives that in each
LONGEST = 2.0  # seconds in one transform


class Bearing(NamedTuple):
    """The diameters of a roller and of the pitch circle, in one unit, and an angle in degrees."""

    rollers: int
    diameter: float
    pitch: float
    angle: float = 0.0

    @classmethod
    def of(cls, given: str | Sequence[float | str]) -> Self:
        """From ``"16,0.331,2.815,15.17"``, or those numbers."""
        try:
            parts = given.replace(";", ",").split(",") if isinstance(given, str) else given
            rollers, diameter, pitch, angle = [*map(float, parts), *[0.0] * (len(parts) == 3)]
        except ValueError:
            rollers = diameter = pitch = angle = math.nan
        if not (rollers >= 3 and rollers % 1 == 0 and 0 < diameter < pitch and 0 <= angle <= 90):
            raise ValueError(
                "a bearing is ROLLERS,DIAMETER,PITCH,ANGLE, with a roller's diameter below the "
                f"pitch diameter, as in 16,0.331,2.815,15.17; got {given}"
            )
        return cls(int(rollers), diameter, pitch, angle)

    @classmethod
    def listed(cls, facts: Mapping[str, str]) -> Self | None:
        """From a manifest's row: its ``bearing``, or a column for each number."""
        numbers = [facts[name] for name in cls._fields if name in facts]
        if "," in facts.get("bearing", "") or ";" in facts.get("bearing", ""):
            return cls.of(facts["bearing"])
        return cls.of(numbers) if "rollers" in facts else None

    @property
    def orders(self) -> dict[str, float]:
        """Each part's knocks in one turn of the shaft. A roller's flaw strikes both races."""
        ratio = self.diameter / self.pitch * math.cos(math.radians(self.angle))
        return {
            "outer race": self.rollers * (1 - ratio) / 2,
            "inner race": self.rollers * (1 + ratio) / 2,
            "roller": self.pitch / self.diameter * (1 - ratio**2),
            "cage": (1 - ratio) / 2,
        }

    def damaged_part(self, recording: Recording) -> str | None:
        """The one whose first harmonics stand out most, if they do. It needs a rate and a speed."""
        if not (recording.fs and recording.speed):
            return None
        shaft, seconds = recording.speed / 60, longest_stretch(recording) / recording.fs
        if seconds * shaft < FEWEST_TURNS or (lines := envelope_lines(recording)) is None:
            return None
        heights, step = lines
        strengths = {}
        for part, order in self.orders.items():
            # The shaft's own harmonics, which any looseness brings, prove nothing.
            orders = order * SLIP
            clearance = np.maximum(SPEED_ERROR * orders, step / shaft / 2)
            orders = orders[abs(orders - orders.round()) > clearance]
            places = (np.outer(orders, 1 + np.arange(HARMONICS)) * shaft / step).round().astype(int)
            found = np.log(
                heights[:, places[(places[:, 0] > 2) & (places[:, -1] < heights.shape[1])]]
            )
            strengths[part] = np.minimum(found.mean(-1), found[..., 0]).max(initial=0)
        # The outer race's rate is a multiple of the cage's, so the cage wins a near tie.
        if strengths["cage"] > max(strengths["outer race"] - math.log(2), math.log(STANDS_OUT)):
            del strengths["outer race"]
        best = max(strengths, key=strengths.__getitem__)
        return best if strengths[best] > math.log(STANDS_OUT) else None


def envelope_lines(recording: Recording) -> tuple[NDArray[np.float64], float] | None:
    """``(bands, lines)`` of power over that around each, and the Hz or cycles between lines."""
    from scipy.ndimage import median_filter

    length = min(longest_stretch(recording), max(int(LONGEST * (recording.fs or 0)), 8 * SHORTEST))
    if length < SHORTEST:
        return None
    power, padded = envelope_power(recording, length)
    values = power[:, : min(power.shape[1], 4096)].double().numpy() + torch.finfo().tiny
    floor = np.stack([median_filter(row, 101, mode="mirror") for row in values])
    return values / floor, (recording.fs or 1) / padded
