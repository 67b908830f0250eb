"""Options and checks that several commands share."""

import argparse
import os
from pathlib import Path

import torch

from railkern.data.datasets import DATASETS


def add_data(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("data", choices=DATASETS, help="a built-in data set")


def add_number(parser: argparse.ArgumentParser, flag: str, default: float, meaning: str) -> None:
    parser.add_argument(
        flag, type=type(default), default=default, metavar="N", help=f"{meaning} ({default})"
    )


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
