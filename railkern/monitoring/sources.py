"""Which files are snapshots of which machine, and when they were taken."""

import re
from collections import defaultdict
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from railkern.data.catalogue import MANIFEST, Catalogue, Entry, read_manifest, subfolders

_STAMP = re.compile(
    r"(?<!\d)((?:19|20)\d\d)[-_./]?(\d\d)[-_./]?(\d\d)"
    r"(?:[-_./T ]{0,2}(\d\d)(?:[-_.:h]?(\d\d)(?:[-_.:m]?(\d\d))?)?)?(?!\d)"
)
_UNIX = re.compile(r"(?<!\d)([1-3]\d{9})(?:\d{3})?(?!\d)")


def files_by_machine(source: Path) -> dict[str, list[Entry]]:
    """Each has a ``time`` among its facts, as text."""
    manifest = source / MANIFEST if source.is_dir() else source
    found = defaultdict(list)
    if source.is_dir() and not manifest.is_file():
        for folder in subfolders(source) or [source]:
            found[folder.name] = [
                Entry(each.path, {"time": each.path.relative_to(folder).as_posix(), **each.facts})
                for each in Catalogue.under(folder).entries
            ]
        return found
    for each in read_manifest(manifest, must_exist=False):
        if "machine" not in each.facts:
            raise ValueError(f"{manifest} must name the machine and the time of {each.path.name}")
        found[each.facts["machine"]].append(
            Entry(each.path, {"time": each.path.name, **each.facts})
        )
    return found


def time_in(text: str) -> datetime:
    """The year must come first, since 01-02-2030 has two meanings."""
    with suppress(ValueError):
        return datetime.fromisoformat(text)
    for found in reversed(list(_STAMP.finditer(text))):
        with suppress(ValueError):
            return datetime(*map(int, filter(None, found.groups())))  # type: ignore[arg-type]
    if seconds := _UNIX.search(text):
        return datetime.fromtimestamp(int(seconds[1]), UTC)
    raise ValueError(f"{text} holds no time such as 2030-01-31T14:05:00 or 20300131_1405")


def instant(time: datetime) -> float:
    """For putting times in order. One with no zone counts as UTC."""
    return time.replace(tzinfo=time.tzinfo or UTC).timestamp()
