"""Names faults from a few example recordings."""

import os
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, Self

import torch
from torch import nn

from railkern.data.names import listing
from railkern.data.readers import Source, read
from railkern.data.recordings import Recording
from railkern.data.sensors import Sensors
from railkern.data.sources import read_labelled
from railkern.diagnosis import example_sets
from railkern.diagnosis.bearings import Bearing
from railkern.diagnosis.explain.evidence import with_evidence, with_part
from railkern.diagnosis.explain.words import verdict_on
from railkern.diagnosis.judge import Judge
from railkern.diagnosis.library import Library, healthy_among, refuse_contradictions
from railkern.diagnosis.measure.choice import instruments_for
from railkern.diagnosis.measure.instruments import Instruments
from railkern.diagnosis.measure.summaries import Example
from railkern.diagnosis.verdict import Verdict
from railkern.models import TrainedModel
from railkern.models.trained import as_model
from railkern.progress import progress_bar


class Remarks(NamedTuple):
    source: str
    notes: tuple[str, ...]


class Diagnoser:
    """Measured examples, ready to compare recordings with. Make one with :meth:`from_examples`."""

    def __init__(
        self, instruments: Instruments, healthy: str | None = None, examples: Sequence[Example] = ()
    ) -> None:
        self.instruments, self._healthy, self.examples = instruments, healthy, list(examples)
        self.remarks: list[Remarks] = []

    @classmethod
    def from_examples(
        cls,
        examples: Any,
        model: TrainedModel | nn.Module | str | os.PathLike[str] | None = None,
        *,
        labels: Any = None,
        healthy: Any = None,
        window: int | None = None,
        device: torch.device | str | None = None,
        strict: bool = True,
        **reading: Any,
    ) -> Self:
        """Measure examples of each class. Healthy ones alone will do.

        Args:
            examples: A folder, a manifest, a mapping from each class to its files, arrays or
                tensors, or windows ``(B, C, L)`` with their ``labels``.
            model: A trained model, its file or any module, to be heard beside the spectra.
            healthy: The healthy class: by default one called healthy, normal, good or the like.
            window: Samples in a window. By default it follows from the examples.
            device: Where to run the model.
            strict: Refuse a recording that is given under two labels.
            reading: ``pattern``, ``where`` and the options of :func:`railkern.read`.
        """
        model, recordings = model_and_recordings(model, examples, labels, reading)
        classes = sorted({each.label for each in recordings})
        healthy = checked_class(healthy, classes)
        instruments, recordings = instruments_for(
            recordings, healthy_among(classes, healthy), model, window, device
        )
        diagnoser = cls(instruments, healthy)
        diagnoser._add(recordings, strict)
        return diagnoser

    @property
    def sensors(self) -> Sensors:
        return self.instruments.sensors

    @property
    def channels(self) -> tuple[str, ...]:
        """What every recording is matched to."""
        return self.sensors.channels

    @property
    def fs(self) -> float | None:
        """What every recording is resampled to, if it is known."""
        return self.sensors.fs

    @property
    def window(self) -> int:
        """In samples. A recording must hold at least one."""
        return self.instruments.window

    @property
    def model(self) -> TrainedModel | None:
        """The one whose features are a view, if there is one."""
        return self.instruments.model

    @property
    def classes(self) -> list[str]:
        """The examples' labels, sorted."""
        return sorted({each.label for each in self.examples})

    @property
    def healthy(self) -> str | None:
        """The class that raises no alarm, if there is one. It can be set."""
        return healthy_among(self.classes, self._healthy)

    @healthy.setter
    def healthy(self, name: str | None) -> None:
        self._healthy = checked_class(name, self.classes)
        vars(self).pop("judge", None)

    @property
    def views(self) -> list[str]:
        """The names of those in which the examples are compared."""
        return [name for each in self.judge.library.panel().detectors for name in each.names]

    @property
    def notes(self) -> list[Remarks]:
        """What was assumed about the examples, and which of them contradict the others."""
        found = self.judge.library.remarks()
        return self.remarks + [Remarks(example.source, (why,)) for example, why in found]

    @cached_property
    def judge(self) -> Judge:
        return Judge(Library(self.instruments, self.examples, self.healthy))

    def add(self, label: Any, examples: Source | Sequence[Source], **reading: Any) -> None:
        """Add examples of a class, new or known. Nothing is retrained."""
        self._add(read_labelled({label: examples}, like=self.sensors, **reading).recordings)

    def _add(self, recordings: list[Recording], strict: bool = True) -> None:
        measured = [
            self.instruments.example(each) for each in progress_bar(recordings, "measuring", "file")
        ]
        examples = self.examples + [example for example, _ in measured]
        if strict:
            refuse_contradictions(examples)
        healthy = healthy_among(sorted({each.label for each in examples}), self._healthy)
        self.judge, self.examples = Judge(Library(self.instruments, examples, healthy)), examples
        self._healthy = healthy  # so that a later class with a healthier name cannot displace it
        for example, recording in measured:
            dead = [recording.channels[row] for row in example.dead]
            if notes := (
                *recording.notes,
                *([f"channel {listing(dead)} is constant"] * bool(dead)),
            ):
                self.remarks.append(Remarks(recording.source, notes))

    @torch.inference_mode()
    def diagnose(
        self, source: Source, *, explain: bool = True, bearing: Any = None, **reading: Any
    ) -> Verdict:
        """The verdict on one recording, which depends on it and the examples alone.

        Args:
            explain: Add the timeline and the evidence, which take up to as long again.
            bearing: ``(rollers, diameter, pitch, angle)``, to name its damaged part from the speed.
            reading: The options of :func:`railkern.read`, such as ``fs`` and ``speed``.
        """
        measured = self.instruments.query(read(source, like=self.sensors, **reading))
        finding = self.judge.find(measured)
        verdict = verdict_on(finding, self.judge.library)
        if bearing is not None:
            verdict = with_part(verdict, Bearing.of(bearing), measured.recording)
        return with_evidence(verdict, finding, self.judge) if explain else verdict

    def save(self, path: str | os.PathLike[str]) -> None:
        """One file that holds the measured examples, and the model if there is one."""
        about = {"healthy": self._healthy, "notes": self.remarks}
        example_sets.write(Path(path), self.instruments, self.examples, about)

    @classmethod
    def load(cls, path: str | os.PathLike[str], backbone: nn.Module | None = None) -> Self:
        """Open a file from :meth:`save`. A model with your own ``backbone`` needs one like it."""
        instruments, examples, about = example_sets.read(Path(path), backbone)
        diagnoser = cls(instruments, about.get("healthy"), examples)
        diagnoser.remarks = [Remarks(source, tuple(notes)) for source, notes in about["notes"]]
        return diagnoser


def checked_class(healthy: Any, classes: list[str]) -> str | None:
    if healthy is not None and str(healthy) not in classes:
        raise ValueError(f"there is no class {healthy} to be healthy: there is {listing(classes)}")
    return None if healthy is None else str(healthy)


def model_and_recordings(
    model: Any, data: Any, labels: Any, reading: dict[str, Any]
) -> tuple[TrainedModel | nn.Module | None, list[Recording]]:
    """With the model opened, if it is a file, and the recordings read as it expects them."""
    model = model if model is None or isinstance(model, nn.Module) else as_model(model)
    like = model.sensors if isinstance(model, TrainedModel) else None
    return model, read_labelled(data, labels, like=like, **reading).recordings
