"""Write simulated 58-channel recordings of a high-speed car, one folder a class."""

import argparse
from pathlib import Path

from railkern.cli import options
from railkern.data.names import counted
from railkern.data.simulator import SPECTRA
from railkern.data.simulator.files import write_runs


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="gets CLASS/RUN.npz")
    options.add_number(parser, "--seconds", 60.0, "length of each run")
    options.add_number(parser, "--runs", 1, "runs of each class at each speed")
    parser.add_argument(
        "--speed",
        type=float,
        nargs="+",
        default=[None],
        metavar="KMH",
        help="(200, or a fleet's own)",
    )
    parser.add_argument(
        "--classes",
        type=options.names,
        default=[""],
        metavar="A,B",
        help="names, or their starts such as air_spring, or two faults joined by + (all 31)",
    )
    parser.add_argument(
        "--severity", type=float, metavar="X", help="from 0, healthy, to 1, the complete fault (1)"
    )
    parser.add_argument("--fleet", action="store_true", help="give each run its own car and day")
    parser.add_argument("--track", choices=SPECTRA, default="chinese")
    options.add_number(parser, "--noise", 1.0, "a factor on the sensors' noise")
    options.add_number(parser, "--seed", 0, "picks the tracks and the noise")
    parser.add_argument("--force", action="store_true", help="replace files that exist")


def run(args: argparse.Namespace) -> None:
    paths = write_runs(**options.given(args))
    print(f"wrote {counted(len(paths), 'simulated run')} to {args.out}")
