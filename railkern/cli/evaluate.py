"""Score a model on test data: a few-shot one beside untrained baselines, or a classifier."""

import argparse
import json
from pathlib import Path

import railkern
from railkern.cli import options, output
from railkern.data.datasets import DATASETS, PROTOCOLS
from railkern.solvers import SOLVERS


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", type=Path, metavar="MODEL", help="a file from railkern train")
    options.add_data(parser)
    options.add_device(parser)
    parser.add_argument("--json", action="store_true", help="print JSON, not a table")
    parser.add_argument("--plot", type=Path, metavar="PNG", help="draw the confusion matrix")

    few_shot = parser.add_argument_group("few-shot models")
    meanings = ". ".join(f"{name}: {meaning}" for name, meaning in PROTOCOLS.items())
    few_shot.add_argument("--protocol", choices=PROTOCOLS, help=meanings)
    counts = {
        "--episodes": "episodes to average (1000)",
        "--steps": "steps of soft k-means (10)",
        "--seed": "fixes the episodes and the perturbation (0)",
    }
    options.add_counts(few_shot, options.EPISODE | counts)
    few_shot.add_argument("--solver", choices=SOLVERS, help="in place of the model's own way")
    few_shot.add_argument(
        "--test-classes",
        type=options.names,
        metavar="A,B",
        help="the classes to use (those that train kept from this data, or all)",
    )
    few_shot.add_argument(
        "--same-recording",
        action="store_true",
        default=None,
        help="let support and queries share a recording",
    )


def run(args: argparse.Namespace) -> None:
    options.prepare_plot(args.plot)
    result = railkern.evaluate(**options.given(args, but=("json", "plot")))
    name, figures = DATASETS[args.data].name if args.data in DATASETS else args.data, result.figures
    title = ", ".join(
        [name, *([f"{figures['protocol']} protocol"] if result.baselines else []), result.task]
    )
    if args.json:
        scores = {"": result} | {f"{name}_baseline": s for name, s in result.baselines.items()}
        report = {key: {"accuracy": s.accuracy, "ci95": s.ci95} for key, s in scores.items()}
        if result.baselines:
            report["baseline"] = report.pop("spectrum_baseline")
        print(json.dumps(report.pop("") | report | figures | {"notes": result.notes, "data": name}))
    elif result.baselines:
        output.say(title)
        scores = {"trained": result} | {f"untrained {n}": s for n, s in result.baselines.items()}
        rows = [[n, f"{s.accuracy:.2%}", f"+/- {100 * s.ci95:.2f}"] for n, s in scores.items()]
        output.print_table([["model", "accuracy", "95% interval"], *rows])
    else:
        output.say(title)
        output.print_table(
            [[n, f"{v:,}" if n == "parameters" else f"{v:.2%}"] for n, v in figures.items()]
        )
    if args.plot:
        from railkern.plots.confusion import plot_confusion

        plot_confusion(result.confusion, list(map(str, result.classes)), title, args.plot)
