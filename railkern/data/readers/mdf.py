"""ASAM's Measurement Data Format, through asammdf. Each group has a clock of its own."""

from pathlib import Path

import numpy as np
from asammdf import MDF

from railkern.data.readers import limits
from railkern.data.readers.options import Reading
from railkern.data.readers.table import Column, Role, Table

_TIME = 1  # a group may also run against angle, distance or an index


def read(path: Path, reading: Reading) -> Table:
    columns, clocks = [], {}
    with path.open("rb") as stream, MDF(stream) as file:
        limits.check_values(sum(g.channel_group.cycles_nr * len(g.channels) for g in file.groups))
        for signal in file.iter_channels():
            group, values = f"group {signal.group_index + 1}", signal.samples
            if values.ndim > 1 or len(values) < 2:
                continue
            if signal.invalidation_bits is not None and values.dtype.kind in "fiu":
                values = np.ma.array(values, mask=signal.invalidation_bits)
            columns.append(Column(signal.name, values, signal.unit, group=group))
            if signal.master_metadata and signal.master_metadata[1] == _TIME:
                clocks[group] = Column("time", signal.timestamps, "s", Role.CLOCK, group=group)
    if reading.table is not None:
        wanted = reading.pick_table({c.group: c.group for c in columns}, "group", bool)
        columns = [column for column in columns if column.group == wanted]
    return Table([*columns, *clocks.values()])
