"""MAT files: v5 through SciPy, v7.3 through h5py, and CWRU's changing variable names."""

import hashlib
import math
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import scipy.io
from numpy.typing import NDArray

from railkern.data import cwru
from railkern.data.readers import limits
from railkern.data.readers.columns import Column, Table
from railkern.data.readers.variables import table_of_variables

_CWRU_NAME = re.compile(r"X(\d+)_(DE|FE|BA)_time")


def read(path: Path) -> Table:
    if scipy.io.matlab.matfile_version(path, appendmat=False)[0] == 2:
        variables = _read_hdf5(path)
    else:
        limits.check_values(
            sum(math.prod(shape) for _, shape, _ in scipy.io.whosmat(path, appendmat=False))
        )
        variables = dict(_flattened(scipy.io.loadmat(path, appendmat=False, simplify_cells=True)))
    if any(map(_CWRU_NAME.fullmatch, variables)):
        return _table_of_cwru(path, variables)
    return table_of_variables(variables)


def _flattened(struct: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, NDArray[Any]]]:
    for key, value in struct.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{key}.")
        elif not key.startswith("__"):
            array = np.asarray(value)
            is_text = array.dtype == object and all(isinstance(cell, str) for cell in array.flat)
            yield prefix + key, array.astype(str) if is_text else array


def _read_hdf5(path: Path) -> dict[str, NDArray[Any]]:
    import h5py

    with h5py.File(path, "r") as file:
        found: dict[str, Any] = {}
        file.visititems(found.__setitem__)
        sets = {key: item for key, item in found.items() if isinstance(item, h5py.Dataset)}
        if any(item.external or item.is_virtual for item in sets.values()):
            raise ValueError("it refers to data in other files")
        limits.check_values(sum(item.size or 0 for item in sets.values()))

        def value(item: Any) -> NDArray[Any]:
            kind = item.attrs.get("MATLAB_class", b"")
            if kind == b"cell":
                cells = [file[reference] for reference in item[()].flat]
                is_text = all(cell.attrs.get("MATLAB_class") == b"char" for cell in cells)
                return np.array([value(cell).item() for cell in cells] if is_text else [])
            if kind == b"char":
                return np.array(["".join(map(chr, row)) for row in np.atleast_2d(item[()].T)])
            if item.dtype.names == ("real", "imag"):
                return item["real"] + 1j * item["imag"]
            return np.asarray(item[()]).T

        return {key.replace("/", "."): value(item) for key, item in sets.items() if key[0] != "#"}


def _table_of_cwru(path: Path, variables: dict[str, NDArray[Any]]) -> Table:
    """These files state no rate, so the catalogue supplies it for those that it recognises."""
    with path.open("rb") as file:
        checksum = hashlib.file_digest(file, "sha256").hexdigest()
    entry = next((each for each in cwru.catalogue() if each.sha256 == checksum), None)
    found = {(int(m[1]), m[2]): variables[m[0]] for m in map(_CWRU_NAME.fullmatch, variables) if m}
    numbers = {number for number, _ in found}
    if len(numbers) > 1:
        own = numbers & {entry.number if entry else int(re.sub(r"\D", "", path.stem) or -1)}
        if not own:
            raise ValueError(f"it holds several CWRU recordings, {sorted(numbers)}")
        numbers = own
    (number,) = numbers
    columns = [
        Column(end, found[number, end].ravel())
        for end in ("DE", "FE", "BA")
        if (number, end) in found
    ]
    return Table(columns, float(entry.fs) if entry else None)
