"""Which files are recordings, and of what: from class folders, a manifest or their names."""

import csv
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from railkern.data.conditions import Where, compiled_pattern, number_in, selects
from railkern.data.names import listing, name_key
from railkern.data.readers import FORMATS, read
from railkern.data.recordings import Recording
from railkern.data.units import split_unit
from railkern.progress import progress_bar

MANIFEST = "manifest.csv"
_HIDDEN = re.compile(r"\.|~\$|__macosx$", re.IGNORECASE)
_PAPERWORK = re.compile(
    r"(read_?me.*|licen[cs]e|copying|notes|changelog|citation)(\.(txt|md|rst|pdf))?"
    r"|thumbs\.db|desktop\.ini|.*\.tdms_index",
    re.IGNORECASE,
)


class Entry(NamedTuple):
    """A file, and what is said of it: ``label``, ``fs``, ``speed`` and other conditions."""

    path: Path
    facts: Mapping[str, str]

    @property
    def conditions(self) -> dict[str, str]:
        return {name: text for name, text in self.facts.items() if name not in ("label", "fs")}

    def options(self, for_all: Mapping[str, Any]) -> dict[str, Any]:
        """For ``read``. What is said of this one file beats what is said of all."""
        own = [name for name in ("fs", "speed") if name in self.facts]
        return {**for_all, **{n: number_in(self.facts[n], n, str(self.path)) for n in own}}

    def read(self, **options: Any) -> Recording:
        recording = read(self.path, **self.options(options))
        return replace(recording, label=self.facts.get("label", ""), conditions=self.conditions)


@dataclass
class Catalogue:
    """Files in order, and notes on those that were passed over."""

    entries: list[Entry]
    notes: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, path: str | os.PathLike[str], pattern: str | None = None) -> "Catalogue":
        """The labelled files of a manifest, of a folder by ``pattern``, or of class folders."""
        path = Path(path)
        if not path.exists():
            raise FileNotFoundError(f"there is no folder or manifest at {path}")
        if path.is_file():
            if pattern:
                raise ValueError(f"--pattern is for a folder, but {path} is a manifest")
            found = cls(read_manifest(path))
        elif pattern:
            found = _by_pattern(path, pattern)
        elif (path / MANIFEST).is_file() and not any(map(_files_under, subfolders(path))):
            found = cls(read_manifest(path / MANIFEST))
        else:
            found = _by_class_folder(path)
        if bare := next((each for each in found.entries if not each.facts.get("label")), None):
            raise ValueError(
                f"{bare.path} has no label: a manifest needs a label column, "
                "and a pattern needs {label} unless the files lie in class folders"
            )
        return found

    @classmethod
    def of_unlabelled(
        cls, paths: Iterable[str | os.PathLike[str]], pattern: str | None = None
    ) -> "Catalogue":
        """Files, the rows of manifests, and everything under folders."""
        found = cls([])
        for path in map(Path, paths):
            if is_manifest(path):
                found.entries += read_manifest(path)
            elif path.is_dir():
                files = _recordings_among(_files_under(path), found.notes)
                if not files and not is_manifest(path / MANIFEST):
                    raise ValueError(f"{path} holds no recording in any format that is read")
                rows = read_manifest(path / MANIFEST) if is_manifest(path / MANIFEST) else []
                inside = [Entry(file, _facts_in_name(file, pattern)) for file in files]
                found.entries += cls(inside).informed_by(rows).entries if files else rows
            else:
                found.entries.append(Entry(path, _facts_in_name(path, pattern)))
        return found

    @classmethod
    def under(cls, folder: Path) -> "Catalogue":
        """Its recordings at any depth, if it has any."""
        notes: list[str] = []
        return cls(
            [Entry(file, {}) for file in _recordings_among(_files_under(folder), notes)], notes
        )

    def informed_by(self, others: Sequence[Entry]) -> "Catalogue":
        """With what another list says of the same files."""
        known = {each.path.resolve(): each.facts for each in others}
        entries = [
            Entry(path, {**known.get(path.resolve(), {}), **facts}) for path, facts in self.entries
        ]
        return Catalogue(entries, self.notes)

    def where(self, where: Where | None) -> "Catalogue":
        if not where:
            return self
        is_kept = selects(where, [each.facts for each in self.entries])
        kept = [each for each, keep in zip(self.entries, is_kept, strict=True) if keep]
        return Catalogue(kept, self.notes)

    def read(self, **options: Any) -> list[Recording]:
        """Every recording as it is in its file. The first carries the catalogue's notes."""
        first, *others = (
            each.read(**options) for each in progress_bar(self.entries, "reading", "file")
        )
        return [first.noting(*self.notes), *others]


def is_manifest(path: Path) -> bool:
    if path.suffix.lower() not in (".csv", ".tsv", ".txt") or not path.is_file():
        return False
    with path.open("rb") as file:
        header = file.readline(4096).replace(b"\0", b"").lower()
    names = set(re.findall(rb"[a-z_]+", header))
    return b"file" in names and (b"label" in names or "manifest" in path.stem.lower())


