"""The car's seven rigid bodies. x points forward, y left and z up from the rail top; SI units."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]
Point = tuple[float, float, float]

X, Y, Z, ROLL, PITCH, YAW = range(6)
FREEDOMS = 7 * 6
GRAVITY = 9.81
LEFT, RIGHT = 1, -1

BOGIE_SPACING = 17.5
WHEELBASE = 2.5
WHEEL_RADIUS = 0.43


class Body(NamedTuple):
    number: int
    x: float
    height: float  # of the mass centre
    mass: float
    inertia: Point  # in roll, pitch and yaw
    spins: bool = False  # a wheelset's pitch is its spin, which its axle boxes do not follow

    def freedom(self, which: int) -> Array:
        return np.eye(FREEDOMS)[6 * self.number + which]

    def motion(self, point: Point, axis: int) -> Array:
        """``(FREEDOMS,)``: how far a point of this body moves along an axis, for each freedom."""
        lever = np.cross(np.subtract(point, (self.x, 0, self.height)), np.eye(3)[axis])
        row = self.freedom(axis)
        row[6 * self.number + ROLL : 6 * self.number + 6] = lever * (1, not self.spins, 1)
        return row


CAR_BODY = Body(0, 0.0, 1.52, 40_840, (110_200, 1_666_000, 1_572_200))
BOGIES = tuple(
    Body(1 + n, end * BOGIE_SPACING / 2, 0.51, 2280, (1847, 1249, 2280))
    for n, end in enumerate((1, -1))
)
WHEELSETS = tuple(
    Body(3 + n, BOGIES[n // 2].x + end * WHEELBASE / 2, WHEEL_RADIUS, 1901.8, (685, 76, 685), True)
    for n, end in enumerate((1, -1, 1, -1))
)
BODIES = (CAR_BODY, *BOGIES, *WHEELSETS)
AXLE_LOAD = GRAVITY * sum(body.mass for body in BODIES) / 4
