"""A user's own recordings, split by class or by recording."""

from collections import defaultdict
from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain

import torch

from railkern.checks import check_number
from railkern.data.datasets import Dataset, Held
from railkern.data.names import listing
from railkern.data.overlaps import in_time_order
from railkern.data.recordings import Recording

FEW_SHOT_HOLD_OUT, CLASSIFIER_HOLD_OUT = 0.1, 0.25
LEAST_TO_HOLD_OUT = 3  # recordings in each class, below which few-shot training needs them all

Halves = tuple[list[Recording], list[Recording], list[str]]


@dataclass
class OwnData(Dataset):
    """
    Attributes:
        validation_classes: Classes to score after training, and not to train on.
        test_classes: Classes to evaluate on, and not to train on. Without any, all are evaluated.
        same_recording: Let support and queries be windows of one recording.
        hold_out: The share of each class's recordings that training leaves for a score.
        window: The length of every one, if they are windows. Each may name its ``recording``.
        shots: The windows that a class's support must have.
        has_gaps: Whether windows of unknown recordings are split with a gap, or simply counted off.
    """

    name: str
    recordings: list[Recording]
    labels: Mapping[str, Hashable] = field(default_factory=dict)
    window: int | None = None
    validation_classes: Sequence[Hashable] = ()
    test_classes: Sequence[Hashable] = ()
    same_recording: bool = False
    hold_out: float | None = None
    shots: int = 1
    has_gaps: bool = True
    test_windows, is_level_telling = None, True

    def __post_init__(self) -> None:
        names = {label: name for name, label in self.labels.items()}
        self._validation, self._test = (
            {names.get(label, str(label)) for label in labels}
            for labels in (self.validation_classes, self.test_classes)
        )
        if len(self._validation) == 1 or len(self._test) == 1:
            raise ValueError("an episode needs two classes or more, so keep at least two aside")
        if both := self._validation & self._test:
            raise ValueError(f"class {min(both)} cannot be for both validation and test")
        self.classes = sorted({each.label for each in self.recordings})
        if strangers := sorted((self._validation | self._test) - set(self.classes)):
            raise ValueError(
                f"{self.name} has no class {listing(strangers)}: it has {listing(self.classes)}"
            )
        if self.hold_out is not None:
            check_number("hold_out", self.hold_out, high=0.9)

    def seen(self) -> list[Recording]:
        return self._few_shot_split()[0]

    def unseen(self) -> Held:
        return self._held(self._test or self.classes)

    def validation(self) -> Held | None:
        if self._validation:
            return self._held(self._validation)
        seen, held, lone = self._few_shot_split()
        note = "the queries are recordings that training left out, but of classes that it saw"
        return Held(seen, held, (note, *self._notes_on(lone))) if held else None

    def labelled(self, part: str) -> list[Recording]:
        share = CLASSIFIER_HOLD_OUT if self.hold_out is None else self.hold_out
        first, second, lone = self._halves(self.recordings, 1 - share)
        if part == "train":
            return first
        return [e.noting(*self._notes_on(lone)) if e.label in lone else e for e in second]

    def _few_shot_split(self) -> Halves:
        kept = self._validation | self._test
        seen = [each for each in self.recordings if each.label not in kept]
        is_plenty = all(len(members) >= LEAST_TO_HOLD_OUT for members in _by_class(seen).values())
        usual = FEW_SHOT_HOLD_OUT if is_plenty and not kept else 0
        share = usual if self.hold_out is None else self.hold_out
        return self._halves(seen, 1 - share) if share else (seen, [], [])

    def _held(self, classes: Collection[str]) -> Held:
        recordings = [each for each in self.recordings if each.label in classes]
        if self.same_recording:
            return Held(recordings, notes=("support and queries may come from the same recording",))
        support, query, lone = self._halves(recordings, 0.5, self.shots if self.window else 1)
        return Held(support, query, self._notes_on(lone))

    def _halves(self, recordings: list[Recording], share: float, least: int = 1) -> Halves:
        """Splits each class by recording, or else in time and with a gap. Names those classes."""
        first, second, lone = list[Recording](), list[Recording](), []
        for label, members in _by_class(recordings).items():
            runs = defaultdict(list)
            for n, each in enumerate(members):
                runs[
                    each.conditions.get("recording") if self.window and self.has_gaps else n
                ].append(each)
            if len(runs) > 1 or share == 1:
                cut = max(int(share * len(runs)), 1)
                groups = list(runs.values())
                early, late = list(chain(*groups[:cut])), list(chain(*groups[cut:]))
            else:
                early, late = (
                    _blocks(members, share, least) if self.window else _parts(members[0], share)
                )
                lone.append(label)
            first, second = first + early, second + late
        return first, second, lone

    def _notes_on(self, lone: list[str]) -> tuple[str, ...]:
        what = "recording is known" if self.window else "recording"
        note = (
            f"only one {what} of {listing(lone)}, so both sides of the test come from the same "
            "recording, which flatters the score"
        )
        advice = ". If the windows come from several, say which with recordings=" * bool(
            self.window
        )
        return (note + advice,) if lone else ()


def _by_class(recordings: list[Recording]) -> dict[str, list[Recording]]:
    classes = defaultdict(list)
    for each in recordings:
        classes[each.label].append(each)
    return dict(sorted(classes.items()))


def _blocks(
    windows: list[Recording], share: float, least: int
) -> tuple[list[Recording], list[Recording]]:
    """The gap takes from both sides, and narrows only if one would be left with too few."""
    order, gap = in_time_order(torch.stack([each.x for each in windows]))
    gap = min(gap, max(len(windows) - least - 1, 0))
    cut = max(int(share * (len(windows) - gap)), least)
    return [windows[n] for n in order[:cut]], [windows[n] for n in order[cut + gap :]]


def _parts(only: Recording, share: float) -> tuple[list[Recording], list[Recording]]:
    samples = only.x.shape[-1]
    cut, gap = int(share * samples), samples // 100
    early, late = only.part(0, cut), only.part(cut + gap, samples)
    return (
        [replace(early, source=f"the first part of {only.source}")],
        [replace(late, source=f"the last part of {only.source}")],
    )
