"""From the scores of a machine's snapshots to its condition."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, NamedTuple

from railkern.monitoring.sources import instant

PERSISTENCE = 3  # snapshots in a row above the limit raise an alarm
JUMP = 2.0  # times the limit, which raises one at once
RECOVERY = 6  # snapshots in a row below the limit end it
COLUMNS = ("machine", "state", "since", "part", "score")
STATES = ("alarm", "watch", "unknown", "learning", "standstill", "healthy")  # worst first


class Snapshot(NamedTuple):
    """One file.

    Attributes:
        time: In ISO form, or ``None`` if it has none.
        state: ``baseline``, ``healthy``, ``high``, ``standstill``, ``learning`` or ``error``.
        score: Its multiple of the limit, in whichever of level, bands, lines and views is worst.
        cause: Which of those it is, or what is wrong with the file.
        size: The file's, in bytes.
    """

    file: str
    time: str | None
    state: str
    score: float | None = None
    cause: str = ""
    part: str | None = None
    size: int = 0


@dataclass(frozen=True)
class Condition:
    """Of one machine, now.

    Attributes:
        state: ``alarm``; ``watch`` if it is above its limit, but not for long; ``unknown`` if its
            latest file could not be judged; ``learning``; ``standstill``; or ``healthy``.
        since: When the alarm began, in ISO form.
        score: Of the latest snapshot that has one.
        part: The bearing's damaged part, if it is in alarm and that part's lines stand out.
        envelopes: For the report: the envelope spectra of the baseline and the latest snapshot.
    """

    machine: str
    state: str
    since: str | None
    score: float | None
    part: str | None
    history: list[Snapshot] = field(repr=False)
    envelopes: dict[str, Any] = field(repr=False)

    @property
    def cells(self) -> list[str]:
        """For a table with ``COLUMNS``."""
        score = "" if self.score is None else f"{self.score:.2f}"
        return [self.machine, self.state, self.since or "", self.part or "", score]

    def record(self) -> dict[str, Any]:
        """What ``--json`` prints."""
        history = [each._asdict() for each in self.history]
        return {name: getattr(self, name) for name in COLUMNS} | {"history": history}

    @property
    def errors(self) -> list[str]:
        """What is wrong with each file that could not be judged."""
        causes = dict.fromkeys(each.cause for each in self.history if each.state == "error")
        return list(causes) if self.history else ["it has no recording in any format that is read"]


def condition_of(machine: str, history: list[Snapshot], envelopes: dict[str, Any]) -> Condition:
    history = sorted(
        history, key=lambda each: instant(datetime.fromisoformat(each.time or "0001-02-01"))
    )
    # A standstill or a bad file neither raises an alarm nor ends one.
    judged = [each for each in history if each.state in ("healthy", "high")]
    onset, high, low = None, 0, 0
    for n, each in enumerate(judged):
        high, low = (high + 1, 0) if each.state == "high" else (0, low + 1)
        if onset is None and (high >= PERSISTENCE or (each.score or 0) >= JUMP):
            onset = n + 1 - high
        if low >= RECOVERY:
            onset = None
    score = next((each.score for each in reversed(history) if each.score is not None), None)
    if onset is None:
        latest = history[-1].state if history else "error"
        state = {"high": "watch", "error": "unknown", "baseline": "learning"}.get(latest, latest)
        return Condition(machine, state, None, score, None, history, envelopes)
    parts = Counter(each.part for each in judged[onset:] if each.part)
    part = parts.most_common(1)[0][0] if parts else None
    return Condition(machine, "alarm", judged[onset].time, score, part, history, envelopes)


def worst_first(conditions: Iterable[Condition]) -> list[Condition]:
    return sorted(conditions, key=lambda each: (STATES.index(each.state), -(each.score or 0)))
