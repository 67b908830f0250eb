"""Train a few-shot model or a classifier. Run it again to resume after a kill."""

import argparse
from pathlib import Path

import railkern
from railkern.cli import options
from railkern.groups import GROUPINGS, LINKAGES
from railkern.models.front_ends import FRONT_ENDS
from railkern.models.spi_mcl_config import SCALES
from railkern.training.recipes import MODELS


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_data(parser)
    parser.add_argument("--out", type=Path, required=True, metavar="MODEL", help="file to write")
    parser.add_argument("--force", action="store_true", help="replace MODEL if it exists")
    parser.add_argument("--model", choices=MODELS, help=f"({MODELS[0]})")
    options.add_counts(parser, {"--seed": "fixes every random choice (0)"})
    options.add_device(parser)
    parser.add_argument(
        "--hold-out", type=float, metavar="X", help="share of your recordings to keep for a score"
    )

    sizes = parser.add_argument_group("sizes, whose defaults follow from the model and the data")
    options.add_counts(
        sizes,
        {
            "--window": "samples in a window",
            "--episodes --steps": "training steps",
            "--width": "filters in the first layers",
            "--lags": "samples of a linear prediction that whitens the input; 0 for none",
            "--groups": "channel groups in the first layers",
        },
    )
    sizes.add_argument("--learning-rate", type=float, metavar="X", help="at its peak")
    sizes.add_argument("--grouping", choices=GROUPINGS, help="(composite)")
    sizes.add_argument("--linkage", choices=LINKAGES, help="(average)")

    few_shot = parser.add_argument_group("few-shot models")
    options.add_counts(few_shot, options.EPISODE)
    few_shot.add_argument(
        "--front-end", choices=FRONT_ENDS, help="(coherence for coupled sensors, else spectrum)"
    )
    few_shot.add_argument("--scale", choices=SCALES, help="(instance)")
    few_shot.add_argument(
        "--sp",
        dest="sensor_perturb",
        action=argparse.BooleanOptionalAction,
        help="sensor-wise perturbation (on where there is a ResNet12)",
    )
    for flag, name, meaning in [
        ("--no-mp", "model_perturb", "no model perturbation"),
        ("--real-classes", "invents_classes", "invent no further classes"),
    ]:
        few_shot.add_argument(flag, dest=name, action="store_false", default=None, help=meaning)
    few_shot.add_argument(
        "--gain-spread", type=float, metavar="X", help="the std of random log gains (from the data)"
    )
    for purpose in ("validation", "test"):
        few_shot.add_argument(
            f"--{purpose}-classes", type=options.names, metavar="A,B", help=f"to keep for {purpose}"
        )


def run(args: argparse.Namespace) -> None:
    railkern.train(**options.given(args))
