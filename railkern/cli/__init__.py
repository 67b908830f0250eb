"""The ``railkern`` command. Each module adds its arguments, calls the library and prints."""

import argparse
import sys
from collections.abc import Sequence
from importlib import import_module

import railkern
from railkern.data.names import printable

# Only the chosen command's module is imported, so that this help needs no torch.
COMMANDS = {
    "diagnose": "name the fault in recordings, from a few examples",
    "validate": "measure how well that works on your recordings",
    "monitor": "rank machines by how far each has moved from its healthy history",
    "inspect": "show how files are read",
    "train": "train a model",
    "evaluate": "score a model",
    "export": "write a model or saved examples as an ONNX graph",
    "groups": "group channels by their synchrony",
    "simulate": "write simulated recordings of a train",
    "reproduce": "regenerate the papers' tables and figures",
    "info": "show which back end each device gets",
}


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    try:
        return _run(words)
    except (ValueError, OSError, FloatingPointError, MemoryError) as error:
        for line in str(error).split("\n"):
            print(printable(f"railkern {words[0]}: {line}"), file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print(f"railkern {words[0]}: interrupted", file=sys.stderr)
        return 130


def _run(words: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="railkern", description=railkern.__doc__)
    parser.add_argument("--version", action="version", version=railkern.__version__)
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary)
        if words[:1] == [name]:
            module = import_module(f"railkern.cli.{name}")
            command.description = module.__doc__
            module.add_arguments(command)
    args = parser.parse_args(words)
    from railkern.cli.output import showing_messages

    with showing_messages():
        return module.run(args) or 0
