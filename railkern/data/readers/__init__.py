"""Recordings from files, arrays and tensors. One module a format, each imported on use."""

import os
from contextlib import suppress
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from railkern import extras
from railkern.data.arrays import as_array
from railkern.data.readers import limits
from railkern.data.readers.assembly import assemble
from railkern.data.readers.options import Reading
from railkern.data.readers.table import Column, Table, columns_of_array
from railkern.data.recordings import Recording
from railkern.data.sensors import Sensors

__all__ = ["FORMATS", "Reading", "Source", "read", "survey"]

Source = str | os.PathLike[str] | NDArray[Any] | Tensor | Recording

_SUFFIXES = {
    "text": ".csv .tsv .txt .dat .asc .prn .tab .lvm .gz .zip",
    "spreadsheet": ".xlsx .xlsm .xlsb .xls .ods",
    "numpy_files": ".npy .npz",
    "hdf5": ".h5 .hdf5 .hdf .he5",
    "uff": ".uff .unv .ufb",
    "matlab": ".mat",
    "arrow": ".parquet",
    "tdms": ".tdms",
    "audio": ".wav .flac .aif .aiff .w64 .rf64",
    "mdf": ".mf4 .mdf",
}
FORMATS = {suffix: name for name, suffixes in _SUFFIXES.items() for suffix in suffixes.split()}


class Survey(NamedTuple):
    """A recording, all the columns of its file, and those that became its channels."""

    recording: Recording
    columns: list[Column]
    channels: list[Column]


def read(source: Source, *, like: Sensors | None = None, **options: Any) -> Recording:
    """A file, or an array or tensor whose longer axis is time, as a float32 recording.

    Args:
        source: The suffix of a path picks its format. Any other file is read as text.
        like: The channels to look for, such as a model's, if ``channels`` names none.
        options: ``fs``, ``channels``, ``speed``, ``time_column``, ``time_unit``, ``header``,
            ``delimiter``, ``decimal`` and ``table``, as :class:`Reading` describes them.
    """
    reading = Reading.of(options)
    if not isinstance(source, Recording):
        return survey(source, reading, like).recording
    speed = source.speed if reading.speed is None else reading.speed
    source = source.with_channels(reading.channels) if reading.channels else source
    return replace(source, fs=reading.fs or source.fs, speed=speed)


def survey(source: Source, reading: Reading, like: Sensors | None = None) -> Survey:
    is_file = isinstance(source, (str, os.PathLike))
    name = str(source) if is_file else "the array"
    if is_file and not Path(name).is_file():
        with suppress(FileNotFoundError):
            Path(name).stat()  # says so if a folder on the way is closed to us
        raise FileNotFoundError(f"{name} is not a file")
    try:
        table = _read_file(Path(name), reading) if is_file else _table_of_array(source)
        with np.errstate(all="ignore"):  # files hold infinities, which are reported later
            recording, channels = assemble(table, name, reading, like)
    except ValueError as error:
        raise ValueError(f"{name}: {error}") from error
    except MemoryError as error:
        raise MemoryError(f"{name}: there is not enough free memory to read it") from error
    return Survey(recording, table.columns, channels)


def _table_of_array(source: Any) -> Table:
    if isinstance(source, Tensor):
        source = (source.float() if source.element_size() == 2 else source).numpy(force=True)
    return Table(columns_of_array(as_array(source)))


def _read_file(path: Path, reading: Reading) -> Table:
    suffix, size = path.suffix.lower(), path.stat().st_size
    if size == 0:
        raise ValueError("it is empty")
    limits.check_bytes(size)
    path.open("rb").close()  # libraries misname the cause if it cannot be opened
    try:
        reader = import_module(f"railkern.data.readers.{FORMATS.get(suffix, 'text')}")
        return reader.read(path, reading)
    except ModuleNotFoundError as error:
        raise ValueError(f"reading it {extras.needs(error, 'formats')}") from error
    except (ValueError, MemoryError):
        raise
    except (AttributeError, ImportError) as error:
        raise ValueError(
            f"the reader of {suffix or 'text'} files failed ({error}). The file may well be sound: "
            "a library may have changed, so upgrade railkern and its extra [formats]"
        ) from error
    except Exception as error:  # each library has its own ways to fail
        raise ValueError(f"it could not be read as a {suffix or 'text'} file ({error})") from error
