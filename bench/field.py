"""Scores diagnosis on ten real machines, each under a calibration that has never seen it.

    python -m bench.field            # without speeds, but for those that the files hold
    python -m bench.field --speed    # with the manifests' speeds
    python -m bench.field --types    # inner against outer race, on another size and speed

docs/accuracy.md defines the columns.
"""

import sys
from dataclasses import replace
from functools import cache
from statistics import fmean
from typing import NamedTuple

import torch

from bench import calibrate, trials
from railkern.diagnosis.decide import SURE
from railkern.diagnosis.judge import Judge


class Outcome(NamedTuple):
    kind: str
    is_known: bool
    is_faulty: bool
    is_nearest: bool
    is_right: bool
    is_passed: bool
    confidence: float


all_cases = cache(calibrate.all_cases)


@cache
def calibration_without(machine):
    return calibrate.fitted(all_cases(), machine)


def outcomes_of(rounds, calibration):
    for kind, library, queries in rounds:
        for query in queries:
            with torch.no_grad():
                part = Judge(library, calibration).find(query).deciding
            truth, is_known = query.recording.label, query.recording.label in library.names
            yield Outcome(
                kind,
                is_known,
                truth != "healthy",
                part.nearest.label == truth,
                part.label == (truth if is_known else None),
                part.label == "healthy",
                float(part.decision.confidence),
            )


def figures(outcomes):
    def mean(values):
        return fmean(values) if (values := list(values)) else None

    across, again, alone = (
        [o for o in outcomes if o.kind == k] for k in ("across", "again", "alone")
    )
    has_healthy = not all(each.is_faulty for each in outcomes)
    return {
        "Nearest": mean(o.is_nearest for o in across if o.is_known),
        "Named": mean(o.is_right for o in across if o.is_known),
        "Unknown": mean(o.is_right for o in across if not o.is_known),
        "Sure": mean(o.confidence >= SURE for o in across),
        "Sure wrong": mean(o.confidence >= SURE and not o.is_right for o in across),
        "Overclaim": mean(o.confidence - o.is_right for o in across),
        "Brier": mean((o.confidence - o.is_right) ** 2 for o in across),
        "As healthy": mean(o.is_passed for o in across if o.is_faulty and has_healthy),
        "Again": mean(o.is_right for o in again if o.is_known),
        "Again, sure": mean(o.is_right and o.confidence >= SURE for o in again if o.is_known),
        "Missed": mean(o.is_passed for o in alone if o.is_faulty),
        "Passed": mean(o.is_passed for o in alone if not o.is_faulty),
    }


def show(rows):
    """From pairs of a name and its figures."""
    columns = list(rows[0][1])
    print(f"| Task | {' | '.join(columns)} |\n|---|" + "--:|" * len(columns))
    for name, row in rows:
        print(f"| {name} |", *["|" if v is None else f"{v:.2f} |" for v in row.values()])


def mean_of(rows):
    return {k: fmean(row[k] for row in rows if row[k] is not None) for k in rows[0]}


def types():
    task = next(each for each in trials.tasks() if each.machine == "hit")
    typed = [
        replace(row, label=kind)
        for row in trials.recordings_of(task, with_speed=True)
        if (kind := row.conditions.get("type")) in ("inner", "outer")
    ]
    places = {row: (row.conditions["size"], row.conditions["speed"]) for row in typed}
    for size, speed in sorted(set(places.values())):
        examples = [row for row, own in places.items() if own == (size, speed)]
        queries = [row for row, own in places.items() if own[0] != size and own[1] != speed]
        yield from trials.rounds("across", examples, queries)


if __name__ == "__main__":
    if "--types" in sys.argv:
        show([("`hit`, by type", figures(list(outcomes_of(types(), calibration_without("hit")))))])
        sys.exit()
    scores = {}
    for task in trials.tasks():
        rounds = trials.rounds_of(task, "--speed" in sys.argv)
        scores[task] = figures(list(outcomes_of(rounds, calibration_without(task.machine))))
    means = [
        (f"**Mean of `{group}`**", mean_of([row for t, row in scores.items() if t.group == group]))
        for group in trials.GROUPS
    ]
    show([*scores.items(), *means, ("**Mean of all**", mean_of(list(scores.values())))])
