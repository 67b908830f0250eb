"""What the lines above and beside a table say: its sample rate, speed and units."""

import re
from collections.abc import Iterator
from itertools import pairwise

from railkern.data.readers import stated
from railkern.data.readers.table import Role, Table
from railkern.data.readers.text.cells import is_number, split
from railkern.data.readers.text.layout import Layout
from railkern.data.units import NUMBER, quantity_in, unit_named

_SPEED = r"rpm|(?:[a-z]+[ _]?)?speed|drehzahl"
_WORD = r"(?:[kM] )?[\w/%°:^*\u00d7-][\w/%°:^*\u00d7.-]*(?<!\.)(?: per sec\w*)?(?![\w/]|\s*[:=])"
_SETTING = re.compile(
    rf"(?<![a-z])(?P<key>{stated.RATE}|{stated.INTERVAL}|{_SPEED}|(?<![a-z][ _])rate)(?![^\W\d_])"
    r"\s*(?:[\[(/_]\s*(?:in )?(?P<before>[^\s\])\"':=,;|]+)\s*[\])]?)?(?P<gap>[\s\"':=\uff1a,;|]+)"
    rf"(?P<number>{NUMBER})(?: *[\[(]?(?P<unit>{_WORD})|[\s\",;|\[(]+(?P<beside>{_WORD}))?",
    re.IGNORECASE,
)


def apply_preamble(table: Table, layout: Layout, starts: dict[int, dict[str, str]]) -> None:
    """``starts`` has the repeated headers' values, by the row that follows each."""
    facts = list(_facts(layout))
    # Semicolons come with either decimal mark.
    decimal = layout.decimal if layout.has_fractions or layout.delimiter != ";" else ""
    table.fs = stated.rate_among(facts, table.notes, decimal)
    table.is_fs_rounded = not any(stated.is_rate_name(name) for name, _ in facts)
    table.speed = stated.speed_among(facts, decimal)
    rows = {row[0]: row for line in layout.above if (row := split(line, layout.delimiter))}
    if "X0" in rows and "Delta_X" in rows:
        _apply_labview(table, rows)
        _find_pauses(table, {0: {key: row[1] for key, row in rows.items() if row[1:]}} | starts)


def _facts(layout: Layout) -> Iterator[tuple[str, str]]:
    """Each key that has a number after it, or in the cell below."""
    lines = [line for line in layout.above if line.strip()]
    for keys, values in pairwise([split(line, layout.delimiter) for line in lines]):
        if not any(map(is_number, keys)):
            lines += [f"{k}: {v}" for k, v in zip(keys, values, strict=False) if is_number(v)]
    for found in _SETTING.finditer("\0".join([*lines, *layout.beside])):
        key, number, unit = found["key"], found["number"], found["unit"] or ""
        beside = found["beside"] or ""
        unit = unit or (beside if unit_named(beside) or "/" in beside else "")
        is_cell = layout.delimiter in found["gap"] and not re.search(r'[:=]\s*$|"$', found["gap"])
        parts = number.split(layout.delimiter)
        # In cells, 200,200 is a value for each channel, and 25,600 may be that or one number.
        if is_cell and len(parts) > 1 and not (found["unit"] and len(parts[-1]) == 3):
            is_one = len(set(parts)) > 1 and re.fullmatch(r"\d{1,3}(.\d{3})+", number)
            number = " or ".join(parts) if is_one else parts[0]
        if key.casefold() == "rate" and (unit or found["before"]):
            key = "sample rate"
        yield f"{key} ({found['before']})" if found["before"] else key, f"{number} {unit}".strip()


def _apply_labview(table: Table, rows: dict[str, list[str]]) -> None:
    """A LabVIEW measurement file has a row for each property, and a cell for each channel."""
    for column, unit in zip(table.columns[1:], rows.get("Y_Unit_Label", [])[1:], strict=False):
        column.unit = unit or column.unit
    for column, step in zip(table.columns[1:], rows["Delta_X"][1:], strict=False):
        column.fs = stated.in_hertz(_seconds(step), "s", is_interval=True)
    if "Frequency" in rows.get("X_Dimension", []):
        table.columns[0].role = Role.FREQUENCY
    for column in table.columns:
        if column.name == "X_Value":
            column.unit = "s"
        elif column.name == "Comment":
            column.role, column.fault = Role.TEXT, ""


def _find_pauses(table: Table, starts: dict[int, dict[str, str]]) -> None:
    """LabVIEW's segments follow one another, unless one starts later than the last one ended."""
    table.joins = []
    for (before, old), (row, new) in pairwise(starts.items()):
        step = _seconds(old.get("Delta_X", ""))
        moved = [_seconds(new.get(k, "")) - _seconds(old.get(k, "")) for k in ("Time", "X0")]
        is_late = max(moved[0] % 86_400, moved[1]) > (1.05 * (row - before) + 1) * step
        if is_late:
            table.pauses.append(row)


def _seconds(text: str) -> float:
    """Of a number, or a time of day."""
    parts = [quantity_in(part.replace(",", ".")) or (0.0, "") for part in text.split(":")]
    return sum(value * 60**n for n, (value, _) in enumerate(reversed(parts)))
