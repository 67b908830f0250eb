"""Universal File Format data set 58, through pyuff."""

from pathlib import Path

import numpy as np
import pyuff

from railkern.data.readers.columns import Column, Table

_DIRECTIONS = ["", "X", "Y", "Z", "RX", "RY", "RZ"]
_FUNCTIONS = {
    2: "an auto spectrum",
    3: "a cross spectrum",
    4: "a frequency response",
    6: "a coherence",
    9: "a power spectral density",
    12: "a spectrum",
}
_GENERAL, _TIME_RESPONSE, _FREQUENCY_AXIS = 0, 1, 18


def read(path: Path) -> Table:
    file, table = pyuff.UFF(str(path)), Table([])
    for index in np.flatnonzero(np.asarray(file.get_set_types()) == 58):
        found = file.read_sets(int(index))
        kind = found["func_type"]
        if (
            kind not in (_GENERAL, _TIME_RESPONSE)
            or found["abscissa_spec_data_type"] == _FREQUENCY_AXIS
        ):
            what = _FUNCTIONS.get(kind, "a spectrum or other function")
            table.notes.append(f"it holds {what}, not a time history")
            continue
        if not found["abscissa_spacing"]:
            raise ValueError("its samples are not evenly spaced")
        name = (
            f"{found['rsp_node']}{_DIRECTIONS[abs(found['rsp_dir'])]}" if found["rsp_node"] else ""
        )
        table.columns.append(Column(name, found["data"], float(f"{1 / found['abscissa_inc']:.6g}")))
    if not table.columns:
        raise ValueError(table.notes[0] if table.notes else "it holds no data set 58")
    # Where nodes are not filled in, they name nothing.
    if len({column.name for column in table.columns} - {""}) < len(table.columns):
        table.columns = [column._replace(name="") for column in table.columns]
    return table
