"""Show a file's channels, rate, length and problems, as railkern reads them."""

import argparse
import json

from railkern.cli import options
from railkern.data.readers import read


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE")
    options.add_reading(parser)
    parser.add_argument("--json", action="store_true", help="print JSON")


def run(args: argparse.Namespace) -> None:
    recording = read(args.file, fs=args.fs, channels=args.channels)
    fs, (count, samples) = recording.fs, recording.x.shape
    problems = [
        recording.broken_samples(),
        *(f"channel {name} is constant" for name in recording.dead_channels()),
    ]
    remarks = {"notes": list(recording.notes), "problems": list(filter(None, problems))}
    if args.json:
        print(
            json.dumps(
                {
                    "file": args.file,
                    "channels": recording.channels,
                    "fs": fs,
                    "samples": samples,
                    **remarks,
                }
            )
        )
        return
    rate = f"at {fs:g} Hz, {samples / fs:.4g} s" if fs else "at an unstated rate (see --fs)"
    print(options.printable(f"{args.file}: {count} channels, {samples} samples {rate}"))
    rows = [["#", "channel", "mean", "std", "min", "max"]]
    for number, (name, x) in enumerate(zip(recording.channels, recording.x, strict=True), 1):
        finite = x[x.isfinite()].double()
        figures = (
            (finite.mean(), finite.std(correction=0), *finite.aminmax()) if len(finite) else ()
        )
        rows.append([str(number), name, *([f"{value:.5g}" for value in figures] or ["-"] * 4)])
    options.print_table(rows)
    for kind, lines in remarks.items():
        for line in lines:
            print(options.printable(f"{kind[:-1]}: {line}"))
