"""Parses a table's rows, a block at a time."""

from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.csv
from numpy.typing import NDArray

from railkern.data.names import counted
from railkern.data.readers import limits
from railkern.data.readers.table import Column, Role, Table
from railkern.data.readers.text.cells import MISSING, Kind
from railkern.data.readers.text.layout import Layout
from railkern.data.readers.text.rows import Rows
from railkern.data.readers.text.stores import Store


class Body:
    """The rows below a header."""

    def __init__(self, layout: Layout) -> None:
        self._layout, self._count = layout, 0
        self.rows = Rows(layout)
        self._stores = [Store(kind, layout.decimal) for kind in layout.kinds]
        self._empty_rows: list[NDArray[np.intp]] = []

    def add(self, block: str) -> None:
        parsed = self._parsed(block)
        is_empty = np.ones(len(parsed), bool)
        for store, cells in zip(self._stores, parsed.columns, strict=True):
            values = store.add(cells, self._count)
            if values is not None and is_empty.any():
                is_empty &= np.isnan(values)
        self._empty_rows.append(self._count + np.flatnonzero(is_empty))
        self._count += len(parsed)
        limits.check_values(self._count * self._layout.kinds.count(Kind.NUMBER))

    def add_last(self, block: str) -> None:
        self.add(self.rows.without_footer(block))

    def table(self) -> Table:
        layout, table = self._layout, Table([], notes=self.rows.notes())
        spacers = self._spacers()
        for name, unit, store in zip(layout.names, layout.units, self._stores, strict=True):
            values = store.values()
            values = np.delete(values, spacers) if len(values) and len(spacers) else values
            column = Column(name, values, unit, fault=store.fault)
            if store.kind is Kind.TIME:
                column.role, column.unit = Role.CLOCK, "s"
            elif store.kind is Kind.TEXT:
                column.role, column.levels = Role.TEXT, tuple(store.levels or ())
            elif store.fault and len(table.columns) in layout.spare and np.isnan(values).all():
                column.role, column.fault = Role.TEXT, ""  # such as a note on a few rows
            elif not (store.fault or np.isfinite(values[:1]).any()) and np.isnan(values).all():
                column.role = Role.EMPTY
            table.columns.append(column)
        joins = np.array(list(self.rows.headers), int)
        if 0 < len(spacers) < self._count / 3:
            joins = np.union1d(joins, spacers)
            table.notes.append(f"{counted(len(spacers), 'empty row')} left out")
        table.joins = (joins - np.searchsorted(spacers, joins)).tolist()
        if layout.start > any(layout.names) + any(layout.units):
            table.notes.append(f"its data starts on line {layout.start + 1}")
        return table

    def _spacers(self) -> NDArray[np.intp]:
        """Empty rows that are layout. A run of them, or one in a lone column, is missing data."""
        rows = np.concatenate(self._empty_rows)
        if len(rows) >= self._count / 2.1 and (np.diff(rows) > 1).all():
            return rows  # double spacing
        is_lone = (np.diff(rows, prepend=-2) > 1) & (np.diff(rows, append=self._count + 1) > 1)
        return rows[is_lone] if len(self._stores) > 1 else rows[:0]

    def _parsed(self, block: str) -> pa.Table:
        if self._layout.delimiter == " ":
            block = "\n".join(" ".join(line.split()) for line in block.split("\n"))
        with suppress(pa.ArrowInvalid):
            if not self._swallows_rows(parsed := self._read(block, as_text=False), block):
                return parsed
        block = self.rows.mended(block, self._count)
        with suppress(pa.ArrowInvalid):
            return self._read(block, as_text=False)
        return self._read(block, as_text=True)

    def _swallows_rows(self, parsed: pa.Table, block: str) -> bool:
        """A cell may run over lines, but one whose quote is not closed takes whole rows with it."""
        if '"' not in block or len(parsed) == block.count("\n"):
            return False
        counts = (line.count(self._layout.delimiter) for line in block.split("\n") if line)
        return len(parsed) < sum(count >= len(self._stores) - 1 for count in counts)

    def _read(self, block: str, as_text: bool) -> pa.Table:
        layout = self._layout
        kinds = {
            str(n): pa.float64() if kind is Kind.NUMBER and not as_text else pa.string()
            for n, kind in enumerate(layout.kinds)
        }
        return pyarrow.csv.read_csv(
            pa.BufferReader(block.encode()),
            pyarrow.csv.ReadOptions(column_names=list(kinds)),
            pyarrow.csv.ParseOptions(delimiter=layout.delimiter, ignore_empty_lines=len(kinds) > 1),
            pyarrow.csv.ConvertOptions(
                column_types=kinds,
                null_values=[*MISSING, " "],
                decimal_point=layout.decimal,
                strings_can_be_null=True,
            ),
        )
