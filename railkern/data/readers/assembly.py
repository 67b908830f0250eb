"""The one way from a table to a recording."""

import math
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from railkern.data.names import counted, listing, name_key
from railkern.data.readers import limits, long_layout
from railkern.data.readers.clocks import Timing, timing_of
from railkern.data.readers.options import Reading
from railkern.data.readers.roles import assign_roles
from railkern.data.readers.selection import choose_channels, describe_columns, find_column
from railkern.data.readers.stated import in_hertz, speed_among
from railkern.data.readers.table import Column, Role, Table
from railkern.data.readers.updates import own_rows
from railkern.data.recordings import SAME_RATE, Recording
from railkern.data.sensors import Sensors


def assemble(
    table: Table, source: str, reading: Reading, expected: Sensors | None
) -> tuple[Recording, list[Column]]:
    """The recording, and the columns that became its channels. They give up their values."""
    _judge_columns(table, reading)
    chosen = choose_channels(table, reading, expected)
    _check(chosen, table)
    speed = _speed(table) if reading.speed is None else reading.speed
    table.notes += [
        f"{column.title} is {column.role}, not a channel"
        for column in table.columns
        if column not in chosen
        and column.role is not Role.CHANNEL
        and (column.name or column.role is not Role.EMPTY)
    ]

    clocks = {column: _clock_of(column, table, reading) for column in chosen}
    _drop_other_rows(chosen, clocks, table)
    fs, jumps = _rate_and_jumps(clocks, table, reading)
    skipped = _align(chosen, fs, table)
    # Format 1 took the values as they were, whichever way a sensor pointed.
    x = _stacked(chosen, table.notes, turn=expected is None or expected.units is not None)
    recording = Recording(
        x,
        fs,
        _names(chosen),
        source=source,
        notes=tuple(dict.fromkeys(table.notes)),
        units=tuple(column.unit for column in chosen),
        speed=speed,
        holes=tuple((n - skipped,) * 2 for n in jumps if 0 < n - skipped < x.shape[-1]),
    )
    return recording, chosen


def _judge_columns(table: Table, reading: Reading) -> None:
    for place, column in enumerate(table.columns, 1):
        column.place = column.place or place
    if reading.has_no_clock:
        assign_roles(table.columns, find_clocks=False)
        return
    if reading.time_column is not None:
        clock = find_column(table.columns, reading.time_column)
        if clock is None or clock.role is Role.TEXT:
            raise ValueError(
                f"it has no column {reading.time_column} of times: "
                f"its columns are {describe_columns(table.columns)}"
            )
        clock.role = Role.CLOCK
    wide = table.columns
    long_layout.widen(table)
    if table.columns is not wide:
        for place, column in enumerate(table.columns, 1):
            column.place = place
    assign_roles(table.columns, find_clocks=True)


def _check(chosen: list[Column], table: Table) -> None:
    for column in chosen:
        if column.fault:
            advice = "; if it is not needed, pick the others with --channels" * (len(chosen) > 1)
            raise ValueError(f"{column.title} {column.fault}{advice}")
    if not chosen or min(len(column.values) for column in chosen) < 2:
        others = [f"{c.title} is {c.role}" for c in table.columns if c.role is not Role.CHANNEL]
        causes = listing([*others, *table.notes]) or "no column has two or more numbers"
        raise ValueError(f"it holds no signal: {causes}")
    limits.check_channels(len(chosen))
    limits.check_values(sum(len(column.values) for column in chosen))


def _speed(table: Table) -> float | None:
    for column in (column for column in table.columns if column.role is Role.SPEED):
        values = column.values[np.isfinite(column.values)]
        name = f"speed ({column.unit})" if column.unit else column.name
        if len(values) and (speed := speed_among([(name, np.median(values))])) is not None:
            return speed
        column.role = Role.ASIDE
    return table.speed


