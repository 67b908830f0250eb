"""What every format is read into: the file's columns, before any is judged or chosen."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray

from railkern.data.readers import limits
from railkern.data.units import split_unit


class Role(StrEnum):
    """What a column is taken for. A user can still choose any numeric one as a channel."""

    CHANNEL = "a channel"
    CLOCK = "the clock"
    COUNTER = "a counter"
    FREQUENCY = "frequency"
    SPEED = "the speed"
    RATE = "the sample rate"
    FLAG = "a flag or label"
    TEXT = "text"
    EMPTY = "empty"
    SPARSE = "mostly empty"
    SHORT = "far shorter than the signal"
    ASIDE = "not part of the signal"


@dataclass(eq=False)
class Column:
    """One column, channel or variable of a file.

    Attributes:
        name: As in the file, and empty if it has none.
        values: Its numbers. For text, each cell's index into ``levels``, or nothing.
        role: Set by a format that knows it, and otherwise worked out later.
        fs: The rate that the file states for it.
        start: When its first sample was taken, in seconds, if the file says.
        group: The sheet, struct or group that it shares a clock with.
        levels: The different texts of a column that has only a few.
        fault: Why it cannot be read, which matters only if it is chosen.
        is_reversed: Whether its sensor points against the axis that names it.
        place: Its number in the file, from 1.
    """

    name: str
    values: NDArray[Any]
    unit: str = ""
    role: Role | None = None
    fs: float | None = None
    start: float | None = None
    group: str = ""
    levels: tuple[str, ...] = ()
    fault: str = ""
    is_reversed: bool = False
    place: int = 0

    def __post_init__(self) -> None:
        is_masked = np.ma.is_masked(self.values)
        self.values = (
            np.ma.filled(self.values * 1.0, np.nan) if is_masked else np.asarray(self.values)
        )
        self.name = self.name.strip()
        self.unit = self.unit.strip(" []()") or split_unit(self.name)[1]
        if self.values.dtype.kind in "Mm":
            known = self.values[~np.isnat(self.values)]
            self.values = (self.values - (known if len(known) else self.values)[:1]) / _SECOND
            self.unit, self.role = "s", Role.CLOCK
        elif self.values.dtype.kind == "c":
            self.fault, self.role = "is complex, as a spectrum is, not a time history", Role.CHANNEL
        elif self.values.dtype.kind not in "fiub":
            self.role = Role.TEXT

    @property
    def title(self) -> str:
        return self.name or f"column {self.place}"


_SECOND = np.timedelta64(1, "s")


@dataclass
class Table:
    """A file's columns, and what it says of them all.

    Attributes:
        fs: The sample rate that it states.
        is_fs_rounded: Whether that comes from a printed interval, which a clock can refine.
        speed: The machine's speed that it states.
        is_cut: Whether it ends early, so that its columns may differ in length.
        joins: Rows before which something that was not data was taken out.
        pauses: Rows before which the file says that time passed, whatever a clock shows.
        doubt: Why its channels cannot be taken as they come, although they can be chosen.
    """

    columns: list[Column]
    fs: float | None = None
    notes: list[str] = field(default_factory=list)
    is_fs_rounded: bool = False
    speed: float | None = None
    is_cut: bool = False
    joins: list[int] = field(default_factory=list)
    pauses: list[int] = field(default_factory=list)
    doubt: str = ""


def columns_of_array(array: NDArray[Any], names: Sequence[str] | None = None) -> list[Column]:
    """Time is the longer axis, unless ``names`` counts the channels."""
    limits.check_values(array.size)
    if array.dtype.names:
        fields = {name: array[name].reshape(array.size, -1).T for name in array.dtype.names}
        return [
            Column(name if len(rows) == 1 else f"{name}.{n}", row)
            for name, rows in fields.items()
            for n, row in enumerate(rows, 1)
        ]
    matrix = np.atleast_2d(array.squeeze())
    if matrix.ndim > 2:
        raise ValueError(
            f"an array of shape {array.shape} is a collection of recordings; "
            "one recording is (channels, time) or (time, channels)"
        )
    if names is not None and len(names) not in matrix.shape:
        raise ValueError(f"{len(names)} channel names do not fit an array of shape {array.shape}")
    if names is None and matrix.shape[0] == matrix.shape[1] > 1:
        raise ValueError(f"either axis of the square array {array.shape} could be time")
    flipped = matrix.shape[0] > matrix.shape[1] if names is None else len(matrix) != len(names)
    rows = matrix.T if flipped else matrix
    limits.check_columns(len(rows))
    return list(map(Column, names or [""] * len(rows), rows))
