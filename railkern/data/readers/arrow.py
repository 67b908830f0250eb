"""Parquet, through Arrow."""

from contextlib import suppress
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow.parquet import ParquetFile

from railkern.data.readers import limits
from railkern.data.readers.long_layout import MOST_LEVELS
from railkern.data.readers.options import Reading
from railkern.data.readers.table import Column, Role, Table


def read(path: Path, reading: Reading) -> Table:
    with ParquetFile(path) as file:
        about = file.metadata
        limits.check_values(about.num_rows * about.num_columns)
        limits.check_bytes(
            sum(about.row_group(n).total_byte_size for n in range(about.num_row_groups))
        )
        table = file.read()
    # pandas numbers the columns that have no names.
    own = [name for name in table.column_names if not name.startswith("__index_level_")]
    unnamed = own if own == [str(n) for n in range(len(own))] else []
    names = ["" if name in unnamed else name for name in table.column_names]
    return Table(list(map(_column, names, table.columns)))


def _column(name: str, cells: pa.ChunkedArray) -> Column:
    if pa.types.is_dictionary(cells.type):
        cells = cells.cast(cells.type.value_type)
    if pa.types.is_decimal(cells.type) or pa.types.is_null(cells.type):
        cells = cells.cast(pa.float64())
    if pa.types.is_time(cells.type):
        cells = cells.cast(pa.time64("ns")).cast(pa.int64()).cast(pa.duration("ns"))
    if pa.types.is_string_view(cells.type):
        cells = cells.cast(pa.large_string())
    if not (pa.types.is_string(cells.type) or pa.types.is_large_string(cells.type)):
        return Column(name, cells.to_numpy())
    for zone in (None, "UTC"):
        with suppress(pa.ArrowInvalid):
            return Column(name, cells.cast(pa.timestamp("ns", zone)).to_numpy())
    levels = pc.unique(cells).drop_null()
    if len(levels) > MOST_LEVELS:
        return Column(name, np.empty(0), role=Role.TEXT)
    codes = pc.index_in(cells, levels).fill_null(-1).to_numpy()
    return Column(name, codes, role=Role.TEXT, levels=tuple(levels.to_pylist()))
