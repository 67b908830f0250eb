"""More training classes, made from the few that there are.

An embedding trained on a dozen classes learns those classes, and little about telling new ones
apart. Each change here is too large for the result to be the same fault, so it makes a new class.
"""

from collections.abc import Sequence
from dataclasses import replace

import torch

from railkern.data.recordings import Recording


def stretched(recordings: Sequence[Recording], factor: float) -> list[Recording]:
    """Every frequency divided by ``factor``, as in a larger or smaller machine."""
    return [
        replace(
            replace(each, fs=1.0).resampled(factor), fs=each.fs, label=f"{each.label} x{factor}"
        )
        for each in recordings
    ]


def mirrored(recordings: Sequence[Recording]) -> list[Recording]:
    """The spectrum turned end for end, by negating every other sample."""

    def mirror(x: torch.Tensor) -> torch.Tensor:
        return (x - x.mean(-1, keepdim=True)) * (1 - 2 * (torch.arange(x.shape[-1]) % 2))

    return [replace(each, x=mirror(each.x), label=f"{each.label} mirrored") for each in recordings]


def swapped(recordings: Sequence[Recording]) -> list[Recording]:
    """The channels in reverse order, which suits sensors of one kind."""
    return [replace(each, x=each.x.flip(0), label=f"{each.label} swapped") for each in recordings]


def with_other_pitches(recordings: list[Recording]) -> list[Recording]:
    """Six classes from each one: three sizes of machine, and their mirror images."""
    sizes = recordings + stretched(recordings, 0.8) + stretched(recordings, 1.25)
    return sizes + mirrored(sizes)
