"""Signals with what is known about them."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction

import torch
from torch import Tensor

from railkern.data.names import listing, numbered, places_of

SAME_RATE = 1e-3  # rates this close, relatively, are one rate
MOST_RESAMPLING = 64

Interval = tuple[int, int]  # of samples, from the first up to but not including the second


@dataclass(frozen=True, eq=False)
class Recording:
    """One measurement.

    Attributes:
        x: ``(channels, time)``.
        fs: Samples a second, or ``None`` if that is unknown.
        channels: A name for each row of ``x``.
        label: Its class, if it has one.
        source: Where it came from, for messages.
        notes: What was assumed or left out on the way.
        units: One for each channel, and empty where it is unknown.
        speed: The machine's, in rpm for a shaft, or ``None`` if that is unknown.
        conditions: Anything else that a manifest or a file's name says, such as its load.
        holes: What no window may touch, in order. An empty one is a jump in time.
    """

    x: Tensor
    fs: float | None
    channels: tuple[str, ...]
    label: str = ""
    source: str = "the signal"
    notes: tuple[str, ...] = ()
    units: tuple[str, ...] = ()
    speed: float | None = None
    conditions: Mapping[str, str] = field(default_factory=dict)
    holes: tuple[Interval, ...] = ()

    def __post_init__(self) -> None:
        if len(self.units) != len(self.channels):
            object.__setattr__(self, "units", ("",) * len(self.channels))

    @property
    def is_named(self) -> bool:
        return self.channels != numbered(len(self.channels))

    def noting(self, *notes: str) -> "Recording":
        return replace(self, notes=(*self.notes, *notes))

    def row_of(self, name: str) -> int:
        rows = places_of(name, self.channels)
        if len(rows) != 1:
            raise ValueError(f"{self.source} lacks channel {name}: it has {listing(self.channels)}")
        return rows[0]

    def with_channels(self, keys: Sequence[str | int]) -> "Recording":
        """Those channels, by name or by place from 1. New names name all of unnamed ones."""
        places = numbered(len(self.channels))
        is_place = [
            str(key) in places and (isinstance(key, int) or key not in self.channels)
            for key in keys
        ]
        if (
            not self.is_named
            and len(keys) == len(places)
            and not any(str(k).isdigit() for k in keys)
        ):
            return replace(self, channels=tuple(map(str, keys)))
        rows = [
            int(k) - 1 if by else self.row_of(str(k)) for k, by in zip(keys, is_place, strict=True)
        ]
        names = tuple(self.channels[row] for row in rows) if self.is_named else numbered(len(rows))
        return replace(
            self, x=self.x[rows], channels=names, units=tuple(self.units[r] for r in rows)
        )

    def stretches(self) -> list[Interval]:
        """The unbroken runs of samples between the holes."""
        found, start = [], 0
        for first, after in (*self.holes, (self.x.shape[-1],) * 2):
            if first > start:
                found.append((start, first))
            start = max(start, after)
        return found

    def part(self, start: int, stop: int) -> "Recording":
        holes = tuple(
            (max(first - start, 0), after - start)
            for first, after in self.holes
            if first < stop and after > start
        )
        return replace(self, x=self.x[:, start:stop], holes=holes)

    def resampled(self, fs: float) -> "Recording":
        if self.fs is None:
            raise ValueError(f"{self.source} cannot be resampled, since its rate is unknown")
        if math.isclose(fs, self.fs, rel_tol=SAME_RATE):
            return replace(self, fs=fs)
        if not 1 / MOST_RESAMPLING <= fs / self.fs <= MOST_RESAMPLING:
            raise ValueError(
                f"{self.source} is at {self.fs:g} Hz, too far from {fs:g} Hz to resample. "
                "If that is not its rate, give the right one with --fs"
            )
        from scipy.signal import resample_poly

        up, down = Fraction(fs / self.fs).limit_denominator(1000).as_integer_ratio()
        mean = self.x.mean(-1, keepdim=True)  # or the filter's ripple would turn it into a tone
        x = resample_poly((self.x - mean).numpy(), up, down, axis=-1, padtype="line")
        reach = math.ceil(10 * max(up / down, 1))  # of SciPy's filter, which smears each hole
        holes = tuple(
            (max(first * up // down - reach, 0), after * up // down + reach)
            for first, after in self.holes
        )
        return replace(self, x=torch.from_numpy(x) + mean, fs=fs, holes=holes)
