"""Rank machines by how far each has moved from its healthy history, and say since when."""

import argparse
import json
from pathlib import Path

from railkern import storage
from railkern.cli import options, output
from railkern.monitoring import monitor
from railkern.monitoring.condition import COLUMNS


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "source", help="a manifest with machine and time, or a folder with a folder a machine"
    )
    parser.add_argument(
        "--baseline",
        required=True,
        metavar="N|DATE",
        help="each machine's first N snapshots are healthy, or those before this date",
    )
    options.add_bearing(parser)
    parser.add_argument("--state", metavar="FILE", help="keeps what was measured, for the next run")
    parser.add_argument("--json", action="store_true", help="print JSON, not a table")
    parser.add_argument("--report", type=Path, metavar="HTML", help="write a page with the trends")
    options.add_reading(parser)


def run(args: argparse.Namespace) -> int:
    if args.report:
        storage.prepared(args.report)
    settings = {"bearing": args.bearing, "state": args.state, **options.reading(args)}
    conditions = monitor(args.source, args.baseline, **settings)
    if args.json:
        print(json.dumps([each.record() for each in conditions], allow_nan=False))
    else:
        output.print_table([COLUMNS, *(each.cells for each in conditions)], left=4)
    if args.report:
        from railkern.plots.report import write_report

        write_report(conditions, args.report)
    errors = [f"{each.machine}: {error}" for each in conditions for error in each.errors]
    return output.status(args.command, any(each.state == "alarm" for each in conditions), errors)
