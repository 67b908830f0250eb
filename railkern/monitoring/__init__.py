"""Follows machines from a healthy history: which is getting worse, since when, and where."""

import os
import time
from datetime import datetime
from pathlib import Path
from typing import Any

from railkern import storage
from railkern.checks import check_count
from railkern.data.readers import Reading
from railkern.diagnosis.bearings import Bearing
from railkern.diagnosis.detectors.history import FEWEST
from railkern.monitoring import states
from railkern.monitoring.condition import Condition, Snapshot, condition_of, worst_first
from railkern.monitoring.sources import files_by_machine, time_in
from railkern.monitoring.watch import Settings, Watch
from railkern.progress import progress_bar

__all__ = ["Condition", "Snapshot", "monitor"]

SAVE_EVERY = 60  # seconds


def monitor(
    source: str | os.PathLike[str],
    baseline: int | str | datetime,
    *,
    bearing: Any = None,
    state: str | os.PathLike[str] | None = None,
    **reading: Any,
) -> list[Condition]:
    """The condition of each machine, worst first.

    Args:
        source: A manifest with ``machine`` and ``time``, or a folder with a folder for each
            machine, whose files have their times in their names.
        baseline: How many of each machine's first snapshots are healthy, or the date before which
            they are.
        bearing: ``(rollers, diameter, pitch, angle)``, to name the damaged part. It needs a speed.
        state: A file that keeps what was measured, so that the next call reads only new files.
        reading: The options of :func:`railkern.read`.
    """
    Reading.of(reading)
    text = str(baseline)
    end = (
        check_count("baseline", int(text), FEWEST)
        if len(text) < 8 and text.isdigit()
        else time_in(text)
    )
    settings = Settings(end, None if bearing is None else Bearing.of(bearing), reading)
    files = files_by_machine(Path(source))
    path = None if state is None else storage.prepared(Path(state))
    watches = states.read(path, settings) if path and path.exists() else {}
    saved = time.monotonic()
    with progress_bar(None, "measuring", "file", total=sum(map(len, files.values()))) as bar:
        for machine, own in files.items():
            for _ in watches.setdefault(machine, Watch()).update(own, settings):
                bar.update()
                if path and time.monotonic() > saved + SAVE_EVERY:
                    states.write(path, settings, watches)
                    saved = time.monotonic()
    if path:
        states.write(path, settings, watches)
    return worst_first(
        condition_of(machine, list(watch.snapshots.values()), watch.envelopes)
        for machine, watch in watches.items()
    )
