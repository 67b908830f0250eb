"""Options and checks that several commands share."""

import argparse
import os
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import torch

from railkern.data.datasets import DATASETS, Dataset
from railkern.data.folders import Folder
from railkern.data.recordings import listing


def names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",") if name.strip()]


def add_number(parser: argparse._ActionsContainer, flag: str, default: float, meaning: str) -> None:
    parser.add_argument(
        flag, type=type(default), default=default, metavar="N", help=f"{meaning} ({default})"
    )


def add_reading(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--fs", type=float, metavar="HZ", help="the rate of files that state none")
    parser.add_argument(
        "--channels",
        type=names,
        metavar="A,B",
        help="channels to use, by name or number; or names for those of files that have none",
    )


def add_data(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "data", metavar="DATA", help=f"{', '.join(DATASETS)}, or a folder of class folders"
    )
    add_reading(parser)


def dataset(args: argparse.Namespace, **folder_options: Any) -> Dataset:
    """A built-in name wins over a folder of that name, which ``./cwru`` reaches."""
    if args.data not in DATASETS:
        if not Path(args.data).is_dir():
            raise NotADirectoryError(f"{args.data} is neither {', '.join(DATASETS)} nor a folder")
        return Folder(args.data, fs=args.fs, channels=args.channels, **folder_options)
    for name in ("fs", "channels", "validation_classes", "test_classes", "same_recording"):
        if getattr(args, name, None):
            raise ValueError(f"--{name.replace('_', '-')} is for folders, not for {args.data}")
    return DATASETS[args.data]


def window(args: argparse.Namespace, data: Dataset) -> int:
    return data.window() if args.window is None else args.window


def add_device(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--device", help="such as cpu or cuda:1 (a GPU if there is one)")


def usable_device(name: str | None) -> torch.device:
    try:
        device = torch.device(name or ("cuda" if torch.cuda.is_available() else "cpu"))
        torch.zeros(1, device=device).item()
    except (RuntimeError, AssertionError, ImportError) as error:
        raise ValueError(f"cannot use device {name!r}: {str(error).splitlines()[0]}") from error
    return device


def prepare_output(path: Path) -> None:
    """Fail now, not after the work, if ``path`` cannot be written."""
    if path.is_dir():
        raise IsADirectoryError(f"{path} is a folder; name a file")
    path.parent.mkdir(parents=True, exist_ok=True)
    if not os.access(path.parent, os.W_OK):
        raise PermissionError(f"cannot write in {path.parent}")


def prepare_plot(path: Path | None) -> None:
    if path is not None:
        if path.suffix.lower() not in (".png", ".pdf", ".svg", ".jpg"):
            raise ValueError(f"a plot must be a .png, .pdf, .svg or .jpg file, got {path}")
        prepare_output(path)


def printable(text: object) -> str:
    """Users' names with any control characters escaped, so that they cannot steer a terminal."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(text))


def tell(notes: Iterable[str]) -> None:
    for note in notes:
        print(printable(f"note: {note}"), file=sys.stderr)


def tell_about(recordings: Iterable[Any]) -> None:
    """Each note once, with its files. Takes anything that has a ``source`` and ``notes``."""
    sources: dict[str, list[str]] = {}
    for recording in recordings:
        for note in recording.notes:
            sources.setdefault(note, []).append(recording.source)
    tell(f"{listing(files, most=2)}: {note}" for note, files in sources.items())


def print_table(rows: list[list[str]]) -> None:
    """The first two columns to the left, and the rest to the right."""
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        padded = [
            cell.ljust(width) if n < 2 else cell.rjust(width)
            for n, (cell, width) in enumerate(zip(row, widths, strict=True))
        ]
        print("  ".join(padded).rstrip())
