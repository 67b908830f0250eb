"""Write a model, or saved examples, as a graph of standard operators."""

import argparse
from pathlib import Path

import railkern
from railkern.cli import output
from railkern.export import export


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", type=Path, metavar="FILE", help="from train, or diagnose --save")
    parser.add_argument("--out", type=Path, required=True, help="an .onnx or .pt2 file to write")
    parser.add_argument("--force", action="store_true", help="replace it if it exists")
    parser.add_argument(
        "--lesser",
        action="store_true",
        help="do without shaft orders and coupled sensors, which a graph cannot compare",
    )


def run(args: argparse.Namespace) -> None:
    if args.out.exists() and not args.force:
        raise FileExistsError(f"{args.out} exists. Pass --force to replace it")
    export(railkern.load(args.file), args.out, lesser=args.lesser)
    output.say(f"wrote {args.out}")
