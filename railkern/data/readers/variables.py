"""Files of named arrays: which of them are the signal, and which describe it.

A format gives a tree of dictionaries and lists with arrays at its leaves. A leaf such as ``fs``
describes the arrays nearest to it in that tree. One keyed ``(array, name)`` describes that array.
"""

import math
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from railkern.data.names import listing, name_key
from railkern.data.readers import limits, stated
from railkern.data.readers.options import Reading
from railkern.data.readers.roles import assign_roles
from railkern.data.readers.table import Column, Role, Table, columns_of_array
from railkern.data.units import split_unit

_NAMES = re.compile(r"channels|(channel_?|ch_?)?names|columns|block0_items")
_UNITS = re.compile(r"(channel_?)?units?|unit_string")
_SIGNALS = ("x", "data", "signal", "signals")
_LABELS = ("y", "label", "labels", "target", "targets", "class", "classes")
_FASTEST_SHAFT = 500.0  # Hz. Below this, a "rate" may be the shaft's, and "FS" a full scale

Key = tuple[str, ...]


@dataclass(frozen=True)
class Unreadable:
    """A leaf that is no array, such as a MATLAB object."""

    what: str


def table_of_variables(tree: dict[str, Any], reading: Reading) -> Table:
    """Leaves need only a ``shape`` and a ``dtype`` until they are read."""
    leaves = dict(_leaves(tree, ()))
    table = Table([])
    table.notes = [
        f"{'.'.join(key)} is {leaf.what}, which cannot be read; save its values as a plain array"
        for key, leaf in leaves.items()
        if isinstance(leaf, Unreadable)
    ]
    leaves = {key: leaf for key, leaf in leaves.items() if not isinstance(leaf, Unreadable)}
    lazy = {key: leaf for key, leaf in leaves.items() if _is_series(leaf)}
    facts = _Facts({key: leaf for key, leaf in leaves.items() if key not in lazy}, set(lazy))
    lazy = _within_table(lazy, reading.table)
    limits.check_values(sum(math.prod(leaf.shape) for leaf in lazy.values()))
    arrays = {key: np.asarray(leaf) for key, leaf in lazy.items()}

    asides = _asides(arrays, facts, reading, table)
    signals = [key for key in arrays if key not in asides]
    for key, array in arrays.items():
        if key in asides:
            table.columns.append(asides[key])
        else:
            table.columns += _channels(key, array, facts, is_alone=len(signals) == 1, table=table)
    _name_from_list(table, facts, signals)
    table.speed = facts.speed(signals[0]) if signals else None
    return table


def _leaves(node: Any, key: Key) -> Iterator[tuple[Key, Any]]:
    if isinstance(node, dict):
        for name, child in node.items():
            yield from _leaves(child, (*key, *name) if isinstance(name, tuple) else (*key, name))
    elif isinstance(node, list):
        for number, child in enumerate(node, 1):
            yield from _leaves(child, (*key, str(number)))
    else:
        yield key, node


def _is_series(leaf: Any) -> bool:
    return math.prod(leaf.shape or ()) > 1 and leaf.dtype.kind in "fiucMmV"


def _within_table(arrays: dict[Key, Any], wanted: str | int | None) -> dict[Key, Any]:
    """The arrays under a variable or group, with the vectors that stand beside it."""
    if wanted is None:
        return arrays
    part = f".{name_key(str(wanted)).strip('/').replace('/', '.')}."
    inside = {key for key in arrays if part in f".{name_key('.'.join(key))}."}
    if not inside:
        raise ValueError(
            f"it has no variable {wanted}: it has {listing(list(map('.'.join, arrays)))}"
        )
    parents = {key[:depth] for key in inside for depth in range(len(key))}
    return {
        key: array
        for key, array in arrays.items()
        if key in inside or (key[:-1] in parents and key[-1].casefold() in ("t", "time"))
    }


class _Facts:
    """The scalars and texts of a file, looked up from the array that they describe."""

    def __init__(self, leaves: dict[Key, Any], arrays: set[Key]) -> None:
        self._leaves, self._arrays = leaves, arrays

    def _nearest(
        self, key: Key, is_wanted: Callable[[str], Any], kinds: str
    ) -> list[tuple[Key, Any]]:
        """Those that share most of the array's path, but belong to no other array or element."""

        def shared(other: Key) -> int:
            return next(
                (n for n, (a, b) in enumerate(zip(key, other, strict=False)) if a != b), len(key)
            )

        found = {
            other: np.asarray(leaf)
            for other, leaf in self._leaves.items()
            if is_wanted(other[-1].casefold())
            and leaf.dtype.kind in kinds
            and 0 < math.prod(leaf.shape or ()) <= limits.MOST_CHANNELS
            and not any(part.isdigit() for part in other[shared(other) :])
            and (other[:-1] == key or other[:-1] not in self._arrays)
        }
        most = max(map(shared, found), default=0)
        return [(other, leaf) for other, leaf in found.items() if shared(other) == most]

    def _stated(self, key: Key, is_wanted: Callable[[str], Any]) -> list[stated.Fact]:
        found = [
            (other[-1], leaf.item(0)) for other, leaf in self._nearest(key, is_wanted, "fiuUS")
        ]
        return [
            (name, v.decode(errors="replace") if isinstance(v, bytes) else v) for name, v in found
        ]

    def texts(self, key: Key, is_wanted: Callable[[str], Any], *, reach: int = 99) -> list[str]:
        """``reach`` is how many levels above the array they may stand."""
        for other, leaf in self._nearest(key, is_wanted, "USO"):
            if key[: len(other) - 1] == other[:-1] and len(key) - len(other) < reach:
                cells = (
                    c.decode(errors="replace") if isinstance(c, bytes) else c for c in leaf.flat
                )
                return [str(cell).strip() for cell in cells]
        return []

    def rate(self, key: Key, notes: list[str]) -> float | None:
        facts = self._stated(key, stated.is_rate_name) or self._stated(key, stated.is_interval_name)
        for name, value in facts or self._stated(key, "rate".__eq__):
            if name.casefold() == "rate" or name == "FS":
                if isinstance(value, str) or value > _FASTEST_SHAFT:
                    return stated.rate_among([("fs", value)], notes)
                notes.append(
                    f"its {name} of {value:g} may not be the samples'; if it is, pass --fs"
                )
        return stated.rate_among(facts, notes)

    def speed(self, key: Key) -> float | None:
        return stated.speed_among(self._stated(key, stated.is_speed_name))


