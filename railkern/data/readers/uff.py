"""Universal File Format data set 58, through pyuff."""

import re
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import pyuff

from railkern.data.readers import stated
from railkern.data.readers.options import Reading
from railkern.data.readers.table import Column, Role, Table
from railkern.data.units import quantity_of

_DIRECTIONS = ["", "X", "Y", "Z", "RX", "RY", "RZ"]
_FUNCTIONS = {
    2: "an auto spectrum",
    3: "a cross spectrum",
    4: "a frequency response",
    6: "a coherence",
    9: "a power spectral density",
    12: "a spectrum",
}
_GENERAL, _TIME_RESPONSE = 0, 1
_TIME_AXES, _RPM = (0, 1, 17), 19  # of the kinds of axis: unknown, general and time


def read(path: Path, reading: Reading) -> Table:
    file, table = pyuff.UFF(str(path)), Table([])
    for index in np.flatnonzero(np.asarray(file.get_dataset_types()) == 58):
        found = file.read_datasets(int(index))
        kind, axis = found["func_type"], found["abscissa_spec_data_type"]
        is_time = axis in _TIME_AXES and quantity_of(found["abscissa_axis_units_lab"]) in (
            "",
            "time",
        )
        if kind in (_GENERAL, _TIME_RESPONSE) and is_time:
            table.columns.append(_column(found))
            table.is_cut |= len(found["data"]) < found["num_pts"]
        else:
            what = _FUNCTIONS.get(kind, "a function of frequency, speed or order")
            table.notes.append(f"it holds {what}, not a time history")
    if _ends_inside_a_set(path):
        table.notes.append("it is cut short inside its last data set, which is lost")
        table.doubt = f"{table.notes[-1]}; to read the others, name them with --channels"
    if not table.columns:
        raise ValueError(table.notes[0] if table.notes else "it holds no data set 58")
    channels = [column for column in table.columns if column.role is not Role.SPEED]
    counts = Counter(column.name for column in channels)
    if 2 * sum(count for name, count in counts.items() if name and count > 1) > len(channels):
        places = [str(n) for n, column in enumerate(table.columns, 1) if column in channels]
        table.doubt = (
            "it holds several runs of the same nodes; choose one run's data sets by number, "
            f"as with --channels {','.join(places[: len(counts)])}"
        )
    elif len(counts.keys() - {""}) < len(channels):
        for column in channels:  # nodes that are not filled in name nothing
            column.name = ""
    return table


def _column(found: dict[str, Any]) -> Column:
    node, direction = found["rsp_node"], found["rsp_dir"]
    unit = found["ordinate_axis_units_lab"]
    if found["ordinate_spec_data_type"] == _RPM:
        return Column("rpm", found["data"][: found["num_pts"]], role=Role.SPEED)
    return Column(
        f"{node}{_DIRECTIONS[abs(direction)]}" if node else "",
        found["data"][: found["num_pts"]],
        "" if unit == "NONE" else unit,
        fs=stated.in_hertz(
            found["abscissa_inc"], found["abscissa_axis_units_lab"], is_interval=True
        ),
        start=found["abscissa_min"],
        fault="" if found["abscissa_spacing"] else "has samples that are not evenly spaced",
        is_reversed=direction < 0,
    )


def _ends_inside_a_set(path: Path) -> bool:
    """A line of -1 opens each set and another closes it. pyuff skips a set that is not closed."""
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - 400, 0))
        tail = file.read().rstrip(b" \r\n\0\x1a")
    return not tail.endswith(b"    -1") or re.search(rb"    -1\s+-1$", tail) is not None
