"""Parquet, and the Arrow tables that text is parsed into."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import pyarrow as pa

from railkern.data.readers import limits
from railkern.data.readers.columns import Column, Table


def read(path: Path) -> Table:
    from pyarrow.parquet import ParquetFile

    with ParquetFile(path) as file:
        about = file.metadata
        limits.check_values(about.num_rows * about.num_columns)
        limits.check_bytes(
            sum(about.row_group(n).total_byte_size for n in range(about.num_row_groups))
        )
        table = file.read()
    counted = table.column_names == [str(n) for n in range(table.num_columns)]
    return table_of_arrow(table, [""] * table.num_columns if counted else table.column_names)


def table_of_arrow(table: pa.Table, names: Sequence[str]) -> Table:
    found = Table([])
    for name, column in zip(names, table.columns, strict=True):
        if column.null_count == len(column) and not name:
            continue  # a delimiter at the end of each line
        if pa.types.is_decimal(column.type):
            column = column.cast(pa.float64())
        elif pa.types.is_string(column.type) or pa.types.is_large_string(column.type):
            for zone in (None, "UTC"):
                with suppress(pa.ArrowInvalid):
                    column = column.cast(pa.timestamp("ns", zone))
                    break
        if column.null_count == len(column):
            found.notes.append(f"{name} is empty, and is left out")
        else:
            found.columns.append(Column(name, column.to_numpy()))
    return found
