"""How much of a recording was measured. Only what was measured can be passed as healthy."""

from typing import NamedTuple

from torch import Tensor

from railkern.data.recordings import Recording

BLIP = 32  # samples that may be lost unnoticed, besides a thousandth of them all
SILENCE = 1e-10  # of a channel's power elsewhere. No sensor that works has such a range


class Coverage(NamedTuple):
    """What the statistics of a recording's N stretches rest on.

    Attributes:
        time: The share of its samples that lie in a window.
        is_whole: Whether it lacks no more than a few lost samples can cost.
        band: The share of the examples' frequencies that it holds in full.
        is_silent: ``(N, C)``, where a channel is constant.
    """

    time: float
    is_whole: bool
    band: float
    is_silent: Tensor

    @classmethod
    def of(cls, recording: Recording, window: int, band: float, energy: Tensor) -> "Coverage":
        """``energy`` ``(N, C)`` is each channel's power in each stretch."""
        samples = recording.x.shape[-1]
        runs = [after - first for first, after in recording.stretches()]
        measured = sum(run for run in runs if run >= window)
        # One lost sample near an end cuts off a run that is too short for a window.
        cut_off = max((run for run in runs if run < window), default=0)
        is_whole = samples - measured - cut_off <= BLIP + samples / 1000
        return cls(measured / samples, is_whole, band, silent_in(energy))

    def dead(self, first: int = 0, after: int | None = None) -> frozenset[int]:
        """The channels that are constant in any of those stretches."""
        return _where(self.is_silent[first:after].any(0))

    def dead_throughout(self) -> frozenset[int]:
        return _where(self.is_silent.all(0))


def silent_in(energy: Tensor) -> Tensor:
    return energy <= SILENCE * energy.amax(0)


def _where(flags: Tensor) -> frozenset[int]:
    return frozenset(n for n, flag in enumerate(flags.tolist()) if flag)