def _clock_of(channel: Column, table: Table, reading: Reading) -> Column | None:
    """The finest clock of the channel's length, and of its group if that has one."""
    if reading.has_no_clock:
        return None
    fitting = [
        column
        for column in table.columns
        if column.role in (Role.CLOCK, Role.COUNTER) and len(column.values) == len(channel.values)
    ]
    # An unnamed ramp may be a clock, and shows gaps even though its unit is unknown.
    clocks = [c for c in fitting if c.role is Role.CLOCK or not c.name or reading.time_unit]

    def merit(clock: Column) -> tuple[int, ...]:
        is_asked = reading.time_column is not None and find_column([clock], reading.time_column)
        head = clock.values[:2000]
        ticks = int(np.count_nonzero(head[1:] != head[:-1]))
        return bool(is_asked), clock.group == channel.group, clock.role is Role.CLOCK, ticks

    return max(clocks, key=merit, default=None)


def _drop_other_rows(
    chosen: list[Column], clocks: dict[Column, Column | None], table: Table
) -> None:
    """Other sensors' rows, and those with no time and no values. The clock shows what was lost."""
    clock, *others = set(clocks.values())
    if others or (kept := own_rows(chosen, table)) is None:
        if clock is None or others or not np.isnan(clock.values).any():
            return
        kept = ~np.all([np.isnan(column.values) for column in (clock, *chosen)], 0)
    for column in filter(None, {clock, *chosen}):
        column.values = column.values[kept]


def _rate_and_jumps(
    clocks: dict[Column, Column | None], table: Table, reading: Reading
) -> tuple[float | None, list[int]]:
    """The user's rate beats a stated one, with which a clock must agree."""
    stated_for_all = table.fs or next(
        (in_hertz(float(c.values[0]), c.unit) for c in table.columns if c.role is Role.RATE), None
    )
    timings: dict[Column | None, Timing] = {None: Timing(jumps=table.joins)}
    for channel, clock in clocks.items():
        stated = channel.fs or stated_for_all
        if clock is not None and clock not in timings:
            timings[clock] = timing_of(clock, reading.time_unit, reading.fs or stated)
            _note_timing(clock, timings[clock], table, reading, is_needed=not stated)
        timed = timings[clock].fs
        # A user who names the clock or its unit wants the rate from it.
        is_preferred = reading.time_column is not None or reading.time_unit is not None
        is_finer = table.is_fs_rounded and _agree(stated, timed, tolerance=0.02)
        channel.fs = (timed or stated) if is_preferred or is_finer else (stated or timed)
        # A clock whose seconds were a guess may count a thousandth or a millionth of that.
        sizes = (1, 1e3, 1e6) if timings[clock].remarks else (1,)
        is_met = not (stated and timed) or any(_agree(stated, timed * n, 0.02) for n in sizes)
        if not (is_met or reading.fs or is_preferred):
            raise ValueError(
                f"it states {stated:g} Hz but its clock gives {timed:g} Hz; say which with --fs"
            )
        if reading.fs and stated and not _agree(stated, reading.fs):
            table.notes.append(f"it states {stated:g} Hz, but the {reading.fs:g} Hz given is used")
        elif reading.fs and timed and not stated and not _agree(timed, reading.fs, tolerance=0.02):
            table.notes.append(
                f"its clock suggests {timed:g} Hz, but the {reading.fs:g} Hz given is used"
            )

    rates = [channel.fs for channel in clocks if channel.fs]
    if not all(_agree(rate, rates[0]) for rate in rates):
        raise _mismatch(list(clocks))
    if rates and not math.isfinite(rates[0]) and not reading.fs:
        raise ValueError(f"it states a sample rate of {rates[0]}; give one with --fs")
    jumps = {row for clock in clocks.values() for row in (*timings[clock].jumps, *table.pauses)}
    return reading.fs or next(iter(rates), None), sorted(jumps)


def _agree(a: float | None, b: float | None, tolerance: float = SAME_RATE) -> bool:
    return a is not None and b is not None and math.isclose(a, b, rel_tol=tolerance)


