"""Finds the table in the first lines of a text: its delimiter, decimal mark and first row."""

import re
from collections import Counter
from dataclasses import dataclass
from itertools import takewhile, zip_longest

from railkern.data.readers import limits
from railkern.data.readers.options import Reading
from railkern.data.readers.text import header
from railkern.data.readers.text.cells import Kind, is_blank, is_number, kind_of, split, trimmed

_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")
_SAMPLE = 48  # rows that show what each column holds
_LONGEST_TITLE = 40  # rows of numbers that can come before a header
_LEAST_SIDEWAYS = 16  # cells in a line, for it to be a channel


class NoTableError(ValueError):
    """The file is something else than a table of numbers."""


@dataclass(frozen=True)
class Layout:
    """
    Attributes:
        delimiter: A space stands for any run of blanks.
        names: Empty strings where there is no header, and likewise ``units``.
        kinds: What each column holds.
        above: The lines before the data, which are ``start`` in number.
        beside: What the first rows hold in columns that are empty further down.
        spare: The places of those columns.
        has_fractions: Whether its numbers show which the decimal mark is.
    """

    delimiter: str
    decimal: str
    names: list[str]
    units: list[str]
    kinds: list[Kind]
    above: list[str]
    beside: list[str]
    spare: list[int]
    has_fractions: bool

    @property
    def start(self) -> int:
        return len(self.above)


def transposed(lines: list[str], reading: Reading) -> list[str] | None:
    """If a whole file has a line for each channel, the same with a line for each instant."""
    lines = [line for line in lines if not is_blank(line)]
    delimiter = reading.delimiter or _separator(lines[-1:])
    if not lines or reading.header is not None or delimiter is None:
        return None
    if len(split(lines[-1], delimiter)) <= max(len(lines), _LEAST_SIDEWAYS - 1):
        return None
    rows = [trimmed(split(line, delimiter)) for line in lines]
    titles = [line for line, row in zip(lines, rows, strict=True) if len(row) < _LEAST_SIDEWAYS]
    rows = [row for row in rows if len(row) >= _LEAST_SIDEWAYS]
    if not rows or sum(map(is_number, rows[0][:_LEAST_SIDEWAYS])) < _LEAST_SIDEWAYS / 2:
        return None
    if len({len(row) for row in rows}) > 1:
        raise ValueError("it has a line for each channel, but they differ in length")
    return titles + [delimiter.join(row) for row in zip(*rows, strict=True)]


