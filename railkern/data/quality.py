"""Faults of the measurement, as opposed to faults of the machine."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from railkern.data.names import counted
from railkern.data.recordings import Interval, Recording

OVERLOAD = 1e30  # instruments write 9.9e37 and the like for a reading out of range
SHORTEST_DROPOUT = 16  # equal samples in a row
STANDSTILL = 0.1  # of the running machine's RMS, which is 20 dB down
_BLOCKS = 50  # in which the level is followed


def runs_of(flags: Any) -> NDArray[np.intp]:
    """``(runs, 2)``: where each run of true flags starts, and where it has ended."""
    return np.flatnonzero(np.diff(flags, prepend=False, append=False)).reshape(-1, 2)


def mended(recording: Recording) -> Recording:
    """With missing and overloaded samples turned into holes, and noted.

    The holes are filled with each channel's mean, so that filters and sums stay finite.
    """
    x = recording.x.numpy(force=True)
    if x.size == 0 or (x.min() > -OVERLOAD and x.max() < OVERLOAD):
        return recording
    x, is_good, notes = x.copy(), abs(x) < OVERLOAD, []
    for name, row, good in zip(recording.channels, x, is_good, strict=True):
        if not good.any():
            raise ValueError(f"{recording.source}: channel {name} holds no usable value")
        notes += [f"channel {name} {fault}" for fault in _broken_samples(row)]
        row[~good] = row[good].mean()
    holes = [(first, after) for first, after in runs_of(~is_good.all(0)).tolist()]
    return replace(
        recording, x=torch.from_numpy(x), holes=tuple(sorted([*recording.holes, *holes]))
    ).noting(*(f"{note}; the windows that they touch are left out" for note in notes))


def dead_channels(recording: Recording) -> list[str]:
    rows = zip(recording.channels, recording.x.numpy(force=True), strict=True)
    # Most channels show in two samples that they are alive.
    return [name for name, row in rows if row[0] == row[-1] and row.min() == row.max()]


def problems_of(recording: Recording) -> list[str]:
    """Missing and overloaded samples, dead and clipped channels, dropouts and standstill."""
    found = []
    for name, row in zip(recording.channels, recording.x.numpy(force=True), strict=True):
        faults, is_good = list(_broken_samples(row)), abs(row) < OVERLOAD
        good = row if is_good.all() else row[is_good]
        if len(good) and good.min() == good.max():
            faults.append("is constant")
        elif len(good):
            faults += [*_clipping(good), *_dropouts(row, good, recording.fs)]
        found += [f"channel {name} {fault}" for fault in faults]
    if jumps := [first for first, after in recording.holes if first == after]:
        found.append(f"it has {counted(len(jumps), 'gap')}, the first after sample {jumps[0]}")
    return found + [
        f"it is nearly silent, as at a standstill, {_during(*still, recording.fs)}"
        for still in _standstills(recording)[:3]
    ]


def _broken_samples(row: NDArray[Any]) -> Iterator[str]:
    for kind, flags in [("missing", np.isnan(row)), ("overload", abs(row) >= OVERLOAD)]:
        if count := int(flags.sum()):
            first = flags.argmax() + 1
            yield f"has {counted(count, f'{kind} value')}, the first at sample {first}"


def _clipping(values: NDArray[Any]) -> Iterator[str]:
    """A limit piles samples up on one value: far more than on the values next to it."""
    limits, count = [], 0
    for limit, nearest in [(values.min(), np.min), (values.max(), np.max)]:
        at_limit = values == limit
        piled, others = int(at_limit.sum()), values[~at_limit]
        if piled >= 5 and piled > 10 * np.count_nonzero(others == nearest(others)):
            limits.append(f"{limit:.5g}")
            count += piled
    if limits:
        yield f"is clipped at {' and '.join(limits)}, in {count / len(values):.2%} of its samples"


def _dropouts(row: NDArray[Any], good: NDArray[Any], fs: float | None) -> Iterator[str]:
    """Runs of one value, far longer than the channel's other repeats and not at its limits."""
    runs = runs_of(row[1:] == row[:-1])
    lengths, held = runs[:, 1] - runs[:, 0] + 1, row[runs[:, 0]]
    usual = (len(row) - lengths.max(initial=1) + 1) / max(len(row) - int((lengths - 1).sum()), 1)
    is_inside = ((held > good.min()) & (held < good.max())) | (held == 0)
    if len(frozen := runs[(lengths >= SHORTEST_DROPOUT * usual) & is_inside]):
        first, last = frozen[0]
        yield (
            f"has {counted(len(frozen), 'dropout')} in which its value is frozen, "
            f"the first {_during(first, last + 1, fs)}"
        )


def _standstills(recording: Recording) -> list[Interval]:
    """Where most channels are far below their level in the rest of the recording."""
    size = max(recording.x.shape[-1] // _BLOCKS, 32)
    if recording.x.shape[-1] < 4 * size:
        return []
    blocks = recording.x.unfold(-1, size, size)
    levels = (blocks - blocks.mean(-1, keepdim=True)).norm(dim=-1)  # four times as quick as std
    shares = levels / levels.nanquantile(0.9, -1, keepdim=True)
    quiet = runs_of((shares.nanmedian(0).values < STANDSTILL).numpy())
    return [
        (first, after) for first, after in (quiet[quiet[:, 1] - quiet[:, 0] >= 3] * size).tolist()
    ]


def without_standstill(recording: Recording, window: int) -> Recording:
    """With holes where the machine stands still, if a window is left."""
    if not (still := _standstills(recording)):
        return recording
    running = replace(recording, holes=tuple(sorted([*recording.holes, *still])))
    if not any(after - first >= window for first, after in running.stretches()):
        return recording
    return running.noting(f"stands still {_during(*still[0], recording.fs)}, which is left out")


def _during(first: int, after: int, fs: float | None) -> str:
    if fs is None:
        return f"from sample {first + 1} to {after}"
    return f"from {first / fs:.4g} to {after / fs:.4g} s"
