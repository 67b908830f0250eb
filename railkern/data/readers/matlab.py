"""MAT files: v5 through SciPy, v7.3 through h5py, and CWRU's changing variable names."""

import math
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import scipy.io
from scipy.io.matlab import MatlabFunction, MatlabObject, MatlabOpaque, mat_struct

from railkern.data import cwru
from railkern.data.readers import limits
from railkern.data.readers.options import Reading
from railkern.data.readers.table import Column, Table
from railkern.data.readers.variables import Unreadable, table_of_variables

_OBJECT = Unreadable("a MATLAB object, such as a table or a string")


def read(path: Path, reading: Reading) -> Table:
    if scipy.io.matlab.matfile_version(path, appendmat=False)[0] == 2:
        import h5py

        with h5py.File(path, "r") as file:
            return table_of_variables(_tree_of_v73(file), reading)
    with suppress(TypeError):  # SciPy cannot list a file that holds an object
        listed = scipy.io.whosmat(path, appendmat=False)
        limits.check_values(sum(math.prod(shape) for _, shape, _ in listed))
    loaded = scipy.io.loadmat(path, appendmat=False, squeeze_me=True, struct_as_record=False)
    tree = {name: _tree(value) for name, value in loaded.items() if not name.startswith("__")}
    if any(map(cwru.VARIABLE.fullmatch, tree)):
        signals, fs, speed = cwru.contents(path, tree)
        return Table(list(map(Column, signals, signals.values())), fs, speed=speed)
    return table_of_variables(tree, reading)


def _tree(value: Any) -> Any:
    if isinstance(value, (MatlabFunction, MatlabObject, MatlabOpaque)):
        return _OBJECT
    if isinstance(value, mat_struct):
        return {name: _tree(getattr(value, name)) for name in value._fieldnames}
    array = np.asarray(value)
    if array.dtype != object:
        return array
    if not isinstance(value, np.ndarray):
        return Unreadable("a sparse matrix")
    return _cells([_tree(cell) for cell in array.ravel("F")])


def _cells(cells: list[Any]) -> Any:
    """A cell array of texts or of single numbers is one array."""
    if cells and all(isinstance(cell, np.ndarray) and cell.size == 1 for cell in cells):
        return np.array([cell.item() for cell in cells])
    return cells


def _tree_of_v73(item: Any) -> Any:
    import h5py

    from railkern.data.readers.hdf5 import members

    kind = item.attrs.get("MATLAB_class", b"")
    if "MATLAB_object_decode" in item.attrs or "MATLAB_sparse" in item.attrs:
        return _OBJECT
    if isinstance(item, h5py.Group):
        own = {name: each for name, each in members(item).items() if not name.startswith("#")}
        if kind == b"struct" and own and all(map(_is_field_of_array, own.values())):
            # A struct array is stored field by field.
            fields = [[_tree_of_v73(item.file[r]) for r in each[()].flat] for each in own.values()]
            return [dict(zip(own, row, strict=True)) for row in zip(*fields, strict=True)]
        return {name: _tree_of_v73(each) for name, each in own.items()}
    limits.check_values(item.size or 0)
    if item.attrs.get("MATLAB_empty"):
        return np.empty(0)
    if h5py.check_ref_dtype(item.dtype):
        return _cells([_tree_of_v73(item.file[reference]) for reference in item[()].flat])
    if kind == b"char":
        return np.array(["".join(map(chr, row)) for row in item[()].T.reshape(-1, item.shape[0])])
    if item.dtype.names == ("real", "imag"):
        return item["real"] + 1j * item["imag"]
    return item if item.size > 1 else np.asarray(item)


def _is_field_of_array(item: Any) -> bool:
    return getattr(item, "dtype", None) == np.dtype(object) and "MATLAB_class" not in item.attrs
