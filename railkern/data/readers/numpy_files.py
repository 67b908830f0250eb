"""NPY and NPZ. Pickled objects are refused, since loading them would run code."""

import re
import zipfile
from pathlib import Path

import numpy as np

from railkern.data.readers import limits
from railkern.data.readers.columns import Table, table_of_array
from railkern.data.readers.variables import table_of_variables


def read(path: Path) -> Table:
    try:
        if not zipfile.is_zipfile(path):
            return table_of_array(np.lib.format.open_memmap(path, mode="r"))
        with np.load(path, allow_pickle=False) as archive:
            limits.check_bytes(sum(member.file_size for member in archive.zip.infolist()))
            return table_of_variables({key: np.asarray(archive[key]) for key in archive.files})
    except ValueError as error:
        if re.search("pickle|Python objects", str(error)):
            raise ValueError(
                "it holds pickled Python objects, which could run code; save numbers or strings"
            ) from error
        raise