def _asides(
    arrays: dict[Key, NDArray[Any]], facts: _Facts, reading: Reading, table: Table
) -> dict[Key, Column]:
    """The arrays that are not the signal, each as a column with its role."""
    longest = max((max(array.shape) for array in arrays.values()), default=0)
    matrices = [key for key, array in arrays.items() if array.squeeze().ndim > 1]
    main = matrices[0] if len(matrices) == 1 and matrices[0][-1].casefold() in _SIGNALS else None
    asides = {}
    for key, array in arrays.items():
        is_short = max(array.shape) < longest / 10
        if array.dtype.names or (key in matrices and not is_short):
            continue
        column = Column(_title(key, facts), array.ravel(), _unit(key, facts), group=_group(key))
        # A struct array X beside one called Y holds their time axes.
        probe = Column(
            "time" if key[-3:-2] == ("X",) else column.name.rpartition(".")[2],
            column.values,
            column.unit,
            column.role,
        )
        if probe.role is None and not reading.has_no_clock:
            assign_roles([probe, Column("", array.ravel(), role=Role.CHANNEL)], find_clocks=True)
        if main and key[-1].casefold() in _LABELS and array.size == min(arrays[main].shape) > 8:
            table.doubt = (
                f"it holds {array.size} recordings, labelled by {column.name}; "
                "save each as a file, or pass the arrays in Python"
            )
        if probe.role not in (None, Role.CHANNEL):
            column.role = probe.role
        elif is_short or main:
            column.role = Role.SHORT if is_short else Role.ASIDE
        else:
            continue
        asides[key] = column
    return asides


def _title(key: Key, facts: _Facts) -> str:
    """An element of a struct array goes by the name that it holds, if it has one."""
    is_element = len(key) > 1 and key[-2].isdigit()
    own = facts.texts(key, ("name", "label", "channel").__contains__, reach=1) if is_element else []
    return own[0] if own and own[0] else ".".join(key)


def _unit(key: Key, facts: _Facts) -> str:
    units = facts.texts(key, _UNITS.fullmatch)
    return units[0] if len(units) == 1 and key[-1].casefold() not in ("t", "time") else ""


def _group(key: Key) -> str:
    return ".".join(key[:-1])


def _channels(
    key: Key, array: NDArray[Any], facts: _Facts, is_alone: bool, table: Table
) -> list[Column]:
    names = facts.texts(key, _NAMES.fullmatch, reach=99 if is_alone else 1)
    is_matrix = array.squeeze().ndim > 1 or bool(array.dtype.names)
    columns = columns_of_array(array, names if names and (is_alone or is_matrix) else None)
    units, title = facts.texts(key, _UNITS.fullmatch), _title(key, facts)
    fs = facts.rate(key, table.notes)
    for number, column in enumerate(columns, 1):
        column.fs, column.group = fs, ".".join(key) if is_matrix else _group(key)
        if len(units) in (1, len(columns)):
            column.unit = column.unit or units[min(number, len(units)) - 1]
        # A lone variable's name often changes from file to file, so it names no channel.
        if is_matrix and not is_alone:
            column.name = f"{title}.{column.name or number}"
        elif not is_alone or title != ".".join(key):
            column.name, column.unit = title, column.unit or split_unit(title)[1]
        if not is_matrix:
            column.role = column.role or Role.CHANNEL
    return columns


def _name_from_list(table: Table, facts: _Facts, signals: list[Key]) -> None:
    """The cells of a cell array take their names from a list, as a matrix's rows do."""
    if len(signals) < 2 or not all(key[-1].isdigit() for key in signals):
        return
    channels = [column for column in table.columns if column.role is Role.CHANNEL]
    names = facts.texts(signals[0], _NAMES.fullmatch)
    if len(channels) == len(signals):
        for column, name in zip(
            channels, names if len(names) == len(channels) else [""] * len(channels), strict=True
        ):
            column.name = name
