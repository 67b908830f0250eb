"""Signals with what is known about them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction

import torch
from torch import Tensor

SAME_RATE = 1e-3  # rates this close, relatively, are one rate
MOST_RESAMPLING = 64


def numbered(count: int) -> tuple[str, ...]:
    """The names of channels that have none."""
    return tuple(str(n + 1) for n in range(count))


def name_key(name: str) -> str:
    """What is compared when channels are matched by name."""
    return " ".join(name.casefold().split())


def listing(names: Sequence[str], most: int = 8) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")


@dataclass(frozen=True, eq=False)
class Recording:
    """One continuous measurement.

    Attributes:
        x: ``(channels, time)``.
        fs: Samples a second, or ``None`` if that is unknown.
        channels: A name for each row of ``x``.
        label: Its class, if it has one.
        source: Where it came from, for messages.
        notes: What was assumed or left out on the way.
    """

    x: Tensor
    fs: float | None
    channels: tuple[str, ...]
    label: str = ""
    source: str = "the signal"
    notes: tuple[str, ...] = ()

    @property
    def is_named(self) -> bool:
        return self.channels != numbered(len(self.channels))

    def noting(self, note: str) -> "Recording":
        return replace(self, notes=(*self.notes, note))

    def resampled(self, fs: float) -> "Recording":
        if self.fs is None:
            raise ValueError(f"{self.source} cannot be resampled, since its rate is unknown")
        if math.isclose(fs, self.fs, rel_tol=SAME_RATE):
            return replace(self, fs=fs)
        if not 1 / MOST_RESAMPLING <= fs / self.fs <= MOST_RESAMPLING:
            raise ValueError(
                f"{self.source} is at {self.fs:g} Hz, too far from {fs:g} Hz to resample"
            )
        from scipy.signal import resample_poly

        up, down = Fraction(fs / self.fs).limit_denominator(1000).as_integer_ratio()
        mean = self.x.mean(-1, keepdim=True)  # or the filter's ripple would turn it into a tone
        x = resample_poly((self.x - mean).numpy(), up, down, axis=-1, padtype="line")
        return replace(self, x=torch.from_numpy(x) + mean, fs=fs)

    def broken_samples(self) -> str | None:
        """Says where the first NaN or infinity is, if there is one."""
        if self.x.sum().isfinite() or (broken := ~self.x.isfinite()).sum() == 0:
            return None
        row = int(broken.any(-1).nonzero()[0])
        return (
            f"channel {self.channels[row]} has {int(broken[row].sum())} missing, NaN or infinite "
            f"values, the first at sample {int(broken[row].byte().argmax()) + 1}"
        )

    def dead_channels(self) -> list[str]:
        low, high = self.x.aminmax(dim=-1)
        return [
            name for name, dead in zip(self.channels, (low == high).tolist(), strict=True) if dead
        ]

    def row_of(self, name: str) -> int:
        keys = list(map(name_key, self.channels))
        if name_key(name) not in keys:
            raise ValueError(f"{self.source} lacks channel {name}: it has {listing(self.channels)}")
        return keys.index(name_key(name))

    def conformed(self, channels: tuple[str, ...], fs: float | None) -> "Recording":
        """With these channels in this order, at this rate, and every value finite."""
        matched = self._with_channels(channels)
        if problem := matched.broken_samples():
            raise ValueError(f"{self.source}: {problem}")
        if fs is None:
            return replace(matched, fs=None)
        if self.fs is None:
            return replace(matched, fs=fs).noting(f"states no sample rate: assumed {fs:g} Hz")
        if not math.isclose(fs, self.fs, rel_tol=SAME_RATE):
            matched = matched.noting(f"resampled from {self.fs:g} to {fs:g} Hz")
            if self.fs < fs:
                matched = matched.noting(f"holds nothing above {self.fs / 2:g} Hz")
        return matched.resampled(fs)

    def _with_channels(self, channels: tuple[str, ...]) -> "Recording":
        if channels == self.channels:
            return self
        if not self.is_named or channels == numbered(len(channels)):
            if len(channels) != len(self.channels):
                raise ValueError(
                    f"{self.source} has {len(self.channels)} channels, but {len(channels)} are "
                    f"needed ({listing(channels)}), and without names they cannot be matched"
                )
            return replace(self, channels=channels).noting("channels matched by position")
        return replace(self, x=self.x[list(map(self.row_of, channels))], channels=channels)


def unified(recordings: Sequence[Recording]) -> list[Recording]:
    """On the channels that all of them have, and at the lowest rate that any of them states."""
    named = [each for each in recordings if each.is_named]
    everything = {name_key(name): name for each in named for name in each.channels}
    channels, noted = (named or recordings)[0].channels, []
    for each in recordings:
        keys = set(map(name_key, each.channels))
        if each.is_named and (
            lacking := [name for key, name in everything.items() if key not in keys]
        ):
            each = each.noting(f"lacks channel {listing(lacking)}, so it is left out of every file")
            shared = tuple(name for name in channels if name_key(name) in keys)
            if not shared:
                raise ValueError(
                    f"{each.source} lacks channel {listing(channels)}: "
                    f"it has {listing(each.channels)}"
                )
            channels = shared
        noted.append(each)
    fs = min((each.fs for each in recordings if each.fs), default=None)
    return [each.conformed(channels, fs) for each in noted]
