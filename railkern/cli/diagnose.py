"""Name the fault in each recording, from a few examples of each class or with a classifier."""

import argparse
import json
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any

from railkern import notes, storage
from railkern.checks import refuse_unused, usable_device
from railkern.cli import options, output
from railkern.data.catalogue import Catalogue, Entry, is_manifest
from railkern.data.names import counted, listing
from railkern.diagnosis import Diagnoser, Verdict
from railkern.diagnosis.bearings import Bearing
from railkern.diagnosis.classifier import diagnoser_of
from railkern.models import TrainedModel
from railkern.progress import progress_bar


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", nargs="*", metavar="FILE", help="files, folders or manifests")
    parser.add_argument(
        "--examples",
        type=Path,
        metavar="DATA",
        help="a folder or manifest of labelled recordings, or a file from --save",
    )
    options.add_method(parser)
    options.add_bearing(parser)
    parser.add_argument("--save", type=Path, metavar="FILE", help="keep the measured examples")
    parser.add_argument("--json", action="store_true", help="print JSON, not a table")
    parser.add_argument("--plot", type=Path, metavar="PNG", help="draw each verdict, and why")
    parser.add_argument(
        "--fail-on-fault",
        action="store_true",
        help=f"exit with status {output.ALARM} if any verdict is not healthy",
    )
    options.add_selection(parser)
    parser.add_argument(
        "--files-where", action="append", metavar="NAME=VALUE", help="--where, for the FILEs"
    )
    parser.add_argument(
        "--examples-speed",
        type=float,
        metavar="RPM",
        help="the speed of every example; --speed is that of the FILEs",
    )
    options.add_reading(parser)


def run(args: argparse.Namespace) -> int:
    if not (args.files or args.save):
        raise ValueError("name at least one FILE to diagnose")
    options.prepare_plot(args.plot)
    files = _files(args)
    judge, settings = _by_examples(args) if args.examples else _by_classifier(args)
    notes.tell(files.notes)

    # One bad file costs only its own verdict.
    results: list[Verdict | Exception] = []
    for entry in progress_bar(files.entries, "diagnosing", "file"):
        try:
            results.append(judge(entry))
        except (ValueError, OSError, MemoryError) as error:
            results.append(error)
    verdicts = [each for each in results if isinstance(each, Verdict)]
    notes.tell_about(verdicts)

    if args.json:
        entries = [
            _entry(file, r, settings) for file, r in zip(files.entries, results, strict=True)
        ]
        print(json.dumps(entries, allow_nan=False))
    elif verdicts:
        rows = [[v.source, v.summary, v.shown_confidence, f"{v.score:.2f}"] for v in verdicts]
        output.print_table([["file", "verdict", "confidence", "distance / limit"], *rows])
        notes.tell(notes.gathered((each.source, [each.advice]) for each in verdicts if each.advice))
    if args.plot and verdicts:
        from railkern.plots.verdicts import plot_verdicts

        plot_verdicts(verdicts, args.plot)
    errors = [str(each) for each in results if isinstance(each, Exception)]
    is_alarm = args.fail_on_fault and any(each.is_alarm for each in verdicts)
    return output.status(args.command, is_alarm, errors)


Method = tuple[Callable[[Entry], Verdict], dict[str, Any]]


def _by_examples(args: argparse.Namespace) -> Method:
    if args.save and storage.prepared(args.save).exists():
        raise FileExistsError(f"{args.save} exists; --save does not replace files")
    reading, method = options.reading(args), options.method(args)
    if _lists_files(args.examples):
        # With no FILE, the examples are all that --speed can be meant for.
        speed = args.examples_speed if args.files else args.examples_speed or args.speed
        choice = {"pattern": args.pattern, "where": args.where}
        diagnoser = Diagnoser.from_examples(
            args.examples, **choice, **method, **reading | {"speed": speed}
        )
    else:
        fixed = {"model": args.model, "window": args.window, "where": args.where}
        refuse_unused(
            fixed | {"examples_speed": args.examples_speed}, f"is already fixed by {args.examples}"
        )
        diagnoser = Diagnoser.load(args.examples)
        diagnoser.healthy = args.healthy or diagnoser.healthy
        if diagnoser.model and args.device:
            diagnoser.model.network.to(usable_device(args.device))
    if args.save:
        diagnoser.save(args.save)
    rate = (
        f"{diagnoser.fs:g} Hz"
        if diagnoser.fs
        else "an unstated rate, assumed the same in every file"
    )
    basis = (
        f"{counted(len(diagnoser.classes), 'class')}, windows of {diagnoser.window} samples at "
        f"{rate}, channels {listing(diagnoser.channels, 4)}; views: {', '.join(diagnoser.views)}"
    )
    unnamed = "no class is taken for healthy; name one with --healthy"
    notes.tell([basis] if diagnoser.healthy else [basis, unnamed])
    notes.tell_about(diagnoser.notes)
    return _method(diagnoser, args)


def _by_classifier(args: argparse.Namespace) -> Method:
    model = args.model and TrainedModel.load(args.model)
    if not (model and model.is_classifier):
        raise ValueError("give --examples, or as --model a classifier from train --model synchrony")
    refuse_unused(
        {"save": args.save, "window": args.window, "where": args.where}, "needs --examples"
    )
    model.network.to(usable_device(args.device))
    return _method(diagnoser_of(model, args.healthy), args)


def _method(diagnoser: Diagnoser, args: argparse.Namespace) -> Method:
    usual = args.bearing and Bearing.of(args.bearing)

    def judge(entry: Entry) -> Verdict:
        recording = entry.read(like=diagnoser.sensors, **options.reading(args))
        return diagnoser.diagnose(recording, bearing=Bearing.listed(entry.facts) or usual)

    return judge, {"window": diagnoser.window}


def _lists_files(examples: Path) -> bool:
    """Otherwise it is a file from ``--save``."""
    return not examples.is_file() or is_manifest(examples) or examples.suffix.lower() == ".csv"


def _files(args: argparse.Namespace) -> Catalogue:
    files = Catalogue.of_unlabelled(args.files, args.pattern)
    if args.examples and _lists_files(args.examples):
        files = files.informed_by(Catalogue.of(args.examples, args.pattern).entries)
    return files.where(args.files_where)


def _entry(file: Entry, result: Verdict | Exception, settings: dict[str, Any]) -> dict[str, Any]:
    if isinstance(result, Exception):
        return {"file": str(file.path), "error": str(result)}
    fields = asdict(result)
    records = {
        name: [each._asdict() for each in fields[name]] for name in ("timeline", "differences")
    }
    records |= {name: fields[name] and fields[name]._asdict() for name in ("spectra", "judged")}
    return {"file": fields.pop("source"), **fields, **records, **settings}
