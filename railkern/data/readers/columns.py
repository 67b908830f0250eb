"""What every format is read into, and the one way from there to a recording."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from railkern.data.readers import clocks, limits
from railkern.data.recordings import SAME_RATE, Recording, listing, name_key, numbered


class Column(NamedTuple):
    name: str  # may be empty
    values: NDArray[Any]
    fs: float | None = None


@dataclass
class Table:
    """A file's columns, its sample rate if it states one, and what reading it left out."""

    columns: list[Column]
    fs: float | None = None
    notes: list[str] = field(default_factory=list)


def table_of_array(array: NDArray[Any], names: Sequence[str] | None = None) -> Table:
    """Time is the longer axis, unless ``names`` counts the channels."""
    limits.check_values(array.size)
    if array.dtype.names:
        return Table([Column(name, array[name].ravel()) for name in array.dtype.names])
    matrix = np.atleast_2d(array.squeeze())
    if matrix.ndim > 2:
        raise ValueError(
            f"an array must be (channels, time) or (time, channels), got {array.shape}"
        )
    if names is not None and len(names) not in matrix.shape:
        raise ValueError(f"{len(names)} channel names do not fit an array of shape {array.shape}")
    if names is None and matrix.shape[0] == matrix.shape[1] > 1:
        raise ValueError(f"either axis of the square array {array.shape} could be time")
    flipped = matrix.shape[0] > matrix.shape[1] if names is None else len(matrix) != len(names)
    rows = matrix.T if flipped else matrix
    limits.check_channels(len(rows))
    return Table(list(map(Column, names or [""] * len(rows), rows)))


def to_recording(
    table: Table, source: str, fs: float | None, wanted: Sequence[str] | None
) -> Recording:
    notes, stated, signals = list(table.notes), table.fs, []
    for position, column in enumerate(table.columns):
        title = column.name or f"column {position + 1}"
        if clocks.is_clock(column.name, column.values):
            rate, remarks = clocks.rate_of(title, column.values)
            stated, notes = (
                stated or rate,
                [*notes, f"{title} is time or an index, not a channel", *remarks],
            )
        elif column.values.dtype.kind == "c":
            raise ValueError(f"{title} is complex, and a recording must be real")
        elif column.values.dtype.kind in "fiub":
            signals.append(column)
        else:
            notes.append(f"{title} is not numbers, and is left out")
    signals = _chosen(_named(signals), wanted)
    if len({(len(column.values), column.fs) for column in signals}) > 1:
        kinds = [
            f"{c.name} ({len(c.values)} samples{f' at {c.fs:g} Hz' if c.fs else ''})"
            for c in signals
        ]
        raise ValueError(
            f"its channels differ in length or rate; choose among {listing(kinds)} with --channels"
        )

    stated = signals[0].fs or stated
    if stated is not None and not 0 < stated < math.inf:
        raise ValueError(f"it states a sample rate of {stated}")
    if stated and fs and not math.isclose(stated, fs, rel_tol=SAME_RATE):
        notes.append(f"states {stated:g} Hz, which is used in place of the {fs:g} Hz given")
    names = tuple(column.name for column in signals)
    return Recording(
        _stacked(signals, notes), stated or fs, names, source=source, notes=tuple(notes)
    )


def _named(signals: list[Column]) -> list[Column]:
    if not signals or len(signals[0].values) < 2:
        raise ValueError("it holds no signal: no column of two or more numbers that is not time")
    limits.check_channels(len(signals))
    limits.check_values(sum(len(column.values) for column in signals))
    numbers = numbered(len(signals))
    return [
        c._replace(name=c.name.strip() or number)
        for c, number in zip(signals, numbers, strict=True)
    ]


def _chosen(signals: list[Column], wanted: Sequence[str] | None) -> list[Column]:
    """``wanted`` picks channels by name or number, or names all those of a file that has none."""
    names = tuple(column.name for column in signals)
    by_key = dict(zip(numbered(len(signals)), signals, strict=True))
    by_key |= {name_key(column.name): column for column in signals}
    missing = [name for name in wanted or () if name_key(name) not in by_key]
    is_named = names != numbered(len(names))
    if missing and wanted and not is_named and len(wanted) == len(signals):
        signals = [c._replace(name=name) for c, name in zip(signals, wanted, strict=True)]
    elif missing:
        raise ValueError(f"it lacks channel {listing(missing)}: it has {listing(names)}")
    elif wanted:
        signals = [by_key[name_key(name)] for name in wanted]
        if not is_named:
            signals = [
                c._replace(name=n) for c, n in zip(signals, numbered(len(signals)), strict=True)
            ]
    name, count = Counter(name_key(column.name) for column in signals).most_common(1)[0]
    if count > 1:
        raise ValueError(f"{count} channels are called {name}; choose by number with --channels")
    return signals


def _stacked(signals: list[Column], notes: list[str]) -> torch.Tensor:
    x = np.empty((len(signals), len(signals[0].values)), np.float32)
    for row, (name, values, _) in zip(x, signals, strict=True):
        with np.errstate(all="ignore"):
            row[:] = values
            is_blurred = values.dtype != np.float32 and abs(row[0]) > 1e4 * np.ptp(row)
            if is_blurred and values.max() > values.min():
                row[:] = values - values.mean()
                notes.append(f"{name} has its mean removed, or float32 would lose its detail")
    return torch.from_numpy(x)
