"""Mends the lines of a table that do not fit it: short, long, repeated headers and footers."""

import re
from collections import Counter

from railkern.data.names import counted
from railkern.data.readers.text.cells import Kind, is_blank, is_number, kind_of, split, trimmed
from railkern.data.readers.text.layout import Layout

_SUMMARY = re.compile(r"(grand )?(total|sum|summe|mean|average|avg|min|max|rms|std):?", re.I)
_LONGEST_FOOTER = 100  # lines
_RATE_TAG = "Delta_X"


class Rows:
    """Turns lines into lines of the table's width, and keeps count of what that took.

    Attributes:
        headers: The first value of each line of a repeated header, by the row that follows it.
    """

    def __init__(self, layout: Layout) -> None:
        self._layout, self._delimiter, self._width = layout, layout.delimiter, len(layout.kinds)
        self._above = {cells[0]: cells for line in layout.above if (cells := self._cells(line))}
        self._counts: Counter[str] = Counter()
        self._ending: list[str] = []
        self.headers: dict[int, dict[str, str]] = {}

    def notes(self) -> list[str]:
        notes = [text.format(counted(n, "row")) for text, n in self._counts.items()]
        if self.headers:
            notes.append(f"its header is repeated {counted(len(self.headers), 'time')} in the data")
        return notes + self._ending

    def without_footer(self, block: str) -> str:
        """The last block, less any closing text, totals and a line that is cut short."""
        lines = block.rstrip(" \n\x1a").rsplit("\n", _LONGEST_FOOTER)
        while lines and (reason := self._why_not_last(lines)) is not None:
            lines.pop()
            if reason and reason not in self._ending:
                self._ending.append(reason)
        return "\n".join(lines) + "\n"

    def mended(self, block: str, rows_before: int) -> str:
        lines: list[str] = []
        for line in block.split("\n")[:-1]:
            is_usual = line.count(self._delimiter) == self._width - 1 and '"' not in line
            if is_usual and not (
                line[:1].isalpha() or line[:1] in "#*" or line in self._layout.above[-1:]
            ):
                lines.append(line)
            elif (fitted := self._fitted(line, rows_before + len(lines))) is not None:
                lines.append(fitted)
        return "\n".join(lines) + "\n"

    def _cells(self, line: str) -> list[str]:
        return trimmed(split(line, self._delimiter))

    def _why_not_last(self, lines: list[str]) -> str | None:
        if "\n" in lines[-1]:
            return None
        if is_blank(lines[-1]):
            return ""
        cells, kinds = split(lines[-1], self._delimiter), self._layout.kinds
        if any(map(_SUMMARY.fullmatch, cells)):
            return "a summary row at its end is left out"
        found = [kind_of(cell) for cell in cells]
        is_words = found[0] is Kind.TEXT and kinds[0] is not Kind.TEXT and not cells[0][0].isdigit()
        if is_words or all(kind is Kind.TEXT for kind in found):
            return "the text below its last row is left out"
        if self._ending or len(lines) < 2:
            return None
        before = split(lines[-2].rpartition("\n")[2], self._delimiter)
        ends_badly = re.fullmatch(r"[+-]|[+-]?[\d.,]+[eE][+-]?", cells[-1])
        if ends_badly or len(cells) < min(len(trimmed(before)), len(kinds)):
            return "its last line is cut short, and is left out"
        return None

    def _fitted(self, line: str, row: int) -> str | None:
        cells = self._cells(line)
        if not line.strip():
            return "" if self._width == 1 else None
        if cells and self._is_aside(cells, row):
            return None
        extra = cells[self._width :]
        if any(map(is_number, extra)) and row > 0:
            # Two lines have run together, or a number holds the delimiter.
            self._counts["the values of {} with too many cells are taken as missing"] += 1
            cells = []
        elif extra:
            self._counts["the extra cells of {} are left out"] += 1
        cells = (cells + [""] * self._width)[: self._width]
        return self._delimiter.join(
            '"' + cell.replace('"', '""') + '"' if self._delimiter in cell or '"' in cell else cell
            for cell in cells
        )

    def _is_aside(self, cells: list[str], row: int) -> bool:
        """Whether it is a comment, or a line of the header again."""
        if cells == self._above.get("") or (
            cells[0] in self._above and kind_of(cells[0]) is Kind.TEXT
        ):
            is_fixed = cells[0] in (self._layout.names[0], _RATE_TAG)
            if is_fixed and cells != self._above[cells[0]]:
                raise ValueError(
                    f"it holds several tables: after row {row}, {cells[0]} has other values"
                )
            self.headers.setdefault(row, {})[cells[0]] = "".join(cells[1:2])
            return True
        is_comment = re.match(r"#(?![A-Z/0]+[!?]?$)|//", cells[0]) is not None
        is_remark = self._width > 1 and len(cells) == 1 and kind_of(cells[0]) is Kind.TEXT
        if is_comment or is_remark:
            self._counts["{} of text among the data left out"] += 1
        return is_comment or is_remark