def _note_timing(
    clock: Column, timing: Timing, table: Table, reading: Reading, is_needed: bool
) -> None:
    if timing.restart is not None:
        backwards = f"{clock.title} runs backwards at row {timing.restart + 1} of the data"
        if clock.role is Role.CLOCK and not (reading.fs or reading.channels):
            raise ValueError(
                f"{backwards}, as if it held several recordings. "
                "To take the rows in their order, pass --fs"
            )
        table.notes.append(backwards)
    elif timing.jumps:
        table.notes.append(
            f"{clock.title} has {counted(len(timing.jumps), 'gap')}, "
            f"the first before row {timing.jumps[0] + 1}; no window spans one"
        )
    if is_needed and not reading.fs:
        table.notes += timing.remarks


def _mismatch(chosen: list[Column]) -> ValueError:
    kinds = [
        f"{c.title} ({len(c.values)} samples{f' at {c.fs:g} Hz' if c.fs else ''})" for c in chosen
    ]
    option = "--table or --channels" if len({c.group for c in chosen}) > 1 else "--channels"
    return ValueError(
        f"its channels differ in length or rate; choose among {listing(kinds)} with {option}"
    )


def _align(chosen: list[Column], fs: float | None, table: Table) -> int:
    """Cut the channels to the time that all of them cover. Gives the rows that the first lost."""
    starts = [column.start for column in chosen if column.start is not None]
    rate, skips = chosen[0].fs or fs, [0] * len(chosen)
    if rate and len(starts) == len(chosen):
        # Channels that share a converter start a fraction of a sample apart.
        skips = [math.floor((max(starts) - start) * rate + 0.01) for start in starts]
    lengths = [len(column.values) - skip for column, skip in zip(chosen, skips, strict=True)]
    if any(skips):
        apart = f"its channels start up to {max(starts) - min(starts):g} s apart"
        if min(lengths) < 2:
            raise ValueError(f"{apart} and do not overlap; choose with --channels or --table")
        table.notes.append(f"{apart}, so only the {min(lengths)} samples that all cover are used")
    elif len(set(lengths)) > 1 and not table.is_cut:
        raise _mismatch(chosen)
    elif table.is_cut:
        table.notes.append(f"it ends early, after {min(lengths)} whole samples")
    for column, skip in zip(chosen, skips, strict=True):
        column.values = column.values[skip : skip + min(lengths)]
    return skips[0]


def _names(chosen: list[Column]) -> tuple[str, ...]:
    """Channels that share a name are numbered."""
    names = [column.name or str(n) for n, column in enumerate(chosen, 1)]
    keys = list(map(name_key, names))
    return tuple(
        f"{name} {keys[:n].count(key) + 1}" if keys.count(key) > 1 else name
        for n, (name, key) in enumerate(zip(names, keys, strict=True))
    )


def _stacked(chosen: list[Column], notes: list[str], turn: bool) -> torch.Tensor:
    x = np.empty((len(chosen), len(chosen[0].values)), np.float32)
    for row, column in zip(x, chosen, strict=True):
        # Letting each column go as it is copied keeps a large file in memory only once.
        values, column.values = column.values, np.empty(0)
        row[:] = values
        if _is_blurred(values, row):
            row[:] = values - np.nanmean(values)
            notes.append(f"{column.title} has its mean removed, or float32 would blur it")
        if column.is_reversed and turn:
            np.negative(row, out=row)
            notes.append(f"{column.title} was measured against its axis, and is negated")
    return torch.from_numpy(x)


def _is_blurred(values: NDArray[Any], rounded: NDArray[np.float32]) -> bool:
    if values.dtype.itemsize < 4 or values.dtype == np.float32:
        return False
    low, high = np.fmin.reduce(rounded), np.fmax.reduce(rounded)
    return bool(abs(high) > 1e4 * (high - low) and np.nanmax(values) > np.nanmin(values))
