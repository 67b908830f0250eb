"""Monitoring beside a limit on the root mean square, on bearings that were run to failure.

    python -m bench.lives    # from $RAILKERN_DATA/lives

That rule alarms when any channel is three standard deviations above the baseline's mean, three
times in a row. An onset is the start of the first alarm, as a share of the life. A second table
has the parts that are named on CWRU's recordings, where they are known.
"""

import os
from collections import Counter
from datetime import datetime
from pathlib import Path

import numpy as np

import railkern
from railkern.data import cwru
from railkern.diagnosis.bearings import Bearing
from railkern.monitoring.condition import condition_of

SETS = {"ims": (12, "16,0.331,2.815,15.17"), "femto": (16, None)}
RPM = (1797, 1772, 1750, 1730)  # at each of CWRU's loads


def first_by_monitor(history):
    states = (condition_of("", history[: n + 1], {}) for n in range(len(history)))
    return next((each.since for each in states if each.since), None)


def first_by_level(history, baseline):
    levels = np.array([railkern.read(each.file).x.std(-1) for each in history])
    is_high = (levels > levels[:baseline].mean(0) + 3 * levels[:baseline].std(0)).any(1)
    starts = (n for n in range(baseline, len(history) - 2) if is_high[n : n + 3].all())
    return next((history[n].time for n in starts), None)


def shown(time, history):
    if time is None:
        return "none"
    start, at, end = map(datetime.fromisoformat, (history[0].time, time, history[-1].time))
    return f"{(at - start) / (end - start):.0%}, hour {(at - start).total_seconds() / 3600:.3g}"


def parts_on_cwru():
    """The geometries are those that CWRU publishes."""
    bearings = {"DE": Bearing(9, 0.3126, 1.537), "FE": Bearing(8, 0.2656, 1.122)}
    named = Counter()
    for entry in cwru.catalogue():
        path = Path(os.environ["RAILKERN_DATA"]) / "cwru" / f"{entry.number}.mat"
        if path.exists():
            recording = railkern.read(path)
            recording = railkern.read(recording, speed=recording.speed or RPM[entry.load_hp])
            part = bearings.get(entry.end, bearings["DE"]).damaged_part(recording)
            named[entry.fault, part or "none"] += 1
    return named


if __name__ == "__main__":
    print("| Machine | Onset | By root mean square | Last score | Part |\n|---|--:|--:|--:|---|")
    for name, (baseline, bearing) in SETS.items():
        folder = Path(os.environ["RAILKERN_DATA"]) / "lives" / name
        for each in railkern.monitor(folder, baseline, bearing=bearing):
            onsets = first_by_monitor(each.history), first_by_level(each.history, baseline)
            cells = [shown(time, each.history) for time in onsets]
            cells += [f"{each.score:.1f}", each.part or ""]
            print(f"| `{name}` {each.machine} | {' | '.join(cells)} |")
    print("\n| Damaged | Named | Recordings |\n|---|---|--:|")
    for (damaged, part), count in sorted(parts_on_cwru().items()):
        print(f"| {damaged} | {part} | {count} |")
