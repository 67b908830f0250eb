"""HDF5, through h5py. An attribute describes its data set or group, as a variable would."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from railkern.data.readers import limits
from railkern.data.readers.data_frames import table_of_frame
from railkern.data.readers.options import Reading
from railkern.data.readers.table import Table
from railkern.data.readers.variables import table_of_variables


def read(path: Path, reading: Reading) -> Table:
    with h5py.File(path, "r") as file:
        frames: dict[str, Any] = {}
        tree = _tree(file, frames)
        if frames:
            return table_of_frame(reading.pick_table(frames, "frame", bool))
        return table_of_variables(tree, reading)


def members(group: h5py.Group) -> dict[str, Any]:
    """What a group holds itself. Nothing is read from other files."""
    found = {
        name: group[name]
        for name in group
        if isinstance(group.get(name, getlink=True), h5py.HardLink)
    }
    if any(isinstance(m, h5py.Dataset) and (m.external or m.is_virtual) for m in found.values()):
        raise ValueError("it refers to data in other files")
    return found


def _tree(group: h5py.Group, frames: dict[str, Any]) -> dict[str, Any]:
    tree = _attributes(group)
    if group.attrs.get("pandas_type") in (b"frame", b"frame_table"):
        frames[group.name[1:]] = group
    for name, member in members(group).items():
        if isinstance(member, h5py.Group):
            tree[name] = _tree(member, frames)
        elif isinstance(member, h5py.Dataset) and member.shape is not None:
            tree[name] = _unpacked(member)
            tree |= {(name, key): value for key, value in _attributes(member).items()}
    return tree


def _unpacked(data: h5py.Dataset) -> Any:
    """By netCDF's convention. A factor for each channel goes along the shorter axis."""
    if {"scale_factor", "add_offset", "_FillValue"}.isdisjoint(
        data.attrs
    ) or data.dtype.kind not in "fiu":
        return data
    limits.check_values(data.size)
    raw = data[()].T if data.ndim == 2 and data.shape[0] < data.shape[1] else data[()]
    values = raw.astype(float) * data.attrs.get("scale_factor", 1) + data.attrs.get("add_offset", 0)
    return np.where(raw == data.attrs.get("_FillValue", np.nan), np.nan, values)


def _attributes(item: Any) -> dict[Any, Any]:
    """Scalars and texts only: a list of gains must not pass for a signal."""
    values = {}
    for key in item.attrs:
        with suppress(OSError):  # of a type that h5py has no counterpart for
            values[key] = np.asarray(item.attrs[key])
    return {key: v for key, v in values.items() if v.size == 1 or v.dtype.kind in "USO"}
