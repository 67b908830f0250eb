"""Printing: tables on standard output, and notes on standard error."""

import logging
import sys
import unicodedata
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from railkern.data.names import printable
from railkern.notes import log

ALARM = 3  # the exit status; 1 is an error, and 2 a mistake in the command


def status(command: str, is_alarm: bool, errors: Sequence[str]) -> int:
    """Prints what was wrong with any file. That never hides an alarm."""
    for error in errors:
        print(printable(f"railkern {command}: {error}"), file=sys.stderr)
    return ALARM if is_alarm else int(bool(errors))


def say(line: str) -> None:
    print(printable(line), flush=True)


@contextmanager
def showing_messages() -> Iterator[None]:
    """The library's progress goes to standard output, and its warnings become notes."""

    class Printer(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            if record.levelno < logging.WARNING:
                say(record.getMessage())
            else:
                print(printable(f"note: {record.getMessage()}"), file=sys.stderr)

    printer, level = Printer(), log.level
    log.addHandler(printer)
    log.setLevel(logging.INFO)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: log.warning(str(message))
            yield
    finally:
        log.removeHandler(printer)
        log.setLevel(level)


def print_table(rows: Sequence[Sequence[str]], left: int = 2) -> None:
    """The first ``left`` columns to the left, and the rest to the right."""
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(_width, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        pads = [" " * (width - _width(cell)) for cell, width in zip(row, widths, strict=True)]
        padded = [
            cell + pad if n < left else pad + cell
            for n, (cell, pad) in enumerate(zip(row, pads, strict=True))
        ]
        print("  ".join(padded).rstrip())


def _width(text: str) -> int:
    """On a terminal, where a Chinese character takes two places."""
    return sum(2 if unicodedata.east_asian_width(c) in "WF" else 1 for c in text)
