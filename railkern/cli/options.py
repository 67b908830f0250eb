"""Options and checks that several commands share."""

import argparse
from collections.abc import Collection
from dataclasses import fields
from pathlib import Path
from typing import Any

from railkern import storage
from railkern.data.datasets import DATASETS
from railkern.data.readers import Reading

EPISODE = {
    "--ways": "classes in an episode (5, or all)",
    "--shots": "examples a class (1)",
    "--queries": "queries a class (10)",
}


def names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",") if name.strip()]


def add_number(parser: argparse._ActionsContainer, flag: str, default: float, meaning: str) -> None:
    parser.add_argument(
        flag, type=type(default), default=default, metavar="N", help=f"{meaning} ({default})"
    )


def add_counts(parser: argparse._ActionsContainer, meanings: dict[str, str]) -> None:
    """Whole numbers whose defaults are the library's."""
    for flags, meaning in meanings.items():
        parser.add_argument(*flags.split(), type=int, metavar="N", help=meaning)


def add_reading(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("reading files; what is not given is worked out from each")
    for flags, kind, metavar, meaning in [
        (["--fs"], float, "HZ", "the sample rate, whatever a file says"),
        (["--channels"], names, "A,B", "columns by name or place; or names for unnamed channels"),
        (["--speed"], float, "RPM", "the machine's speed"),
        (["--time-column"], str, "COLUMN", "the clock's name or place, or none"),
        (["--time-unit"], str, "UNIT", "s, ms, us, ns, min, h or days"),
        (["--header"], int, "LINE", "the line with the columns' names, or 0 for none"),
        (["--delimiter"], str, "CHAR", "a character, tab or space"),
        (["--decimal"], str, "CHAR", "the decimal mark, . or ,"),
        (["--table", "--sheet"], str, "NAME", "the sheet, zip member, group or variable"),
    ]:
        group.add_argument(*flags, type=kind, metavar=metavar, help=meaning)


def reading(args: argparse.Namespace) -> dict[str, Any]:
    """The options of ``read`` that were given."""
    given = {field.name: getattr(args, field.name) for field in fields(Reading)}
    return {name: value for name, value in given.items() if value is not None}


def add_selection(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--pattern", help="labels and conditions in file names, as in '{speed}_{label}_{load}.csv'"
    )
    parser.add_argument(
        "--where",
        action="append",
        metavar="NAME=VALUE",
        help="only the files with this condition, as in load=0, load=0,3 or load!=0",
    )


def add_method(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--model", type=Path, help="from railkern train, to be heard beside the spectra"
    )
    parser.add_argument(
        "--healthy", metavar="CLASS", help="(one called healthy, normal, good or the like)"
    )
    add_counts(parser, {"--window": "samples in a window (from the data)"})
    parser.add_argument("--device", help="where to run the model, such as cuda:1 (cpu)")


def add_bearing(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--bearing",
        metavar="ROLLERS,DIAMETER,PITCH,ANGLE",
        help="with a speed, names the damaged part; the diameters are a roller's and the pitch's",
    )


def method(args: argparse.Namespace) -> dict[str, Any]:
    return {name: getattr(args, name) for name in ("model", "healthy", "window", "device")}


def add_data(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "data", metavar="DATA", help=f"{', '.join(DATASETS)}, a folder or a manifest"
    )
    add_selection(parser)
    add_reading(parser)


def given(args: argparse.Namespace, but: Collection[str] = ()) -> dict[str, Any]:
    """The arguments that the user gave, under the names that the library takes."""
    skipped = ("command", *but)
    return {k: v for k, v in vars(args).items() if v is not None and k not in skipped}


def add_device(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--device", help="such as cpu or cuda:1 (a GPU if there is one)")


def prepare_plot(path: Path | None) -> None:
    if path is not None:
        if path.suffix.lower() not in (".png", ".pdf", ".svg", ".jpg"):
            raise ValueError(f"a plot must be a .png, .pdf, .svg or .jpg file, got {path}")
        storage.prepared(path)
