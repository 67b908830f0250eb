"""Which of a table's columns become the recording's channels."""

import re
from collections import defaultdict
from collections.abc import Sequence

from railkern.data.format_1 import columns_of_format_1
from railkern.data.names import listing, name_key, places_of, words_of
from railkern.data.readers.options import Reading
from railkern.data.readers.table import Column, Role, Table
from railkern.data.sensors import Sensors
from railkern.data.units import split_unit

_RUN = re.compile(
    r"(?<![a-z])(?:run|rep|trial|rec|recording|exp|experiment|measurement|segment)[ _-]?\d+"
    r"|^(?:healthy|normal|faulty|fault)$"
)
_SENSOR = re.compile(r"acc|gyr|mag|imu|sensor|chan|mic|vib|curr|volt|vel|disp|force|strain")
_SPECTRUM = {"psd", "fft", "spectrum", "asd", "pxx"}


def find_column(columns: Sequence[Column], key: str | int) -> Column | None:
    """By name, or else by place. An integer is always a place."""
    named = [] if isinstance(key, int) else places_of(key, [column.name for column in columns])
    if len(named) > 1:
        places = listing([str(columns[n].place) for n in named])
        raise ValueError(f"columns {places} are all called {key}; choose by number")
    if named:
        return columns[named[0]]
    return next((column for column in columns if str(column.place) == str(key).strip()), None)


def describe_columns(columns: Sequence[Column]) -> str:
    return listing([f"{c.place} {c.name}".strip() for c in columns if c.role is not Role.EMPTY])


def choose_channels(table: Table, reading: Reading, expected: Sensors | None) -> list[Column]:
    """Those that the user names, or those that a model expects, or all that are channels."""
    usual = [column for column in table.columns if column.role is Role.CHANNEL]
    if reading.time_column is None:
        _refuse_spectrum(table, usual)
    if reading.channels:
        return _as_asked(table, usual, reading.channels)
    if expected and (found := _as_expected(table, usual, expected)):
        return found
    if table.doubt:
        raise ValueError(table.doubt)
    _refuse_collection(usual)
    return usual


def _as_asked(table: Table, usual: list[Column], keys: Sequence[str | int]) -> list[Column]:
    found = [find_column(table.columns, key) for key in keys]
    missing = [str(key) for key, column in zip(keys, found, strict=True) if column is None]
    are_new_names = not any(c.name for c in usual) and not all(map(str.isdigit, missing))
    if missing and are_new_names and len(keys) == len(usual):
        for column, key in zip(usual, keys, strict=True):
            column.name, column.unit = str(key), split_unit(str(key))[1] or column.unit
        return usual
    if missing:
        raise ValueError(
            f"it lacks channel {listing(missing)}: "
            f"its columns are {describe_columns(table.columns)}"
        )
    chosen = [column for column in found if column]
    for key, column in zip(keys, chosen, strict=True):
        if column.role in (Role.TEXT, Role.EMPTY):
            raise ValueError(f"{column.title} is {column.role}, so it cannot be a channel")
        if column.role in (Role.CLOCK, Role.COUNTER) and str(key).strip() == str(column.place):
            raise ValueError(
                f"column {column.place} is {column.role}. Numbers count every column of the "
                "file; if it is a channel, pass --time-column none"
            )
        if chosen.count(column) > 1:
            raise ValueError(f"{column.title} is chosen twice")
    return chosen


def _as_expected(table: Table, usual: list[Column], expected: Sensors) -> list[Column]:
    """A model keeps the columns that it was made from, whatever they would be taken for now."""
    numeric = [c for c in table.columns if c.role not in (Role.TEXT, Role.EMPTY)]
    places = [places_of(name, [c.name for c in numeric]) for name in expected.channels]
    if expected.is_named and all(len(each) == 1 for each in places):
        return [numeric[n] for (n,) in places]
    return columns_of_format_1(numeric, usual, expected) if expected.units is None else []


def _refuse_spectrum(table: Table, usual: list[Column]) -> None:
    roles = {column.role: column for column in table.columns}
    if Role.CLOCK in roles:
        return
    if Role.FREQUENCY in roles:
        cause = f"{roles[Role.FREQUENCY].title} rises like a frequency axis"
    elif usual and all(not _SPECTRUM.isdisjoint(words_of(column.name)) for column in usual):
        cause = f"it holds {listing([column.name for column in usual])}"
    else:
        return
    raise ValueError(
        f"it is a spectrum, not a time history: {cause}. If that is wrong, pass --time-column none"
    )


def _refuse_collection(usual: list[Column]) -> None:
    """Several recordings show as numbered runs, or as groups that repeat the same channels."""
    parts = list(dict.fromkeys(c.group or c.name for c in usual))
    runs = {found[0] for part in parts if (found := _RUN.search(part.casefold()))}
    members = defaultdict(list)
    for column in usual:
        if column.group and not _SENSOR.search(column.group.rpartition(".")[2].casefold()):
            members[column.group].append(name_key(column.name.removeprefix(column.group)))
    layouts = [tuple(names) for names in members.values() if len(names) > 1]
    if len(runs) > 1 or len(set(layouts)) < len(layouts):
        option = "--table" if all(column.group for column in usual) else "--channels"
        raise ValueError(
            f"it holds {len(parts)} recordings ({listing(parts)}); choose one with {option}. "
            "If they are sensors of one recording, list them with --channels"
        )
