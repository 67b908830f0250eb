"""Splitting a line into cells, and telling what a cell holds."""

import csv
import re
from enum import Enum, auto

MISSING = ["", "nan", "NaN", "NAN", "-nan", "NA", "N/A", "n/a", "#N/A", "null", "NULL", "None"]
MISSING += ["-", "--", "---", "1.#QNAN", "-1.#IND", "OVER", "OVLD", "ovf"]
# Wider than what is parsed: a column in another notation is an error, not text to leave out.
_NUMBER = re.compile(
    r"(?!\d+\.\d+\.\d{4}\b)[+(-]?((\d[\d.,'\s]*|[.,]\d+)([eE][+-]?\d+)?|inf|Inf|INF)[)-]?"
)
# With or without a date, whose order does not matter, since only the time of day is used.
TIME_OF_DAY = (
    r"(?:^|[ T_-])(?:(?P<h>\d+):)?(?P<m>\d+):(?P<s>\d\d)(?:[.,:](?P<f>\d+))?"
    r"(?: ?[AaPp][Mm]| ?[A-Z]{1,4}| ?[+-]\d\d:?\d\d)?$"
)
_TIME_OF_DAY = re.compile(TIME_OF_DAY)


class Kind(Enum):
    NUMBER = auto()
    TIME = auto()
    TEXT = auto()
    MISSING = auto()


def kind_of(cell: str) -> Kind:
    if cell in MISSING:
        return Kind.MISSING
    if _NUMBER.fullmatch(cell):
        return Kind.NUMBER
    return Kind.TIME if cell[0].isdigit() and _TIME_OF_DAY.search(cell) else Kind.TEXT


def is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell) is not None


def is_blank(line: str) -> bool:
    """A line of nothing but delimiters is a spreadsheet's empty row."""
    return not line.strip(' \t,;|"\x1a')


def split(line: str, delimiter: str) -> list[str]:
    """A space stands for any run of blanks."""
    if '"' not in line or line.count('"') % 2:  # a quote that is never closed is plain text
        return [
            cell.strip().strip('"') for cell in line.split(None if delimiter == " " else delimiter)
        ]
    text = line.strip().replace("\t", " ") if delimiter == " " else line
    cells = next(csv.reader([text], delimiter=delimiter, skipinitialspace=True))
    return [cell.strip() for cell in cells]


def trimmed(cells: list[str]) -> list[str]:
    """Without the empty cells at the end."""
    return cells[: max((n + 1 for n, cell in enumerate(cells) if cell), default=0)]
