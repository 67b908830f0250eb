"""The frames that pandas stores in HDF5. pandas itself would unpickle them, which can run code."""

import pickletools
from collections.abc import Iterator
from typing import Any

import h5py
import numpy as np

from railkern.data.readers import limits
from railkern.data.readers.table import Column, Role, Table


def table_of_frame(frame: h5py.Group) -> Table:
    limits.check_values(sum(getattr(member, "size", 0) for member in frame.values()))
    columns: list[Column] = []
    for names, values, kind in _blocks(frame):
        if kind.startswith((b"datetime64", b"timedelta64")):
            unit = kind.partition(b"[")[2][:2].strip(b"],") or b"ns"
            values = values.astype(f"m8[{unit.decode()}]")
        columns += map(Column, names, values.reshape(len(values), -1).T)
    index = columns[0]
    if index.role is None and (index.values.dtype.kind != "f" or (np.diff(index.values) < 0).any()):
        index.name, index.role = "index", Role.COUNTER
    return Table(columns)


def _blocks(frame: h5py.Group) -> Iterator[tuple[list[str], Any, bytes]]:
    """Names, their values ``(rows, names)`` and their type. The index comes first."""
    if rows := frame.get("table"):
        yield ["time"], rows["index"], rows.attrs["index_kind"]
        for field in rows.dtype.names[1:]:
            steps = pickletools.genops(rows.attrs[f"{field}_kind"])
            names = [
                str(value) if op.name == "UNICODE" else ""
                for op, value, _ in steps
                if op.name in ("UNICODE", "INT")
            ]
            yield names, rows[field], rows.attrs[f"{field}_dtype"]
        return
    yield ["time"], frame["axis1"][()], frame["axis1"].attrs["kind"]
    for n in range(frame.attrs["nblocks"]):
        items, block = frame[f"block{n}_items"], frame[f"block{n}_values"]
        names = [item.decode() if isinstance(item, bytes) else "" for item in items]
        if block.dtype != object:
            yield names, block[()], block.attrs.get("value_type", b"")
