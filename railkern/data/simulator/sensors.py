"""The 58 channels, in the order of the synchrony paper's table."""

from collections.abc import Iterator
from typing import NamedTuple

from railkern.data.simulator.bodies import (
    BOGIES,
    CAR_BODY,
    LEFT,
    RIGHT,
    WHEELSETS,
    Array,
    Body,
    Point,
    X,
    Y,
    Z,
)
from railkern.data.simulator.suspension import healthy

# The std of each sensor's white noise, in its unit.
BODY_NOISE, BOGIE_NOISE, AXLE_BOX_NOISE, DISPLACEMENT_NOISE = 0.002, 0.01, 0.02, 0.005


class Sensor(NamedTuple):
    name: str
    unit: str  # m/s2 or mm
    noise: float
    motion: Array  # (FREEDOMS,), in metres


def _places() -> dict[str, tuple[Body, Point]]:
    ends = {"front": BOGIES[0].x, "middle": 0.0, "rear": BOGIES[1].x}
    places = {f"body_{name}": (CAR_BODY, (x, 0.0, 1.2)) for name, x in ends.items()}
    for n, frame in enumerate(BOGIES):
        front, rear = WHEELSETS[2 * n].x, WHEELSETS[2 * n + 1].x
        places[f"bogie{n + 1}_pos{4 * n + 1}"] = frame, (front, LEFT, frame.height)
        places[f"bogie{n + 1}_pos{4 * n + 4}"] = frame, (rear, RIGHT, frame.height)
        places[f"bogie{n + 1}_middle"] = frame, (frame.x, 0, frame.height)
    for n, wheelset in enumerate(WHEELSETS, 1):
        places[f"axlebox{n}"] = wheelset, (wheelset.x, LEFT, wheelset.height)
        places[f"wheelset{n}"] = wheelset, (wheelset.x, 0, wheelset.height)
    return places


def _sensors() -> Iterator[Sensor]:
    places, suspension = _places(), healthy()

    def accelerometer(place: str, axis: int, noise: float) -> Sensor:
        body, point = places[place]
        return Sensor(f"{place}_acc_{'xyz'[axis]}", "m/s2", noise, body.motion(point, axis))

    def displacement(place: str, axis: int) -> Sensor:
        body, point = places[place]
        return Sensor(
            f"{place}_disp_{'xyz'[axis]}", "mm", DISPLACEMENT_NOISE, body.motion(point, axis)
        )

    on_body, on_bogies = (
        [name for name in places if name.startswith(kind)] for kind in ("body", "bogie")
    )
    for end, axis in [
        ("front", Y),
        ("rear", Y),
        ("middle", Y),
        ("middle", Z),
        ("front", Z),
        ("rear", Z),
    ]:
        yield accelerometer(f"body_{end}", axis, BODY_NOISE)
    yield from (accelerometer(place, axis, BOGIE_NOISE) for place in on_bogies for axis in (Y, Z))
    for n in range(1, 5):
        yield from (accelerometer(f"axlebox{n}", axis, AXLE_BOX_NOISE) for axis in (X, Y, Z))
    yield from (displacement(place, axis) for place in on_body + on_bogies for axis in (Y, Z))
    yield from (displacement(f"wheelset{n}", Y) for n in range(1, 5))
    for element in (
        "coil_spring_1",
        "coil_spring_8",
        "air_spring_1",
        "air_spring_4",
        "yaw_damper_1",
        "yaw_damper_8",
    ):
        yield Sensor(f"{element}_stroke", "mm", DISPLACEMENT_NOISE, suspension[element].stretch)


SENSORS = tuple(_sensors())
CHANNELS = tuple(sensor.name for sensor in SENSORS)
UNITS = tuple(sensor.unit for sensor in SENSORS)