def read_manifest(path: Path, must_exist: bool = True) -> list[Entry]:
    from railkern.data.readers.text import decoded  # here, since it needs Arrow

    with path.open("rb") as stream:
        try:
            with decoded(stream) as lines:
                text = lines.read()
        except ValueError as error:
            raise ValueError(f"{path} is not a manifest: {error}") from None
    first_line = text.partition("\n")[0]
    table = _numbered_rows(text, max(",;\t", key=first_line.count))
    columns = [split_unit(cell) for cell in table.pop(1, [])]
    names = [name_key(name) for name, _ in columns]
    if "file" not in names:
        raise ValueError(
            f"{path} is not a manifest, whose first line names the columns file and label: "
            f"it has {listing(names) or 'none'}"
        )
    entries: dict[Path, Entry] = {}
    for line, row in table.items():
        where = f"{path}, line {line}"
        if any(row[len(names) :]):
            raise ValueError(f"{where}: it has more cells than the header has names")
        facts = {name: cell.strip() for name, cell in zip(names, row, strict=False) if cell.strip()}
        for name, (_, unit) in zip(names, columns, strict=True):
            if name in ("fs", "speed") and name in facts and unit:
                facts[name] += f" {unit}"
        file = path.parent / facts.pop("file", "").replace("\\", "/")
        if must_exist and not file.is_file():
            raise FileNotFoundError(f"{where}: {file} is not a file")
        if file in entries:
            raise ValueError(f"{where}: {file} is listed twice")
        entries[file] = Entry(file, facts)
    if not entries:
        raise ValueError(f"{path} lists no files")
    return list(entries.values())


def _numbered_rows(text: str, delimiter: str) -> dict[int, list[str]]:
    """A quoted cell may run over lines, unless they look like rows: then its quote is a stray."""
    from railkern.data.readers.text.cells import split

    reader = csv.reader(text.splitlines(True), delimiter=delimiter)
    rows = {reader.line_num: row for row in reader}  # noqa: B035 (it moves on)
    if any(delimiter in cell.partition("\n")[2] for row in rows.values() for cell in row):
        rows = {n: split(line, delimiter) for n, line in enumerate(text.splitlines(), 1)}
    return {line: row for line, row in rows.items() if any(row)}


def _by_class_folder(folder: Path) -> Catalogue:
    found = Catalogue([])
    for kind in subfolders(folder):
        everything = _files_under(kind)
        if not (files := _recordings_among(everything, found.notes)):
            raise ValueError(
                f"class {kind.name} has no recording in {kind}, in any format that is read. "
                "A manifest or --pattern can name files of any suffix"
            )
        found.entries += [Entry(file, {"label": kind.name}) for file in files]
    if not found.entries:
        raise ValueError(
            f"{folder} must hold one folder for each class, with its recordings inside. "
            "Or label its files with a manifest, or with --pattern '{label}_*.csv'"
        )
    loose = [file for file in _files_under(folder) if file.parent == folder]
    if unread := [file.name for file in loose if not is_manifest(file)]:
        found.notes.append(f"not read, since no class folder holds them: {listing(unread)}")
    if is_manifest(folder / MANIFEST):
        try:
            return found.informed_by(read_manifest(folder / MANIFEST))
        except (ValueError, OSError) as error:
            found.notes.append(f"the manifest is not used: {error}")
    return found


def _by_pattern(folder: Path, pattern: str) -> Catalogue:
    found, unmatched = Catalogue([]), []
    for file in _files_under(folder):
        inner = file.relative_to(folder)
        if match := compiled_pattern(pattern).search(inner.as_posix()):
            by_folder = {"label": inner.parts[0]} if len(inner.parts) > 1 else {}
            found.entries.append(Entry(file, by_folder | match.groupdict()))
        elif file.name != MANIFEST:
            unmatched.append(inner.as_posix())
    if not found.entries:
        raise ValueError(f"no file in {folder} matches {pattern}: it has {listing(unmatched, 3)}")
    if unmatched:
        found.notes.append(f"not read, since they do not match the pattern: {listing(unmatched)}")
    return found


def _facts_in_name(file: Path, pattern: str | None) -> dict[str, str]:
    match = compiled_pattern(pattern).search(file.as_posix()) if pattern else None
    return match.groupdict() if match else {}


def subfolders(folder: Path) -> list[Path]:
    return sorted(
        each for each in folder.iterdir() if each.is_dir() and not _HIDDEN.match(each.name)
    )


def _files_under(folder: Path) -> list[Path]:
    return sorted(
        path
        for path in folder.rglob("*")
        if path.is_file()
        and not _PAPERWORK.fullmatch(path.name)
        and not any(map(_HIDDEN.match, path.relative_to(folder).parts))
    )


def _recordings_among(files: list[Path], notes: list[str]) -> list[Path]:
    """Those of a format that is read, or with no real suffix, as when a date names the file."""
    files = [file for file in files if not is_manifest(file)]
    kept = [f for f in files if f.suffix.lower() in FORMATS or not re.search(r"[^\W\d]", f.suffix)]
    if skipped := sorted(set(files) - set(kept)):
        notes.append(f"not read, for their suffix: {listing(list(map(str, skipped)))}")
    return kept
