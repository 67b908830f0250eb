"""Train SPI-MCL on a data set's training classes. Run it again to resume after a kill."""

import argparse
from dataclasses import asdict
from pathlib import Path

from railkern.cli import options
from railkern.data.datasets import DATASETS
from railkern.data.windows import Windows
from railkern.models import SPIMCLConfig, TrainedModel
from railkern.training.checkpoint import differences
from railkern.training.episodic import EpisodicSettings, train, training_record


def add_arguments(parser: argparse.ArgumentParser) -> None:
    config, settings = SPIMCLConfig(), EpisodicSettings()
    options.add_data(parser)
    parser.add_argument("--out", type=Path, required=True, metavar="MODEL", help="file to write")
    parser.add_argument("--force", action="store_true", help="replace MODEL if it exists")
    parser.add_argument("--window", type=int, metavar="N", help="samples in a window (243)")
    options.add_number(parser, "--seed", settings.seed, "fixes every random choice")
    options.add_device(parser)

    options.add_number(parser, "--episodes", settings.episodes, "training steps")
    options.add_number(parser, "--ways", settings.ways, "classes in an episode")
    options.add_number(parser, "--shots", settings.shots, "examples a class")
    options.add_number(parser, "--queries", settings.queries, "queries a class")
    options.add_number(parser, "--learning-rate", settings.learning_rate, "at its peak")
    parser.add_argument(
        "--real-classes", action="store_true", help="invent no classes from the recorded ones"
    )

    options.add_number(parser, "--width", config.width, "filters in the first block")
    parser.add_argument("--front-end", choices=["spectrum", "waveform"], default=config.front_end)
    parser.add_argument("--scale", choices=["instance", "pair"], default=config.scale)
    parser.add_argument("--no-sp", action="store_true", help="no sensor-wise perturbation")
    parser.add_argument("--no-mp", action="store_true", help="no model perturbation")


def run(args: argparse.Namespace) -> None:
    config = SPIMCLConfig(args.front_end, args.width, args.scale, not args.no_sp, not args.no_mp)
    settings = EpisodicSettings(
        args.episodes, args.ways, args.shots, args.queries, args.learning_rate, seed=args.seed
    )
    device, dataset = options.usable_device(args.device), DATASETS[args.data]
    options.prepare_output(args.out)
    recordings = dataset.train() if args.real_classes else dataset.invent(dataset.train())
    windows = Windows(recordings, dataset.window if args.window is None else args.window)

    if args.out.exists() and not args.force:
        record = training_record(windows, settings)
        wanted = {"config": asdict(config), "window": windows.length, "training": record}
        _refuse_to_replace(args.out, wanted)
        print(f"{args.out} is already trained with these settings")
        return

    checkpoint = args.out.with_name(args.out.name + ".checkpoint")
    model = train(windows, config, settings, device=device, checkpoint=checkpoint, progress=True)
    model.save(args.out)
    checkpoint.unlink()
    print(f"saved {args.out}")


def _refuse_to_replace(path: Path, wanted: dict[str, object]) -> None:
    """Raise unless ``path`` already is the model that is asked for."""
    try:
        changes = differences(TrainedModel.load(path).header(), wanted)
    except ValueError:
        changes = "not a model"
    if changes:
        raise FileExistsError(f"{path} exists ({changes}). Pass --force to replace it")
