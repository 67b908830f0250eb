"""CSV and TSV, plain or zipped, through Arrow."""

import re
import zipfile
from pathlib import Path, PurePosixPath

import numpy as np
import pyarrow as pa
import pyarrow.csv
from charset_normalizer import from_bytes

from railkern.data.readers import limits
from railkern.data.readers.arrow import table_of_arrow
from railkern.data.readers.columns import Table
from railkern.data.readers.text_layout import BLANKS, SAMPLE_LINES, Layout, find_layout, split

_SUMMARY = re.compile(r"(grand )?(total|sum|summe|mean|average|min|max):?", re.IGNORECASE)


def read(path: Path) -> Table:
    data = _unzipped(path) if path.suffix.lower() == ".zip" else path.read_bytes()
    decoded = from_bytes(data, threshold=1, cp_isolation=["utf_8", "utf_16", "cp1252"]).best()
    if decoded is None or "\0" in str(decoded)[:1000]:
        raise ValueError("it is not text")
    text = str(decoded).replace("\N{MINUS SIGN}", "-").encode()
    layout = find_layout(text)
    if rows := _sideways_rows(text, layout):
        text = "\n".join("\t".join(row) for row in zip(*rows, strict=True)).encode()
        layout = find_layout(text)
    limits.check_channels(sum(layout.is_numeric) - 2)  # two may be time and an index
    parsed, notes = _parse(text, layout), []
    if layout.lines_above > any(layout.names):
        notes.append(f"its data starts after {layout.lines_above} lines of text")
    while len(parsed) and any(_SUMMARY.fullmatch(str(column[-1])) for column in parsed.columns):
        parsed = parsed[:-1]
        notes.append("a summary row at its end is left out")
    table = table_of_arrow(parsed, layout.names)
    table.notes += notes
    return table


def _unzipped(path: Path) -> bytes:
    """A zip's one table, or its one file whatever that is called."""
    with zipfile.ZipFile(path) as archive:
        files = [
            m
            for m in archive.infolist()
            if not (m.is_dir() or PurePosixPath(m.filename).name.startswith("."))
        ]
        members = [m for m in files if m.filename.lower().endswith((".csv", ".tsv"))] or files
        if len(members) != 1:
            raise ValueError(
                f"a zip must hold one CSV or TSV file, but it holds {len(members)} files"
            )
        limits.check_bytes(members[0].file_size)
        return archive.read(members[0])


def _sideways_rows(text: bytes, layout: Layout) -> list[list[str]] | None:
    """The rows of a file that has a line for each channel, not for each instant."""
    width = len(layout.names)
    if any(layout.names) or width < 16 or text.count(b"\n") > min(width, 2 * SAMPLE_LINES):
        return None
    rows = [split(line, layout.delimiter) for line in text.decode().splitlines() if line.strip()]
    rows = [row for row in rows if len(row) > 1]
    if len({len(row) for row in rows}) > 1:
        raise ValueError("it has a line for each channel, but they differ in length")
    return rows if len(rows) < width else None


def _parse(text: bytes, layout: Layout) -> pa.Table:
    body = memoryview(text)[layout.start :]
    if layout.delimiter == " ":
        body = memoryview(re.sub(rb"(?m)^ +| +(?= |\r?$)", b"", body))
    keys = [str(n) for n in range(len(layout.names))]
    kinds = [pa.float64() if numeric else pa.string() for numeric in layout.is_numeric]

    def on_odd_row(row: pyarrow.csv.InvalidRow) -> str:
        return "error" if row.text.strip(' \t,;|"\x1a') else "skip"

    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(body),
            pyarrow.csv.ReadOptions(column_names=keys),
            pyarrow.csv.ParseOptions(delimiter=layout.delimiter, invalid_row_handler=on_odd_row),
            pyarrow.csv.ConvertOptions(
                column_types=dict(zip(keys, kinds, strict=True)),
                null_values=[*BLANKS[:1], *BLANKS[4:], " "],
                decimal_point=layout.decimal,
                strings_can_be_null=True,
            ),
        )
    except pa.ArrowInvalid as error:
        raise ValueError(_explained(str(error), layout)) from error
    empty_rows = np.ones(len(table), bool)
    for column in table.columns:
        if not empty_rows.any():
            return table
        empty_rows &= column.is_null().to_numpy()
    return table.filter(~empty_rows)


def _explained(message: str, layout: Layout) -> str:
    if found := re.search(r"column #(\d+).*invalid value '(.*)'", message):
        name = layout.names[int(found[1])] or f"column {int(found[1]) + 1}"
        return f"{name} holds {found[2]!r}, which is not a number"
    return f"a row does not fit the table ({message[:200]})"
