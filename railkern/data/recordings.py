"""Signals with what is known about them."""

from dataclasses import dataclass, replace
from fractions import Fraction

import torch
from torch import Tensor


@dataclass(frozen=True, eq=False)
class Recording:
    """One continuous measurement.

    Attributes:
        x: ``(channels, time)``.
        fs: Samples a second.
        channels: A name for each row of ``x``.
        label: Its class.
        source: Where it came from, for messages.
    """

    x: Tensor
    fs: float
    channels: tuple[str, ...]
    label: str
    source: str

    def resampled(self, fs: float) -> "Recording":
        if fs == self.fs:
            return self
        from scipy.signal import resample_poly

        ratio = Fraction(fs / self.fs).limit_denominator(1000)
        x = resample_poly(self.x.numpy(), *ratio.as_integer_ratio(), axis=-1, padtype="line")
        return replace(self, x=torch.from_numpy(x), fs=fs)
