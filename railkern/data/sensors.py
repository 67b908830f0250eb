"""Bringing recordings to the same channels, units and rate."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import torch

from railkern.data.names import listing, numbered, places_of
from railkern.data.quality import mended
from railkern.data.recordings import SAME_RATE, Recording
from railkern.data.units import factor_between, split_unit, unit_named


class Sensors(NamedTuple):
    """What a model or a set of examples expects of a recording.

    Attributes:
        channels: Their names, in order.
        fs: Samples a second, if that is known.
        units: One for each channel, or ``None`` from a file of format 1, which stored none.
    """

    channels: tuple[str, ...]
    fs: float | None
    units: tuple[str, ...] | None = None

    @classmethod
    def of(cls, recording: Recording) -> "Sensors":
        return cls(recording.channels, recording.fs, recording.units)

    @property
    def is_named(self) -> bool:
        return self.channels != numbered(len(self.channels))

    def conform(self, recording: Recording) -> Recording:
        """With these channels, units and rate. Missing samples become holes."""
        return self._at_rate(self._in_units(mended(self._with_channels(recording))))

    def completed(self, recording: Recording) -> Recording:
        """With a constant in place of each named channel that it lacks, if it has some."""
        lacking = _lacking(recording, self.channels) if recording.is_named and self.is_named else []
        if not 0 < len(lacking) < len(self.channels):
            return recording
        return replace(
            recording.noting(f"lacks channel {listing(lacking)}"),
            x=torch.nn.functional.pad(recording.x, (0, 0, 0, len(lacking))),
            channels=(*recording.channels, *lacking),
            units=(*recording.units, *[""] * len(lacking)),
        )

    def _with_channels(self, recording: Recording) -> Recording:
        if recording.channels == self.channels:
            return recording
        if recording.is_named and self.is_named:
            rows = [recording.row_of(name) for name in self.channels]
            units = tuple(recording.units[row] for row in rows)
            return replace(recording, x=recording.x[rows], channels=self.channels, units=units)
        if len(recording.channels) != len(self.channels):
            raise ValueError(
                f"{recording.source} has {len(recording.channels)} channels, but "
                f"{len(self.channels)} are needed ({listing(self.channels)}), and without names "
                "they cannot be matched; choose them with --channels"
            )
        return replace(recording, channels=self.channels).noting("channels matched by position")

    def _in_units(self, recording: Recording) -> Recording:
        wanted = self.units or tuple(split_unit(name)[1] for name in self.channels)
        factors, changes = [], []
        for name, old, new in zip(self.channels, recording.units, wanted, strict=True):
            try:
                factors.append(factor_between(old, new))
            except ValueError as error:
                raise ValueError(f"{recording.source}: channel {name} {error}") from None
            if factors[-1] != 1:
                changes.append(f"converted from {old} to {new}")
        x = recording.x * torch.tensor(factors)[:, None] if changes else recording.x
        return replace(recording, x=x, units=wanted).noting(*dict.fromkeys(changes))

    def _at_rate(self, recording: Recording) -> Recording:
        if self.fs is None:
            return replace(recording, fs=None)
        if recording.fs is None:
            note = f"states no sample rate: assumed {self.fs:g} Hz"
            return replace(recording, fs=self.fs).noting(note)
        if not math.isclose(self.fs, recording.fs, rel_tol=SAME_RATE):
            recording = recording.noting(f"resampled from {recording.fs:g} to {self.fs:g} Hz")
            if recording.fs and recording.fs < self.fs:
                recording = recording.noting(f"holds nothing above {recording.fs / 2:g} Hz")
        return recording.resampled(self.fs)


def unified(recordings: Sequence[Recording]) -> list[Recording]:
    """On the sensors that they share."""
    sensors, noted = shared_sensors(recordings)
    return list(map(sensors.conform, noted))


def shared_sensors(recordings: Sequence[Recording]) -> tuple[Sensors, list[Recording]]:
    """The channels that all have, the first units stated, and the lowest rate.

    Also the recordings, with a note on each that lacks a channel.
    """
    named = [each for each in recordings if each.is_named]
    everything = list(dict.fromkeys(name for each in named for name in each.channels))
    channels, noted = (named or recordings)[0].channels, []
    for each in recordings:
        if each.is_named and (lacking := _lacking(each, everything)):
            each = each.noting(f"lacks channel {listing(lacking)}, so it is left out of every file")
            if not (shared := tuple(name for name in channels if name not in lacking)):
                raise ValueError(
                    f"{each.source} lacks channel {listing(channels)}: "
                    f"it has {listing(each.channels)}"
                )
            channels = shared
        noted.append(each)

    fs = min((each.fs for each in recordings if each.fs), default=None)
    matched = [Sensors(channels, fs)._with_channels(each) for each in noted]
    stated = zip(*(each.units for each in matched), strict=True)
    units = tuple(next(filter(unit_named, choices), choices[0]) for choices in stated)
    return Sensors(channels, fs, units), noted


def _lacking(recording: Recording, names: Sequence[str]) -> list[str]:
    own = set(recording.channels)
    return [name for name in names if name not in own and not places_of(name, recording.channels)]
