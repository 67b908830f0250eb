"""How well diagnosis does on labelled recordings, each judged without itself among the examples."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import fmean
from typing import Any, NamedTuple

import torch
from torch import Tensor

from railkern.data.names import listing
from railkern.diagnosis.decide import SURE
from railkern.diagnosis.diagnoser import checked_class, model_and_recordings
from railkern.diagnosis.judge import Judge
from railkern.diagnosis.library import Library, healthy_among, refuse_contradictions
from railkern.diagnosis.measure.choice import instruments_for
from railkern.diagnosis.measure.instruments import Instruments, Measured
from railkern.diagnosis.measure.summaries import Example
from railkern.notes import tell_about
from railkern.progress import progress_bar

MOST_FOLDS = 20  # with more recordings than this, several are left out at a time
CONFIDENCE_BINS = (0.0, 0.7, SURE, 0.99, 1.0)


class Trial(NamedTuple):
    """One verdict. ``is_known`` says whether its true class was among the examples."""

    source: str
    truth: str
    is_known: bool
    label: str | None
    nearest: str
    confidence: float

    @property
    def is_right(self) -> bool:
        return self.label == (self.truth if self.is_known else None)


@dataclass(frozen=True)
class Validation:
    """Every verdict that :func:`validate` gave, and what they add up to."""

    classes: tuple[str, ...]
    healthy: str | None
    trials: tuple[Trial, ...]

    @property
    def figures(self) -> dict[str, float | None]:
        """Shares from 0 to 1, or ``None`` where no trial could show one."""
        known = [each for each in self.trials if each.is_known]
        faulty = [each for each in self.trials if self.healthy and each.truth != self.healthy]
        sure = [each for each in self.trials if each.confidence >= SURE]
        return {
            "nearest": _share(each.nearest == each.truth for each in known),
            "named": _share(each.is_right for each in known),
            "unknown": _share(each.is_right for each in self.trials if not each.is_known),
            "missed faults": _share(each.label == self.healthy for each in faulty),
            "false alarms": _share(not t.is_right for t in known if t.truth == self.healthy),
            "sure": _share(each.confidence >= SURE for each in self.trials),
            "sure and right": _share(each.is_right for each in sure),
        }

    @property
    def calibration(self) -> list[dict[str, float]]:
        """For each range of confidence that occurs: its verdicts, and how many were right."""
        rows = []
        for low, high in pairwise(CONFIDENCE_BINS):
            if some := [t for t in self.trials if low <= min(t.confidence, 0.999) < high]:
                means = fmean(t.confidence for t in some), fmean(t.is_right for t in some)
                rows.append(
                    dict(
                        zip(
                            ("from", "to", "verdicts", "confidence", "right"),
                            (low, high, len(some), *means),
                            strict=True,
                        )
                    )
                )
        return rows

    @property
    def confusion(self) -> Tensor:
        """Counts by true class and verdict, where the class was known. Unknown comes last."""
        counts, labels = (
            torch.zeros(len(self.classes), len(self.classes) + 1),
            [*self.classes, None],
        )
        for each in self.trials:
            counts[labels.index(each.truth), labels.index(each.label)] += each.is_known
        return counts


def validate(
    data: Any,
    model: Any = None,
    *,
    by: str | None = None,
    labels: Any = None,
    healthy: Any = None,
    window: int | None = None,
    device: torch.device | str | None = None,
    **reading: Any,
) -> Validation:
    """Leave out each recording in turn, and each class, and diagnose it from the rest.

    Args:
        data: As for :meth:`Diagnoser.from_examples`, like the other arguments.
        by: A condition, such as ``"speed"``, each of whose values is left out in turn instead.
    """
    model, recordings = model_and_recordings(model, data, labels, reading)
    classes = sorted({each.label for each in recordings})
    name = healthy_among(classes, checked_class(healthy, classes))
    instruments, recordings = instruments_for(recordings, name, model, window, device)
    with torch.no_grad():
        cases = [
            (instruments.example(each)[0], instruments.query(each))
            for each in progress_bar(recordings, "measuring", "file")
        ]
    tell_about(measured.recording for _, measured in cases)
    refuse_contradictions([example for example, _ in cases])
    # A copy among the examples would give away the answer.
    cases = list({example.fingerprint: (example, query) for example, query in cases}.values())
    groups = _groups([example for example, _ in cases], by)
    trials: list[Trial] = []
    for group in progress_bar(sorted(set(groups)), "validating", "fold"):
        examples = [case[0] for case, own in zip(cases, groups, strict=True) if own != group]
        queries = [case[1] for case, own in zip(cases, groups, strict=True) if own == group]
        trials += _trials_of(instruments, examples, queries, name)
    if not any(each.is_known for each in trials):
        raise ValueError(
            f"no class has two {'values of ' + by if by else 'recordings'}, so none can be left out"
        )
    return Validation(tuple(classes), name, tuple(trials))


@torch.inference_mode()
def _trials_of(
    instruments: Instruments,
    examples: Sequence[Example],
    queries: Sequence[Measured],
    healthy: str | None,
) -> list[Trial]:
    """Each query against all the examples, and against all but those of its own class."""
    classes, trials = {each.label for each in examples}, []
    for without in [None, *sorted(classes & {each.recording.label for each in queries})]:
        if not (left := classes - {without}):
            continue
        kept = [each for each in examples if each.label in left]
        judge = Judge(Library(instruments, kept, healthy if healthy in left else None))
        for query in queries:
            source, truth = query.recording.source, query.recording.label
            if without in (None, truth):
                part = judge.find(query).deciding
                found = (part.label, part.nearest.label, float(part.decision.confidence))
                trials.append(Trial(source, truth, truth in left, *found))
    return trials


def _groups(examples: Sequence[Example], by: str | None) -> list[str]:
    if by is None:
        order = sorted(range(len(examples)), key=lambda n: examples[n].label)
        folds = {n: str(place % MOST_FOLDS) for place, n in enumerate(order)}
        return [folds[n] for n in range(len(examples))]
    found = [
        each.conditions.get(by.casefold())
        or (f"{each.speed:g}" if by == "speed" and each.speed else "")
        for each in examples
    ]
    if not all(found):
        names = sorted({name for each in examples for name in each.conditions})
        raise ValueError(
            f"{examples[found.index('')].source} has no condition {by}: there is "
            f"{listing(names) or 'none'}. Conditions come from a manifest or --pattern"
        )
    return found


def _share(flags: Iterable[bool]) -> float | None:
    values = list(flags)
    return fmean(values) if values else None
