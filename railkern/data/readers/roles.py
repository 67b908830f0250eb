"""Tells channels from clocks, counters, speeds and the other columns that loggers write."""

import re
from typing import Any

import numpy as np
from numpy.typing import NDArray

from railkern.data.names import words_of
from railkern.data.readers.clocks import epoch_unit
from railkern.data.readers.stated import is_rate_name, is_speed_name
from railkern.data.readers.table import Column, Role
from railkern.data.units import quantity_of, split_unit

_TIME = {"time", "timestamp", "datetime", "date", "epoch", "elapsed", "uptime", "utc", "clock"}
_TIME |= {"zeit", "zeitstempel", "temps", "tiempo", "tempo", "tijd", "время", "时间", "時間"}
_COUNTERS = {"index", "idx", "sample", "samples", "row", "count", "counter", "cnt", "seq", "#"}
_COUNTERS |= {"sequence", "packet", "frame", "tick", "ticks", "scan", "record", "no", "nr", "n"}
_COUNTERS |= {"id", "i"}
_LABELS = {"label", "class", "target", "fault", "state", "status", "condition", "anomaly", "flag"}
_LABELS |= {"changepoint", "alarm", "error", "failure", "marker", "event", "mode", "valid"}
_CALENDAR = {"year", "month", "day", "hour", "minute"}
_FREQUENCY = {"f", "freq", "freqs", "frequency", "frequencies", "frequenz", "hz", "order", "频率"}
_PANDAS_INDEX = re.compile(r"__index_level_\d+__|Unnamed: 0(\.\d+)?|level_0")
_HEAD = 2000  # rows that rule out nearly every channel as a clock


def is_time_name(name: str) -> bool:
    stem, unit = split_unit(name)
    words = words_of(stem)
    return (
        not _TIME.isdisjoint(words)
        or words in (["t"], ["ts"], ["x", "value"])
        or quantity_of(unit or stem) == "time"
    )


def assign_roles(columns: list[Column], *, find_clocks: bool) -> None:
    for column in columns:
        if column.role is None:
            column.role = _role_of(column, find_clocks)
    _find_calendar(columns)
    if not any(column.role is Role.CHANNEL for column in columns):
        # A speed, a flag or a column with many holes, is the signal where there is nothing else.
        for column in columns:
            if column.role in (Role.SPEED, Role.SPARSE, Role.FLAG):
                column.role = Role.CHANNEL


def _role_of(column: Column, find_clocks: bool) -> Role:
    head = column.values[:_HEAD].astype(float)
    if not (is_number := np.isfinite(head)).all():
        is_present = ~np.isnan(column.values)
        if not is_present.any():
            return Role.EMPTY if column.name and not column.fault else Role.CHANNEL
        if is_present.mean() < 0.5 and not column.fault:
            return Role.SPEED if is_speed_name(column.name, column.unit) else Role.SPARSE
        head = head[is_number]
    if len(head) < 2:
        return Role.CHANNEL
    if column.name:
        if _PANDAS_INDEX.fullmatch(column.name):
            return Role.COUNTER
        if _is_flag(column, head):
            return Role.FLAG
        if is_rate_name(column.name) and head.min() == head.max() > 0:
            return Role.RATE
        # A vibration's velocity can be called speed too, but swings about zero.
        if is_speed_name(column.name, column.unit) and abs(head.mean()) >= 0.3 * head.std():
            return Role.SPEED
    return _role_of_axis(column, head) if find_clocks else Role.CHANNEL


def _is_flag(column: Column, head: NDArray[Any]) -> bool:
    """Slow whole numbers under such a name, or both 0 and 1. One value alone is a dead sensor."""
    if (head % 1 != 0).any():
        return False
    if not _LABELS.isdisjoint(words_of(column.name)) and np.mean(head[1:] != head[:-1]) < 0.1:
        return True
    values = column.values
    return bool(
        np.isin(head, (0, 1)).all()
        and not column.unit
        and np.unique(values[~np.isnan(values)]).tolist() == [0, 1]
    )


def _role_of_axis(column: Column, head: NDArray[Any]) -> Role:
    """No vibration only ever rises, so the values decide, and the name says what rises."""
    steps = np.diff(head)
    rises, falls = np.count_nonzero(steps > 0), np.count_nonzero(steps < 0)
    if len(head) < 4 or min(rises, falls) > 0.3 * len(steps):
        return Role.CHANNEL
    words, quantity = words_of(split_unit(column.name)[0]), quantity_of(column.unit)
    if quantity == "frequency" or (words and words[0] in _FREQUENCY and quantity != "time"):
        return Role.FREQUENCY if falls == 0 and rises == len(steps) else Role.CHANNEL
    if quantity not in ("", "time", "length"):
        return Role.CHANNEL

    is_ramp = _is_ramp(column, steps)
    if quantity == "time" or (not quantity and is_time_name(column.name)):
        # A lone T may be a temperature, and DE_time is a signal against time.
        is_plain = quantity == "time" or (len(words[0]) > 1 and len(words) == 1)
        one_way = min(rises, falls) <= 0.1 * max(rises, falls)
        if is_ramp or (one_way and (is_plain or (rises > 0 and len(words[0]) > 1))):
            return Role.CLOCK
    if len(words) == 1 and words[0] in _CALENDAR:
        return Role.COUNTER
    is_counting = rises > 0 and (head % 1 == 0).all() and falls <= rises / 3
    is_ticking = not column.name and falls == 0 and rises > 0.1 * len(steps)
    if is_ticking and epoch_unit(head[0], steps.mean()):
        return Role.CLOCK
    if is_ramp or (is_counting and (is_ticking or not _COUNTERS.isdisjoint(words))):
        return Role.COUNTER
    return Role.CHANNEL


def _is_ramp(column: Column, steps: NDArray[Any]) -> bool:
    """Whether it rises steadily: in like steps but for gaps and wraps, or along a line."""
    values = column.values[:: max(len(column.values) // _HEAD, 1)].astype(float)
    values = values[np.isfinite(values)]
    tail = np.diff(column.values[-_HEAD:].astype(float))
    if (usual := np.median(steps)) > 0 and all(
        np.mean(abs(part - usual) <= 0.3 * usual) >= 0.9 for part in (steps, tail)
    ):
        return True
    # A named column that seldom moves is a slow sensor, where an unnamed one is a coarse clock.
    moves = np.diff(values)
    is_slow = bool(column.name) and np.mean(steps > 0) < 0.5 and not is_time_name(column.name)
    if is_slow or (steps < 0).any() or (moves < 0).any() or np.count_nonzero(moves) < 8:
        return False
    line = np.linspace(values[0], values[-1], len(values))
    return bool(abs(values - line).max() <= 0.02 * np.ptp(values) + np.median(moves[moves > 0]))


def _find_calendar(columns: list[Column]) -> None:
    """Without a header, hours, minutes and seconds are the still columns before a clock's."""
    still: list[Column] = []
    for column in columns:
        if column.name or column.role not in (Role.CHANNEL, Role.COUNTER):
            return
        head = column.values[:_HEAD].real
        if column.role is Role.COUNTER:
            for each in still:
                each.role = Role.COUNTER
            still = []
        elif (
            len(head) > 1 and np.mean(head % 1 == 0) > 0.9 and np.mean(head[1:] != head[:-1]) < 0.1
        ):
            still.append(column)
        else:
            return