def find_layout(lines: list[str], reading: Reading) -> Layout:
    below = reading.header or 0
    filled = [n for n in range(below, len(lines)) if not is_blank(lines[n])]
    if not filled:
        raise NoTableError(f"it has nothing below line {below}" if below else "it is empty")
    lower = filled[len(filled) // 2 :]
    # A short table may lie below a header that is longer.
    ending = list(takewhile(lambda n: not re.match(r'[\s"#*]*[^\W\d]', lines[n]), reversed(lower)))
    lower = ending[::-1] if len(ending) > 2 else lower
    sample = [lines[n] for n in lower[:: -(-len(lower) // _SAMPLE)]]
    delimiter = reading.delimiter or _delimiter(sample, lines, reading.decimal)
    rows = [split(line, delimiter) for line in sample]
    kinds = _kinds(rows)
    limits.check_columns(kinds.count(Kind.NUMBER))

    first = _first_row(lines, filled, delimiter, kinds, may_skip=reading.header is None)
    if reading.header is None and header.is_numbered(split(lines[first], delimiter), rows):
        first += 1
    names, units, first = header.find(lines, first, delimiter, kinds, reading.header)
    kinds += [Kind.MISSING] * (len(names) - len(kinds))
    top = [split(line, delimiter) for line in lines[first : first + _SAMPLE]]
    # A column that is empty in the sample may hold settings at its top, or numbers elsewhere.
    spare = [n for n, kind in enumerate(kinds) if kind is Kind.MISSING]
    beside = [": ".join(filter(None, (row[n] for n in spare if n < len(row)))) for row in top]
    for n in spare:
        has_text = any(kind_of(cell) is Kind.TEXT for row in top for cell in row[n : n + 1])
        kinds[n] = Kind.TEXT if has_text else Kind.NUMBER
    rows += top
    numbers = [
        cell
        for row in rows
        for cell, kind in zip(row, kinds, strict=False)
        if kind is Kind.NUMBER and is_number(cell)
    ]
    decimal = reading.decimal or _decimal(numbers)
    has_fractions = bool(reading.decimal) or any(decimal in cell for cell in numbers)
    return Layout(
        delimiter, decimal, names, units, kinds, lines[:first], beside, spare, has_fractions
    )


def _separator(lines: list[str]) -> str | None:
    for delimiter in "\t;|, ":
        # A tab may only pad, as in "1.5,<tab>2.5", or end the line.
        counts = [sum(map(bool, split(line, delimiter))) for line in lines]
        is_padding = delimiter == "\t" and any(re.search(r"[,;]\t", line) for line in lines)
        if 2 * sum(count > 1 for count in counts) > len(lines) and not is_padding:
            return delimiter
    return None


def _delimiter(sample: list[str], lines: list[str], decimal: str | None) -> str:
    delimiter = _separator(sample)
    if delimiter == "," and (decimal == "," or (not decimal and _is_one_column(sample, lines))):
        delimiter = " " if any(" " in line.strip() for line in sample) else None
    elif delimiter == "," and all(re.fullmatch(r"\s*(\S*\d,\d\S*\s+)+\S+\s*", s) for s in sample):
        delimiter = " " if not any("." in line for line in sample) else ","
    # With one number in each line, any delimiter that is there marks empty cells beside it.
    return delimiter or next(
        (mark for mark in "\t;" if all(mark in line for line in sample)),
        "," if all(re.search(r"^\s*,|,\s*$", line) for line in sample) else ";",
    )


def _is_one_column(sample: list[str], lines: list[str]) -> bool:
    """Whether lines such as 0,25 are one number with a decimal comma, not two integers."""
    if not all(re.fullmatch(r"\s*[+-]?\d+(,\d+([eE][+-]?\d+)?)?\s*", line) for line in sample):
        return False
    if any(re.search(r",(0\d|\d+[eE])|-0,", line) for line in lines):
        return True
    if any(re.search(r"\d,-\d", line) for line in lines):
        return False
    if titles := [line for line in lines if re.search(r"[^\W\d]", line)]:
        return "," not in titles[-1]
    raise ValueError(
        f"{sample[0].strip()!r} could be one number or two; "
        "pass --decimal , for one, or --delimiter , for two"
    )


def _kinds(rows: list[list[str]]) -> list[Kind]:
    width = Counter(map(len, rows)).most_common(1)[0][0]
    kinds = []
    for column in list(zip_longest(*rows, fillvalue=""))[:width]:
        found = Counter(map(kind_of, column))
        del found[Kind.MISSING]
        kinds.append(found.most_common(1)[0][0] if found else Kind.MISSING)
    if Kind.NUMBER not in kinds:
        example = next((cell for cell in rows[0] if re.search(r"\d", cell)), None)
        hint = f"; if {example[:40]!r} is several, pass --delimiter" if example else ""
        raise NoTableError(f"it holds no rows of numbers{hint}")
    return kinds


def _first_row(
    lines: list[str], filled: list[int], delimiter: str, kinds: list[Kind], may_skip: bool
) -> int:
    def is_data(number: int) -> bool:
        found = [kind_of(cell) for cell in split(lines[number], delimiter)]
        pairs = [
            (kind, usual)
            for kind, usual in zip_longest(found[: len(kinds)], kinds, fillvalue=Kind.MISSING)
            if usual in (Kind.NUMBER, Kind.TIME)
        ]
        matches = sum(kind is usual for kind, usual in pairs)
        is_clean = all(kind in (usual, Kind.MISSING) for kind, usual in pairs)
        is_whole = len(found) >= len(pairs) and matches > 0
        # One empty column is a clock that was left out, under a header. More may hold settings.
        is_setting = (
            kinds[0] is Kind.MISSING
            and kinds[1] is not Kind.MISSING
            and found[0] is not Kind.MISSING
        )
        return is_clean and is_whole and not is_setting

    first = next((k for k, number in enumerate(filled) if is_data(number)), None)
    if first is None:
        raise NoTableError("it holds no rows of numbers")
    # A header ends any title, even one with rows of numbers in it.
    for k in range(first + 1, min(first + _LONGEST_TITLE, len(filled) // 2) if may_skip else 0):
        cells = split(lines[filled[k]], delimiter)
        is_above = k > first and not is_data(filled[k]) and is_data(filled[k + 1])
        if (
            is_above
            and header.is_names(cells, kinds)
            and lines[filled[k]] not in lines[: filled[k]]
        ):
            first = k + 1
    return filled[first]


def _decimal(cells: list[str]) -> str:
    commas = [cell for cell in cells if "," in cell]
    if not commas:
        return "."
    if dotted := next((cell for cell in cells if "." in cell), None):
        raise ValueError(
            f"it mixes commas and points in numbers ({commas[0]}, {dotted}); save it without "
            "thousands separators, or name the decimal mark of the channels with --decimal"
        )
    if all(map(_GROUPED.fullmatch, commas)) and any(cell.lstrip("-").isdigit() for cell in cells):
        raise ValueError(
            f"the comma in {commas[0]} could mark decimals or thousands; "
            "pass --decimal , or save it without thousands separators"
        )
    return ","
