"""Group a data set's channels by their synchrony in its training recordings."""

import argparse
import json
import textwrap
from pathlib import Path

from railkern.cli import options, output
from railkern.data.names import printable
from railkern.data.recordings import Recording
from railkern.data.windows import Windows
from railkern.groups import LINKAGES, SynchronyMap
from railkern.ops.synchrony import MEASURES
from railkern.progress import progress_bar
from railkern.training.recipes import recordings_to_group


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_data(parser)
    parser.add_argument("--groups", type=int, metavar="N", help="how many to find (4)")
    parser.add_argument("--measure", choices=MEASURES, default="composite")
    options.add_number(parser, "--weight", 0.5, "the envelope's share of the composite measure")
    parser.add_argument(
        "--band",
        type=float,
        nargs=2,
        action="append",
        metavar=("LOW", "HIGH"),
        help="measure in this band, in Hz, with a window to suit; several are averaged",
    )
    parser.add_argument("--linkage", choices=LINKAGES, default="average")
    parser.add_argument("--window", type=int, metavar="N", help="samples in a window")
    parser.add_argument("--json", action="store_true", help="print JSON")
    parser.add_argument("--plot", type=Path, metavar="PNG", help="draw the clustered map")
    parser.add_argument(
        "--pair",
        type=options.names,
        metavar="A,B",
        help="with --plot: draw these two channels' synchrony along time instead",
    )


def run(args: argparse.Namespace) -> None:
    options.prepare_plot(args.plot)
    if args.pair and (len(args.pair) != 2 or not args.plot):
        raise ValueError(f"--pair takes two channels and needs --plot, got {args.pair}")
    reading = {"pattern": args.pattern, "where": args.where} | options.reading(args)
    name, recordings, length = recordings_to_group(args.data, args.window, args.band, reading)
    if args.pair:
        _draw_pair(recordings[0], args.pair, length, args.plot)
        return

    windows = Windows(recordings, length)
    batches = progress_bar(windows.batches(), "measuring", "batch")
    found = SynchronyMap.of(
        batches, args.measure, weight=args.weight, bands=args.band, fs=windows.fs
    )
    groups = [
        [windows.channels[n] for n in group] for group in found.groups(args.groups, args.linkage)
    ]
    dead = [windows.channels[n] for n in found.dead]
    title = f"{name}: {args.measure} synchrony over {len(windows)} windows of {length}"
    if args.json:
        print(json.dumps({"groups": groups, "dead": dead}))
    else:
        output.say(title)
        lines = [
            f"group {n} ({len(group)}): {', '.join(group)}" for n, group in enumerate(groups, 1)
        ]
        for line in lines + [f"dead, in no group: {', '.join(dead)}"] * bool(dead):
            print(
                textwrap.fill(
                    printable(line), 100, subsequent_indent="    ", break_on_hyphens=False
                )
            )
    if args.plot:
        from railkern.plots.synchrony import plot_map

        plot_map(found, windows.channels, len(groups), args.linkage, title, args.plot)


def _draw_pair(recording: Recording, names: list[str], length: int, path: Path) -> None:
    from railkern.plots.synchrony import plot_local_synchrony

    pair = recording.with_channels(names)
    x, span = pair.x[:, : 4 * length], max(length // 4, 2)
    shown = pair.channels if recording.is_named else tuple(names)
    plot_local_synchrony(x, shown, recording.fs, path, window=span)
    output.say(f"drew {' and '.join(shown)} at the start of {recording.source}")
