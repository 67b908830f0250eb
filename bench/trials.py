"""Examples and queries from ten real machines and the simulator, to fit and to score diagnosis.

$RAILKERN_DATA/field and /machines each hold a manifest for every machine, and tasks.csv. That says
by which condition a machine's recordings are split, and whether "one" of its values gives the
examples or all the "others".
"""

import csv
import os
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import NamedTuple

import torch

from railkern.data.catalogue import Catalogue, Entry
from railkern.data.simulator import CLASSES, simulate
from railkern.diagnosis.library import Library, healthy_among
from railkern.diagnosis.measure.choice import instruments_for

DATA = Path(os.environ.get("RAILKERN_DATA", "."))
GROUPS = ("field", "machines")


class Task(NamedTuple):
    group: str
    machine: str
    by: str
    examples: str
    channels: str

    def __str__(self):
        source = f"one {self.by}" if self.examples == "one" else f"all but one {self.by}"
        return f"`{self.machine}`, from {source}"


class Round(NamedTuple):
    """Some examples, and the queries that are put to them.

    Attributes:
        kind: "across" conditions, "again" in the same one, or from healthy examples "alone".
    """

    kind: str
    library: Library
    queries: list


def tasks():
    return [
        Task(group, row["set"], row["by"], row["examples"], row["channels"])
        for group in GROUPS
        for row in csv.DictReader((DATA / group / "tasks.csv").read_text().splitlines())
    ]


def recordings_of(task, with_speed=False):
    return _read(DATA / task.group / task.machine, task.channels, with_speed)


@cache
def _read(folder, channels, with_speed):
    def read(entry):
        facts = {k: v for k, v in entry.facts.items() if with_speed or k != "speed"}
        recording = Entry(entry.path, facts).read(channels=channels.split() or None)
        return replace(recording, conditions=entry.conditions)

    return [read(entry) for entry in Catalogue.of(folder / "manifest.csv").entries]


def splits(task, rows):
    """Pairs of examples and queries."""
    for value in sorted({row.conditions[task.by] for row in rows}):
        is_one = task.examples == "one"
        examples = [row for row in rows if (row.conditions[task.by] == value) == is_one]
        labels = {row.label for row in examples}
        yield examples, [row for row in rows if row not in examples and row.label in labels]


def rounds_of(task, with_speed=False) -> Iterator[Round]:
    rows = recordings_of(task, with_speed)
    for examples, queries in splits(task, rows):
        yield from rounds("across", examples, queries)
    for value in sorted({row.conditions[task.by] for row in rows}):
        same = [row for row in rows if row.conditions[task.by] == value]
        yield from rounds("again", *([half(row, n) for row in same] for n in (0, 1)))
    yield from rounds_alone(rows)


def half(recording, n):
    return replace(recording, x=recording.x.chunk(2, -1)[n])


def rounds(kind, recordings, queries, most_left_out=None) -> Iterator[Round]:
    """With every class, and then without each in turn. Two classes at the least are left."""
    instruments, examples, queries = _measured(recordings, queries)
    classes = sorted({each.label for each in examples})
    yield Round(kind, _library(instruments, examples), queries)
    for absent in classes[:most_left_out] if len(classes) > 2 else []:
        if strangers := [each for each in queries if each.recording.label == absent]:
            kept = [each for each in examples if each.label != absent]
            yield Round(kind, _library(instruments, kept), strangers)


def rounds_alone(rows, most_left_out=24) -> Iterator[Round]:
    """The faults against all healthy recordings, and each of those against the others."""
    healthy = [row for row in rows if healthy_among([row.label], None)]
    if len(healthy) > 1:
        instruments, examples, queries = _measured(healthy, rows)
        faults = [each for each in queries if each.recording.label != healthy[0].label]
        yield Round("alone", _library(instruments, examples), faults)
        held = [each for each in queries if each.recording.label == healthy[0].label]
        for n in range(0, len(held), -(-len(held) // most_left_out)):
            yield Round("alone", _library(instruments, examples[:n] + examples[n + 1 :]), [held[n]])


def simulated_rounds(seed=100) -> Iterator[Round]:
    """One car with sensors 3% off, on its own track and on another, and then cars that differ."""
    generator = torch.Generator().manual_seed(seed)

    def runs(names, numbers, seconds=20, **settings):
        made = [simulate(c, seconds, run=n, seed=seed, **settings) for c in names for n in numbers]
        gains = 1 + 0.03 * torch.randn(len(made), 58, 1, generator=generator)
        return [replace(each, x=each.x * gain) for each, gain in zip(made, gains, strict=True)]

    healthy = runs(CLASSES[:1], range(4), 60)
    for first, repeats in enumerate((1, 2, 2)):
        classes = [CLASSES[0], *CLASSES[1 + first :: 3]]
        examples = healthy + runs(classes[1:], range(repeats))
        changed = runs(classes, [10], track="german-low") + runs(classes, [11], severity=0.6)
        yield from rounds("across", examples, changed + runs(classes, [12]))
        yield from rounds("again", examples, runs(classes, [13]))
    yield from rounds_alone(runs(CLASSES[:1], range(6), 40) + runs(CLASSES[1::3], [14]))
    classes = CLASSES[::4]
    cars = [runs(classes, numbers, fleet=True) for numbers in (range(3), range(3, 6))]
    yield from rounds("across", *cars)


def _measured(examples, queries):
    healthy = healthy_among(sorted({each.label for each in examples}), None)
    instruments, examples = instruments_for(examples, healthy)
    measured = [instruments.example(each)[0] for each in examples]
    return instruments, measured, list(map(instruments.query, queries))


def _library(instruments, examples):
    names = sorted({each.label for each in examples})
    return Library(instruments, examples, healthy_among(names, None))
