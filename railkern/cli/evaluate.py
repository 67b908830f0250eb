"""Score a model on a data set's test classes, beside the untrained spectrum."""

import argparse
import json
from pathlib import Path

from railkern.cli import options
from railkern.data.datasets import DATASETS
from railkern.data.windows import Windows
from railkern.models import SpectrumBaseline, TrainedModel
from railkern.training.evaluation import evaluate


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", type=Path, metavar="MODEL", help="a file from railkern train")
    options.add_data(parser)
    options.add_number(parser, "--shots", 1, "examples a class")
    options.add_number(parser, "--ways", 5, "classes in an episode")
    options.add_number(parser, "--queries", 10, "queries a class")
    options.add_number(parser, "--episodes", 1000, "episodes to average")
    options.add_number(parser, "--steps", 10, "steps of soft k-means")
    options.add_number(parser, "--seed", 0, "fixes the episodes and the perturbation")
    options.add_device(parser)
    parser.add_argument("--json", action="store_true", help="print JSON, not a table")
    parser.add_argument("--plot", type=Path, metavar="PNG", help="draw the confusion matrix")


def run(args: argparse.Namespace) -> None:
    model, dataset = TrainedModel.load(args.model), DATASETS[args.data]
    device = options.usable_device(args.device)
    if args.plot:
        options.prepare_output(args.plot)
    windows = Windows(dataset.test(), model.window, dataset.test_windows)
    if (windows.channels, windows.fs) != (model.channels, model.fs):
        raise ValueError(
            f"{args.model} takes {len(model.channels)} channels at {model.fs:g} Hz, starting with "
            f"{model.channels[0]}, but {args.data} has {len(windows.channels)} at "
            f"{windows.fs:g} Hz, starting with {windows.channels[0]}"
        )
    baseline = SpectrumBaseline(len(model.channels), model.window)
    baseline.fit(Windows(dataset.train(), model.window).sample())

    task = {name: getattr(args, name) for name in ("ways", "queries", "episodes", "steps", "seed")}
    score, plain = (
        evaluate(network.to(device), windows, shots=[args.shots], progress=True, **task)[0]
        for network in (model.network, baseline)
    )

    title = f"{args.data}, {args.ways}-way {args.shots}-shot, {args.episodes} episodes"
    if args.json:
        report = {"accuracy": score.accuracy, "ci95": score.ci95, "shots": args.shots, **task}
        print(json.dumps(report | {"baseline": {"accuracy": plain.accuracy, "ci95": plain.ci95}}))
    else:
        print(f"{title}\n{'model':<20}{'accuracy':>9}{'95% interval':>14}")
        for name, row in (("SPI-MCL", score), ("untrained spectrum", plain)):
            print(f"{name:<20}{row.accuracy:>9.2%}{f'+/- {100 * row.ci95:.2f}':>14}")
    if args.plot:
        from railkern.plots import plot_confusion

        plot_confusion(score.confusion, windows.classes, title, args.plot)
