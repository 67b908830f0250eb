"""Bearing faults from the Case Western Reserve University Bearing Data Center.

The recordings are theirs and are not shipped: ``cwru.csv`` lists only what each file holds.
"""

import csv
import hashlib
import os
import re
import sys
from collections.abc import Iterable
from dataclasses import replace
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
import torch

from railkern.data.recordings import Recording

URL = "https://engineering.case.edu/sites/default/files/"
FS = 12_000.0
VARIABLE = re.compile(r"X(\d+)_(DE|FE|BA)_time")  # its number changes from file to file
CHANNELS = ("DE", "FE")
FAULT_MILS = (7, 14, 21)  # the 28-mil files lack the fan-end sensor


class Entry(NamedTuple):
    """One file of the catalogue."""

    number: int
    end: str  # of the motor, where the faulty bearing sits: DE, FE, or empty if there is none
    fault: str  # IR (inner race), B (ball), OR (outer race) or Normal
    mils: int  # the fault's diameter, in thousandths of an inch
    clock: int  # where an outer-race fault lies
    load_hp: int
    fs: int
    sha256: str

    @property
    def label(self) -> str:
        if not self.end:
            return "normal"
        return f"{self.end}-{self.fault}{self.mils:03}" + (f"@{self.clock}" if self.clock else "")


@cache
def catalogue() -> tuple[Entry, ...]:
    _, *rows = csv.reader(files(__package__).joinpath("cwru.csv").read_text().splitlines())
    return tuple(
        Entry(int(number), end, fault, int(mils), int(clock), int(load), int(fs), sha256)
        for number, end, fault, mils, clock, load, fs, sha256 in rows
    )


def faults(
    end: Literal["DE", "FE"], load_hp: int = 0, mils: Iterable[int] = FAULT_MILS
) -> list[Entry]:
    """One file for each fault at this end, at the nearest load at which it was recorded."""
    sizes = set(mils)
    wanted = [entry for entry in catalogue() if entry.end == end and entry.mils in sizes]
    wanted.sort(key=lambda entry: abs(entry.load_hp - load_hp), reverse=True)
    return sorted({entry.label: entry for entry in wanted}.values())


def training_set(mils: Iterable[int] = FAULT_MILS) -> list[Recording]:
    """The healthy bearing and the fan end's 13 faults."""
    healthy = [entry for entry in catalogue() if not entry.end and entry.load_hp == 0]
    return load(healthy + faults("FE", mils=mils))


def held_out_set(load_hp: int = 0) -> list[Recording]:
    """The drive end's 13 faults."""
    return load(faults("DE", load_hp))


def by_type(end: Literal["DE", "FE"], mils: Iterable[int]) -> list[Recording]:
    """The faults of these sizes, labelled IR, B or OR.

    Size is what parts the bearings: an outer race at three clock positions may be one bearing.
    """
    return [replace(_read(entry), label=entry.fault) for entry in faults(end, mils=mils)]


def load(entries: Iterable[Entry]) -> list[Recording]:
    """Read the drive-end and fan-end accelerometers of these files, at 12 kHz."""
    return [_read(entry) for entry in entries]


def _read(entry: Entry) -> Recording:
    from scipy.io import loadmat

    path = fetch(entry)
    # By exact name, because one file also holds a copy of its neighbour's arrays.
    names = [f"X{entry.number:03}_{channel}_time" for channel in CHANNELS]
    variables = loadmat(path, variable_names=names)
    if missing := [name for name in names if name not in variables]:
        raise ValueError(f"{path} has no variable {missing[0]}")
    x = torch.from_numpy(np.stack([variables[name].ravel() for name in names])).float()
    # Left at 48 kHz, the healthy bearing would be recognised by its rate.
    return Recording(x, entry.fs, CHANNELS, entry.label, str(path)).resampled(FS)


def fetch(entry: Entry) -> Path:
    """The verified file, from ``$RAILKERN_DATA/cwru`` if that is set, or else downloaded once."""
    name = f"{entry.number}.mat"
    folder = os.environ.get("RAILKERN_DATA")
    if not folder:
        return _download(name, entry.sha256)
    path = Path(folder).expanduser() / "cwru" / name
    if not path.is_file():
        raise FileNotFoundError(
            f"{path} is missing: put {URL}{name} there, or unset RAILKERN_DATA to download it"
        )
    if hashlib.sha256(path.read_bytes()).hexdigest() != entry.sha256:
        raise ValueError(f"{path} is damaged or another file: its SHA-256 checksum is wrong")
    return path


def _download(name: str, sha256: str) -> Path:
    import pooch

    cache_folder = pooch.os_cache("railkern") / "cwru"
    try:
        return Path(
            pooch.retrieve(URL + name, sha256, name, cache_folder, progressbar=sys.stderr.isatty())
        )
    except OSError as error:
        raise OSError(
            f"could not download {URL}{name} ({type(error).__name__}). If you have the files, "
            "set RAILKERN_DATA to the folder that holds cwru/"
        ) from error


def contents(
    path: Path, variables: dict[str, Any]
) -> tuple[dict[str, Any], float | None, float | None]:
    """A file's signals, rate and speed. It states no rate, so the catalogue supplies that."""
    with path.open("rb") as file:
        checksum = hashlib.file_digest(file, "sha256").hexdigest()
    entry = next((each for each in catalogue() if each.sha256 == checksum), None)
    found = {(int(m[1]), m[2]): variables[m[0]] for m in map(VARIABLE.fullmatch, variables) if m}
    numbers = {number for number, _ in found}
    if len(numbers) > 1:
        own = numbers & {entry.number if entry else int(re.sub(r"\D", "", path.stem) or -1)}
        if not own:
            raise ValueError(f"it holds several CWRU recordings, {sorted(numbers)}")
        numbers = own
    (number,) = numbers
    signals = {
        end: found[number, end].ravel() for end in ("DE", "FE", "BA") if (number, end) in found
    }
    rpm = variables.get(f"X{number:03}RPM")
    return signals, float(entry.fs) if entry else None, None if rpm is None else float(rpm.flat[0])
