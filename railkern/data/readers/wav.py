"""WAV, through SciPy. Integer samples are scaled to a full range of -1 to 1."""

import warnings
from pathlib import Path

import numpy as np
from scipy.io import wavfile

from railkern.data.readers import limits
from railkern.data.readers.columns import Table, table_of_array


def read(path: Path) -> Table:
    with warnings.catch_warnings(record=True) as remarks:
        warnings.simplefilter("always")
        fs, samples = wavfile.read(path)
    limits.check_values(samples.size)
    if samples.dtype.kind != "f":
        half_range = np.float32(2 ** (8 * samples.itemsize - 1))
        samples = samples / half_range - (samples.dtype.kind == "u")
    table = table_of_array(samples.T, [""] * (samples.shape[1] if samples.ndim > 1 else 1))
    cut_short = any("EOF" in str(remark.message) for remark in remarks)
    return Table(table.columns, float(fs), ["it ends before its header says"] * cut_short)
