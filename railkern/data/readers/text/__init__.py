"""Delimited text, plain or packed, parsed by Arrow a block at a time."""

import gzip
import io
import re
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path, PurePosixPath
from typing import IO, TextIO, cast

from charset_normalizer import from_bytes

from railkern.data.readers import limits
from railkern.data.readers.options import Reading
from railkern.data.readers.table import Table
from railkern.data.readers.text.body import Body
from railkern.data.readers.text.layout import NoTableError, find_layout, transposed
from railkern.data.readers.text.preamble import apply_preamble
from railkern.progress import progress_bar

HEAD_LINES = 2000  # from which the layout is worked out
BLOCK = 8 << 20  # characters


def read(path: Path, reading: Reading) -> Table:
    with _opened(path, reading) as file, decoded(file) as text:
        return table_of_text(text, reading)


def decoded(file: IO[bytes]) -> TextIO:
    start = file.read(1 << 16)
    file.seek(0)
    # Ending on a line keeps a character from being cut in two.
    whole_lines = start if b"\0" in start else start[: start.rfind(b"\n") + 1] or start
    found = from_bytes(whole_lines, threshold=1, cp_isolation=["utf_8", "utf_16", "cp1252"]).best()
    if found is None or "\0" in str(found)[:1000]:
        raise NoTableError("it is not text, nor any other format that is read")
    encoding = "utf_8_sig" if found.encoding == "utf_8" else found.encoding
    return io.TextIOWrapper(file, encoding, errors="replace")


def table_of_text(text: TextIO, reading: Reading) -> Table:
    head = [_plain(line.rstrip("\n")) for line in islice(text, HEAD_LINES + (reading.header or 0))]
    if re.match(r'\s*(\[\s*)?(\{\s*"[^"]*"\s*:|\[\s*-?\d)', "".join(head[:3])):
        raise NoTableError(
            "it is JSON, not a table; save its samples as CSV, or pass them as an array"
        )
    if len(head) < HEAD_LINES and (turned := transposed(head, reading)):
        head = turned
    layout = find_layout(head, reading)
    body, size = Body(layout), 0
    block = "\n".join(head[layout.start :]) + "\n"
    with progress_bar(None, "reading", "B", unit_scale=True) as bar:
        # A short last piece joins the block before it, so that a footer is seen whole.
        while len(following := _plain(text.read(BLOCK) + text.readline())) >= BLOCK:
            body.add(block)
            block, size = following, size + len(following)
            limits.check_bytes(size)
            bar.update(len(following))
        body.add_last(block + following)
    table = body.table()
    apply_preamble(table, layout, body.rows.headers)
    return table


def has_table(text: TextIO, reading: Reading) -> bool:
    try:
        find_layout([_plain(line.rstrip("\n")) for line in islice(text, HEAD_LINES)], reading)
    except NoTableError:
        return False
    except ValueError:
        pass  # a table with a fault, which reading it will name
    return True


def _plain(text: str) -> str:
    return text.replace("\N{MINUS SIGN}", "-")


@contextmanager
def _opened(path: Path, reading: Reading) -> Iterator[IO[bytes]]:
    if path.suffix.lower() != ".zip":
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as stream:
            yield cast(IO[bytes], stream)
        return
    with zipfile.ZipFile(path) as archive:
        members = {
            member.filename: member
            for member in archive.infolist()
            if not (member.is_dir() or PurePosixPath(member.filename).name.startswith("."))
        }

        def has_data(member: zipfile.ZipInfo) -> bool:
            with archive.open(member) as file:
                try:
                    return has_table(decoded(file), reading)
                except NoTableError:
                    return False

        member = reading.pick_table(members, "member", has_data)
        limits.check_bytes(member.file_size)
        with archive.open(member) as file:
            yield file
