"""Measures one machine's snapshots against its baseline, a file at a time."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from statistics import mode
from typing import Any, NamedTuple

import numpy as np
import torch

from railkern.data.catalogue import Entry
from railkern.data.quality import STANDSTILL, mended
from railkern.data.recordings import Recording
from railkern.data.windows import longest_stretch
from railkern.diagnosis import Diagnoser
from railkern.diagnosis.bearings import Bearing, envelope_lines
from railkern.diagnosis.decide import Cause
from railkern.diagnosis.detectors.history import FEWEST
from railkern.diagnosis.explain.words import verdict_on
from railkern.monitoring.condition import Snapshot
from railkern.monitoring.sources import instant, time_in

MOST_EXAMPLES = 64  # of a longer baseline, an even sample is learned from
DRIFT = 2.0  # times their limit, by which the views of a healthy machine wander over its life
BAD_FILE = (ValueError, OSError, MemoryError)
Fields = tuple[Any, ...]  # of a snapshot, from its state on


class Settings(NamedTuple):
    baseline: int | datetime
    bearing: Bearing | None
    reading: dict[str, Any]


@dataclass
class Watch:
    """All that is kept of a machine. ``snapshots`` are by their time and their file's name."""

    diagnoser: Diagnoser | None = None
    baseline_end: float = 0.0
    snapshots: dict[str, Snapshot] = field(default_factory=dict)
    envelopes: dict[str, Any] = field(default_factory=dict)

    def update(self, files: Iterable[Entry], settings: Settings) -> Iterator[None]:
        """Measures what is new, has grown, or could not be judged before. Yields after each."""
        kept = {k: s for k, s in self.snapshots.items() if s.state not in ("error", "learning")}
        self.snapshots, timed, latest = kept, [], None
        for entry in files:
            try:
                timed.append((time_in(entry.facts["time"]), entry))
            except ValueError as error:
                kept[str(entry.path)] = Snapshot(str(entry.path), None, "error", None, str(error))
        timed.sort(key=lambda pair: instant(pair[0]))
        problem = None if self.diagnoser else self._learn(timed, settings)
        sensors = self.diagnoser.sensors if self.diagnoser else None
        for time, entry in timed:
            about = str(entry.path), time.isoformat()
            key = f"{time.isoformat()} {entry.path.name}"
            try:
                size = entry.path.stat().st_size if entry.path.exists() else 0
                if key in kept and size in (0, kept[key].size):
                    latest = None if kept[key].score else latest
                else:
                    recording = entry.read(like=sensors, **settings.reading)
                    bearing = Bearing.listed(entry.facts) or settings.bearing
                    found = problem or self._judged(recording, instant(time), bearing)
                    kept[key] = Snapshot(*about, *found)._replace(size=size)
                    latest = (recording, bearing) if kept[key].score else latest
            except BAD_FILE as error:
                kept[key] = Snapshot(*about, "error", None, str(error))
            yield
        if latest and sensors:
            self._keep_envelope("latest", sensors.conform(latest[0]), latest[1])

    def _learn(self, timed: list[tuple[datetime, Entry]], settings: Settings) -> Fields | None:
        """Gives what stands for each snapshot if there are no limits, or none yet."""
        end = settings.baseline
        count = end if isinstance(end, int) else sum(instant(t) < instant(end) for t, _ in timed)
        if len(timed) <= count:
            return ("learning",)
        usable = []
        for _, entry in timed[: count : count // MOST_EXAMPLES + 1]:
            with suppress(*BAD_FILE):  # it is reported when its turn comes
                usable.append(mended(entry.read(**settings.reading)))
        running = _running_as_usual(usable) if usable else []
        try:
            diagnoser = Diagnoser.from_examples({"healthy": running}) if running else None
            if not diagnoser or diagnoser.judge.library.panel().history is None:
                raise ValueError(f"it needs {FEWEST} different snapshots of the machine running")
        except ValueError as error:
            return "error", None, f"no limits can be set from its baseline: {error}"
        self.diagnoser, self.baseline_end = diagnoser, instant(timed[count - 1][0])
        self._keep_envelope("baseline", diagnoser.sensors.conform(running[-1]))
        return None

    @torch.inference_mode()
    def _judged(self, recording: Recording, time: float, bearing: Bearing | None) -> Fields:
        assert self.diagnoser is not None
        judge = self.diagnoser.judge
        finding = judge.find(self.diagnoser.instruments.query(recording))
        part, recording = finding.deciding, finding.measured.recording
        if part.cause is Cause.STANDSTILL or recording.speed == 0:
            return ("standstill",)
        evidence = judge.evidence(part.sighted)
        assert evidence.departure is not None
        scores = {"views": evidence.departure.score / DRIFT, **evidence.heights}
        score, cause = max((round(float(each), 3), name) for name, each in scores.items())
        if time <= self.baseline_end:
            return "baseline", score, cause
        if score > 1 and not (finding.sensors and cause == "views"):
            return "high", score, cause, bearing and bearing.damaged_part(recording)
        if (
            finding.sensors
            or part.cause is Cause.TOO_SHORT
            or not finding.measured.coverage.is_whole
        ):
            verdict = verdict_on(finding, judge.library)
            raise ValueError("; ".join([f"{verdict.source}: {verdict.summary}", *verdict.notes]))
        return "healthy", score, cause

    def _keep_envelope(
        self, name: str, recording: Recording, bearing: Bearing | None = None
    ) -> None:
        if lines := envelope_lines(recording):
            self.envelopes[name] = lines[1], (10 * np.log10(lines[0].max(0))).round(1).tolist()
        if bearing and (shaft := (recording.speed or 0) / 60):
            self.envelopes["defects"] = {part: n * shaft for part, n in bearing.orders.items()}


def _running_as_usual(baseline: list[Recording]) -> list[Recording]:
    """Without a standstill, or a file that was cut short or has other channels than most."""
    levels = [float(each.x.std(-1).median()) * (each.speed != 0) for each in baseline]
    least = STANDSTILL * np.quantile(levels, 0.75, method="lower")
    channels = mode(each.channels for each in baseline)
    shortest = np.median([longest_stretch(each) for each in baseline]) / 2
    return [
        each
        for each, level in zip(baseline, levels, strict=True)
        if level > least and each.channels == channels and longest_stretch(each) >= shortest
    ]
