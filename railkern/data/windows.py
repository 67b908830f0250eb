"""Labelled windows over recordings."""

import zlib
from collections.abc import Iterator, Sequence

import torch
from torch import Tensor

from railkern.checks import check_count
from railkern.data.recordings import Recording
from railkern.data.sensors import Sensors


def batch_size(values_in_a_window: int) -> int:
    return min(max(2**20 // values_in_a_window, 1), 256)


def check_length(recording: Recording, window: int) -> None:
    if (samples := longest_stretch(recording)) < window:
        between = " between its gaps and missing values" if recording.holes else ""
        raise ValueError(
            f"{recording.source} has {samples} samples{between}, fewer than one window of {window}"
        )


def longest_stretch(recording: Recording) -> int:
    return max((after - first for first, after in recording.stretches()), default=0)


def window_starts(recording: Recording, length: int, hop: int | None = None) -> Tensor:
    """Where each window begins, ``hop`` apart or end to end, in each unbroken stretch."""
    check_length(recording, length)
    stretches = [
        (first, after) for first, after in recording.stretches() if after - first >= length
    ]
    return torch.cat(
        [torch.arange(first, after - length + 1, hop or length) for first, after in stretches]
    )


def cut(x: Tensor, starts: Tensor, length: int) -> Tensor:
    """From ``(C, time)``, the windows ``(n, C, length)`` that begin at ``starts``."""
    return x.unfold(-1, length, 1).transpose(0, 1).index_select(0, starts)


def default_window(recordings: Sequence[Recording], most: int = 2048) -> int:
    """A power of two, up to ``most`` and about a second, that fits each recording six times."""
    shortest, fs = min(each.x.shape[-1] for each in recordings), recordings[0].fs
    most = min(most, *map(longest_stretch, recordings))
    wanted = min(most, shortest // 6, max(int(1.5 * fs), 128) if fs else most)
    return 1 << max(wanted, 16).bit_length() - 1


class Windows:
    """Windows that never overlap, or span two recordings or a hole. They are cut on demand.

    Args:
        recordings: All with the same channels and rate.
        length: Samples in a window.
        limit: Take at most this many from the start of each recording.

    Attributes:
        classes: The sorted class names.
        labels: ``(N,)``, each window's index into ``classes``.
    """

    def __init__(
        self, recordings: Sequence[Recording], length: int, limit: int | None = None
    ) -> None:
        self.length = check_count("window", length, low=1)
        if not recordings:
            raise ValueError("there are no recordings to take windows from")
        self.channels, self.fs, self.units = Sensors.of(recordings[0])
        self.classes = tuple(sorted({recording.label for recording in recordings}))
        starts, labels, ends, position = [], [], [], 0
        for recording in recordings:
            samples = recording.x.shape[-1]
            if (recording.fs, recording.channels) != (self.fs, self.channels):
                raise ValueError(
                    f"{recording.source} differs from {recordings[0].source} in rate or channels"
                )
            own = window_starts(recording, length)[:limit]
            starts.append(position + own)
            labels.append(torch.full_like(own, self.classes.index(recording.label)))
            ends += [position + after for _, after in recording.stretches()]
            position += samples
        self.labels = torch.cat(labels)
        self._starts, self._ends = torch.cat(starts), torch.tensor(ends)
        self._sources = torch.searchsorted(self._ends, self._starts, right=True)
        self._signal = torch.cat([recording.x for recording in recordings], -1)

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, index: Tensor | slice) -> Tensor:
        """The chosen windows, ``(n, channels, length)``."""
        return self._cut(self._starts[index])

    def shifted(self, index: Tensor, shift: int) -> Tensor:
        """The chosen windows, later by up to ``shift`` samples and still free of overlap.

        All that come from one stretch move together, as far as its end allows.
        """
        starts, sources = self._starts[index], self._sources[index]
        room = self._ends[sources] - self.length - starts
        allowed = torch.full_like(self._ends, shift).scatter_reduce(0, sources, room, "amin")
        return self._cut(starts + allowed[sources])

    def sample(self, count: int = 2048) -> Tensor:
        """At most ``count`` windows, spread evenly over them all, for statistics."""
        return self[:: -(-len(self) // count)]

    def batches(self) -> Iterator[Tensor]:
        """All windows in order, a few megabytes at a time."""
        size = batch_size(len(self.channels) * self.length)
        return (self[start : start + size] for start in range(0, len(self), size))

    def record(self) -> dict[str, object]:
        """Identifies the data, all but surely, for a model file or checkpoint."""
        checksum = zlib.crc32(self.labels.numpy().data, zlib.crc32(self._signal.numpy().data))
        return {"classes": len(self.classes), "data": f"{checksum:08x}"}

    def _cut(self, starts: Tensor) -> Tensor:
        return cut(self._signal, starts, self.length)
