"""Tables in which a row holds one channel at one instant, and a column says which channel."""

from dataclasses import replace

import numpy as np

from railkern.data.names import words_of
from railkern.data.readers.roles import is_time_name
from railkern.data.readers.table import Column, Role, Table

MOST_LEVELS = 128
_KEY_WORDS = {"axis", "channel", "chan", "ch", "sensor", "variable", "signal", "tag", "field"}
_KEY_WORDS |= {"direction"}
_HEAD = 5000


def widen(table: Table) -> None:
    """Give each channel a column of its own, if the table is laid out that way."""
    rows = {len(column.values) for column in table.columns} - {0}
    keys = [key for key in map(_as_key, table.columns) if key] if len(rows) == 1 else []
    key = next((key for key in keys if _marks_channels(key, table)), None)
    if key is None:
        return
    numeric = [c for c in table.columns if c.role is not Role.TEXT and c.place != key.place]
    clocks = [c for c in numeric if _is_axis(c, key)]
    # A column that changes only with the key, such as a table's number, describes the channel.
    is_same = key.values[1:] == key.values[:-1]
    fixed = [c for c in numeric if is_same.mean() > 0.5 and not np.diff(c.values)[is_same].any()]
    measured = [c for c in numeric if c not in clocks + fixed and c.role is not Role.EMPTY]
    channels, times = [], []
    for code, level in enumerate(key.levels):
        is_own, group = key.values == code, f"channel {level}"
        for column in measured:
            name = level if len(measured) == 1 else f"{level}/{column.title}"
            channels.append(replace(column, name=name, values=column.values[is_own], group=group))
        times += [replace(c, values=c.values[is_own], group=group) for c in clocks]
    lengths = [len(column.values) for column in channels]
    table.is_cut = max(lengths, default=0) - min(lengths, default=0) == 1
    table.columns, table.joins = channels + times, []
    table.notes.append(f"each row is one channel, which {key.title} names")


def _as_key(column: Column) -> Column | None:
    """A column of a few texts, or of a few whole numbers under a name such as ``channel``."""
    if len(column.levels) > 1:
        return column
    if column.role is Role.TEXT or not _has_key_name(column):
        return None
    head = column.values[:_HEAD]
    if column.fault or (head % 1 != 0).any() or len(np.unique(head)) > MOST_LEVELS:
        return None
    levels, codes = np.unique(column.values, return_inverse=True)
    # A channel of integer counts has a few values too, but not equally often.
    counts = np.bincount(codes)
    if not 1 < len(levels) <= MOST_LEVELS or counts.max() > 1.01 * counts.min() + 1:
        return None
    return replace(column, values=codes, levels=tuple(f"{column.name} {n:g}" for n in levels))


def _has_key_name(column: Column) -> bool:
    words = words_of(column.name)
    return bool(words) and words[0] in _KEY_WORDS and not words[-1].isdigit()


def _marks_channels(key: Column, table: Table) -> bool:
    """It is named for that, takes its values in turn, or changes while the clock stands."""
    codes, period = key.values[:_HEAD], len(key.levels)
    if len(codes) < 2 * period:
        return False
    if _has_key_name(key):
        return True
    changes = codes[1:] != codes[:-1]
    if changes.mean() < 0.9:
        return False
    clock = next((c for c in table.columns if c.role is Role.CLOCK or is_time_name(c.name)), None)
    if clock is not None and len(clock.values):
        return bool(np.mean(np.diff(clock.values[:_HEAD]) == 0) > 0.4)
    return bool(np.mean(codes[period:] == codes[:-period]) > 0.9)


def _is_axis(column: Column, key: Column) -> bool:
    """A clock or a counter, which rises through each channel's rows."""
    steps = np.diff(column.values[:_HEAD][key.values[:_HEAD] == key.values[0]])
    return (
        column.role is Role.CLOCK
        or is_time_name(column.name)
        or bool(steps.any() and (steps >= 0).all())
    )
