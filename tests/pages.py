"""Runs the code on a page of the manual, in the current folder, as a reader would.

``python`` blocks share one namespace, and a ``text`` block after one shows what it prints. In a
``console`` block, each ``$ railkern`` line is followed by what it prints. No other block is run.
"""

import io
import re
import shlex
from contextlib import redirect_stdout
from pathlib import Path
from typing import NamedTuple

from railkern.cli import main
from railkern.cli.output import ALARM

ROOT = Path(__file__).parents[1]


class Step(NamedTuple):
    code: str
    shown: str
    printed: str


def run(page):
    """Yields each step once it has run."""
    blocks = re.findall(r"^```(\w*)\n(.*?)^```$", (ROOT / page).read_text("utf-8"), re.M | re.S)
    names = {"__name__": "__main__"}
    for (kind, text), following in zip(blocks, [*blocks[1:], ("", "")], strict=True):
        if kind == "python":
            with redirect_stdout(io.StringIO()) as printed:
                exec(compile(text, page, "exec"), names)
            yield Step(text, following[1] if following[0] == "text" else "", printed.getvalue())
        elif kind == "console":
            for entry in re.split(r"^\$ ", text.replace("\\\n", ""), flags=re.M)[1:]:
                command, shown = entry.split("\n", 1)
                program, *arguments = shlex.split(command, comments=True)
                with redirect_stdout(io.StringIO()) as printed:
                    assert program == "railkern"
                    assert main(arguments) in (0, ALARM), command
                yield Step(command, shown, printed.getvalue())
