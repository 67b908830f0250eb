"""NPY and NPZ. Pickled objects are refused, since loading them would run code."""

import zipfile
from pathlib import Path
from typing import IO, Any

from numpy.lib import format as npy

from railkern.data.readers import limits
from railkern.data.readers.options import Reading
from railkern.data.readers.table import Table, columns_of_array
from railkern.data.readers.variables import Unreadable, table_of_variables

_PICKLED = Unreadable("pickled Python objects, which could run code")


def read(path: Path, reading: Reading) -> Table:
    if not zipfile.is_zipfile(path):
        with path.open("rb") as file:
            if _is_pickled(file):
                raise ValueError(f"it holds {_PICKLED.what}; save numbers or strings")
        return Table(columns_of_array(npy.open_memmap(path, mode="r")))
    tree: dict[str, Any] = {}
    with zipfile.ZipFile(path) as archive:
        limits.check_bytes(sum(member.file_size for member in archive.infolist()))
        for name in (name for name in archive.namelist() if name.endswith(".npy")):
            with archive.open(name) as member:
                tree[name[:-4]] = _PICKLED if _is_pickled(member) else npy.read_array(member)
    return table_of_variables(tree, reading)


def _is_pickled(file: IO[bytes]) -> bool:
    is_first = npy.read_magic(file) == (1, 0)
    *_, dtype = (npy.read_array_header_1_0 if is_first else npy.read_array_header_2_0)(file)
    file.seek(0)
    return dtype.hasobject
