"""The ``railkern`` command. Each module adds its arguments, calls the library and prints."""

import argparse
import sys
from collections.abc import Sequence

import railkern
from railkern.cli import diagnose, evaluate, groups, info, inspect, simulate, train
from railkern.cli.options import printable

COMMANDS = {
    "diagnose": diagnose,
    "inspect": inspect,
    "train": train,
    "evaluate": evaluate,
    "groups": groups,
    "simulate": simulate,
    "info": info,
}


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="railkern", description=railkern.__doc__)
    parser.add_argument("--version", action="version", version=railkern.__version__)
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, module in COMMANDS.items():
        command = commands.add_parser(name, help=module.__doc__, description=module.__doc__)
        module.add_arguments(command)
    args = parser.parse_args(argv)
    try:
        COMMANDS[args.command].run(args)
    except (ValueError, OSError, FloatingPointError) as error:
        for line in str(error).split("\n"):
            print(printable(f"railkern {args.command}: {line}"), file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print(f"railkern {args.command}: interrupted", file=sys.stderr)
        return 130
    return 0
