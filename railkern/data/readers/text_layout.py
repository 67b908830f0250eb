"""Finds the table in a text file: its delimiter, decimal mark, header and first row."""

import csv
import re
from collections import Counter
from itertools import islice
from typing import NamedTuple

SAMPLE_LINES = 500
BLANKS = ("", "nan", "NaN", "NAN", "NA", "N/A", "n/a", "#N/A", "null", "NULL", "None")
# Wider than what is parsed: a column in another notation is an error, not text to leave out.
_NUMBER = re.compile(
    r"(?!\d+\.\d+\.\d{4}\b)[+(-]?((\d[\d.,'\s]*|[.,]\d+)([eE][+-]?\d+)?|inf|Inf|INF)[)-]?"
)
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")


class Layout(NamedTuple):
    delimiter: str  # a space stands for any run of blanks
    decimal: str
    names: list[str]  # empty strings where there is no header
    is_numeric: list[bool]
    lines_above: int
    start: int  # the offset of the first row of data


def split(line: str, delimiter: str) -> list[str]:
    cells = next(
        csv.reader(
            [line.strip() if delimiter == " " else line], delimiter=delimiter, skipinitialspace=True
        )
    )
    return [cell.strip() for cell in cells]


def is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell) is not None


def find_layout(text: bytes) -> Layout:
    # Lines of nothing but delimiters are a spreadsheet's empty rows.
    lines = (m for m in re.finditer(rb"[^\r\n]+", text) if m[0].strip(b' \t,;|"'))
    sample = [(match.start(), match[0].decode()) for match in islice(lines, SAMPLE_LINES)]
    if not sample:
        raise ValueError("it is empty")
    delimiter = _delimiter([line for _, line in sample])
    rows = [split(line, delimiter) for _, line in sample]

    lower = rows[len(rows) // 2 :]
    width = Counter(map(len, lower)).most_common(1)[0][0]
    columns = zip(*(row for row in lower if len(row) == width), strict=True)
    is_numeric = [
        2 * sum(is_number(c) or c in BLANKS for c in column) > len(column) for column in columns
    ]

    def is_data(row: list[str]) -> bool:
        cells = [cell for cell, numeric in zip(row, is_numeric, strict=False) if numeric]
        return (
            len(row) == width
            and sum(map(is_number, cells))
            > sum(not (is_number(c) or c in BLANKS) for c in cells) * 2
        )

    first = next((n for n, row in enumerate(rows) if is_data(row)), None)
    if first is None:
        raise ValueError("it holds no rows of numbers")
    # A header ends any title, even one with numbers in it.
    for n in range(first + 1, len(rows) - len(lower)):
        if (
            not is_data(rows[n])
            and n - first < 20
            and _is_header(rows[n], width)
            and is_data(rows[n + 1])
        ):
            first = n + 1
    # Rows between the header and the first clean one are data too, however spoiled.
    spoiled = first
    while (
        spoiled > 0 and len(rows[spoiled - 1]) == width and any(map(is_number, rows[spoiled - 1]))
    ):
        spoiled -= 1
    if spoiled > 0 and _is_header(rows[spoiled - 1], width):
        first = spoiled
    names = _names(rows[:first], width)
    if not any(names) and _counts_columns(rows[first]):
        first += 1
    body = [
        [cell for cell, numeric in zip(row, is_numeric, strict=False) if numeric]
        for row in rows[first:]
    ]
    return Layout(
        delimiter,
        _decimal([cell for row in body for cell in row]),
        names,
        is_numeric,
        first,
        sample[min(first, len(sample) - 1)][0],
    )


def _delimiter(lines: list[str]) -> str:
    lower = lines[len(lines) // 2 :][-20:]
    for delimiter in "\t;|, ":
        if 2 * sum(len(split(line, delimiter)) > 1 for line in lower) > len(lower):
            return ";" if delimiter == "," and _is_one_column(lines, lower) else delimiter
    return ";"


def _is_one_column(lines: list[str], lower: list[str]) -> bool:
    """Whether lines such as 0,25 are one number with a decimal comma, not two integers."""
    if not all(re.fullmatch(r"\s*[+-]?\d+(,\d+([eE][+-]?\d+)?)?\s*", line) for line in lower):
        return False
    if any(re.search(r",(0\d|\d+[eE])|-0,", line) for line in lines):
        return True
    if any(re.search(r"\d,-\d", line) for line in lines):
        return False
    if titles := [line for line in lines if re.search(r"[^\W\d]", line)]:
        return "," not in titles[-1]
    raise ValueError(f"{lower[0].strip()!r} could be one number or two; add a header row")


def _is_header(row: list[str], width: int) -> bool:
    """Every cell is a name, but for an index's at the start or a stray delimiter's at the end."""
    names = [cell for cell in row if cell]
    # In two columns, a name beside an empty cell is more likely a title.
    if width == 2 and len(names) == 1 and row[0]:
        return False
    return (
        abs(len(row) - width) <= 1
        and len(names) >= max(width - 1, 1)
        and not any(map(is_number, names))
    )


def _names(above: list[list[str]], width: int) -> list[str]:
    """From the header, which may have a row of units below it."""
    if above and above[-1][0].startswith("#") and above[-1] != ["#"]:
        above = [
            *above[:-1],
            [cell for cell in [above[-1][0].lstrip("# "), *above[-1][1:]] if cell],
        ]
    headers = [row for row in above[-2:] if _is_header(row, width)]
    if not headers:
        return [""] * width
    header = headers[0] if all(map(_is_unit, above[-1])) else headers[-1]
    return ([""] * (width - len(header)) + header)[:width]


def _is_unit(cell: str) -> bool:
    return (
        re.fullmatch(r"|[\[(].*[\])]|-|[mµμunk]?(s|g|V|m|Pa|N|Hz)(/\S+)?|sec|°C|rpm", cell)
        is not None
    )


def _counts_columns(row: list[str]) -> bool:
    """Whether this is the header 0, 1, 2, ... that pandas gives unnamed columns."""
    cells = row[1:] if not row[0] else row
    return len(row) > 1 and cells == [str(n) for n in range(len(cells))]


def _decimal(cells: list[str]) -> str:
    commas = [cell for cell in cells if "," in cell]
    if not commas:
        return "."
    if dotted := next((cell for cell in cells if "." in cell), None):
        raise ValueError(
            f"it mixes commas and points in numbers ({commas[0]}, {dotted}); "
            "save it without thousands separators"
        )
    if all(map(_GROUPED.fullmatch, commas)) and any(cell.lstrip("-").isdigit() for cell in cells):
        raise ValueError(
            f"the comma in {commas[0]} could mark decimals or thousands; use decimal points"
        )
    return ","
