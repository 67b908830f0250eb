"""A model's score on test data: :func:`railkern.evaluate`."""

import zlib
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import torch
from torch import Tensor, nn

from railkern.checks import refuse_unused, usable_device
from railkern.data.arrays import as_windows
from railkern.data.datasets import Dataset, Held
from railkern.data.episodes import ways_among
from railkern.data.names import listing
from railkern.data.recordings import Recording
from railkern.data.sources import open_dataset
from railkern.data.splits import OwnData
from railkern.data.windows import Windows, window_starts
from railkern.models import SPIMCLConfig, TrainedModel
from railkern.models.solver import WithSolver
from railkern.models.trained import as_model
from railkern.nn import Coherence, Standardize, Whiten
from railkern.notes import tell, tell_about
from railkern.solvers.evaluation import Score
from railkern.training import migrations
from railkern.training.evaluation import score_folds
from railkern.training.supervised import confusion_of, metrics


@dataclass(frozen=True)
class Evaluation(Score):
    """A score, and what it was measured on.

    Attributes:
        classes: The rows and columns of ``confusion``.
        task: The test, in words.
        figures: The episodes' settings, or a classifier's precision, recall, F1 and parameters.
        baselines: Untrained front ends on the same episodes.
        notes: What a reader of the score should know.
    """

    classes: tuple[Hashable, ...]
    task: str
    figures: dict[str, Any]
    baselines: dict[str, Score] = field(default_factory=dict)
    notes: tuple[str, ...] = ()


def evaluate(
    model: Any,
    data: Any,
    y: Any = None,
    *,
    recordings: Any = None,
    shots: int | None = None,
    ways: int | None = None,
    queries: int | None = None,
    episodes: int | None = None,
    steps: int | None = None,
    solver: str | None = None,
    seed: int | None = None,
    protocol: str | None = None,
    test_classes: Sequence[Hashable] | None = None,
    same_recording: bool | None = None,
    device: torch.device | str | None = None,
    **reading: Any,
) -> Evaluation:
    """Score a model: a classifier on every window, and any other on few-shot episodes.

    Args:
        model: From :func:`railkern.train`, its file, or any module that gives features.
        data: As for :func:`railkern.train`. If it is what the model was trained on, only the part
            that training kept aside is scored.
        recordings: For windows, the recording that each was cut from.
        shots: Examples a class: 1.
        ways: Classes in an episode: 5, or all if there are fewer.
        queries: Queries a class: 10, or as many as there are.
        episodes: To average over: 1000.
        steps: Of soft k-means, if not the model's own.
        solver: One of :data:`railkern.solvers.SOLVERS`, in place of the model's own way.
        protocol: How support and queries differ. ``railkern evaluate --help`` lists them.
        test_classes: The classes to use.
        same_recording: Let support and queries be windows of one recording.
        device: Where to run a model that is given as a file.
    """
    task = {"shots": shots, "ways": ways, "queries": queries, "episodes": episodes}
    task |= {"steps": steps, "seed": seed}
    if solver is not None:
        refuse_unused({"steps": steps}, "has no effect on another solver")
    is_loaded = not isinstance(model, (TrainedModel, nn.Module))
    has_shape = isinstance(model, nn.Module) and hasattr(data, "shape")
    model = as_model(model, *(as_windows(data[:1]).shape[1:] if has_shape else ()))
    if is_loaded or device is not None:
        model.network.to(usable_device(device))
    split = {"test_classes": test_classes, "same_recording": same_recording}
    if model.is_classifier:
        refuse_unused(
            task | split | {"protocol": protocol, "solver": solver}, "has no effect on a classifier"
        )
    dataset = open_dataset(data, y, reading, model.sensors, recordings=recordings, **split)
    is_familiar = isinstance(dataset, OwnData) and _was_trained_on(model, dataset)
    if model.is_classifier:
        return score_classifier(model, dataset, _test_recordings(model, dataset, is_familiar))
    if isinstance(dataset, OwnData):
        kept = model.training.get("test_classes") if is_familiar else None
        dataset = replace(
            dataset, test_classes=test_classes or kept or (), hold_out=0, shots=shots or 1
        )

    folds = dataset.folds(protocol or "standard")
    tested = {each.label for each in folds[0].support}
    if known := sorted(tested.intersection(model.training.get("seen", ()))):
        note = f"the model was trained on classes named {listing(known)}, which flatters it"
        folds[0] = folds[0]._replace(notes=(*folds[0].notes, note))
    given = {name: value for name, value in task.items() if value is not None}
    seen = list(map(model.sensors.conform, dataset.seen() or folds[0].support))
    result = score_few_shot(
        model, dataset, folds, Windows(seen, model.window).sample(), solver, **given
    )
    return replace(result, figures=result.figures | {"protocol": protocol or "standard"})


def score_few_shot(
    model: TrainedModel,
    dataset: Dataset,
    folds: list[Held],
    examples: Tensor,
    solver: str | None = None,
    *,
    shots: int = 1,
    **given: Any,
) -> Evaluation:
    """``examples`` ``(B, C, L)`` are windows of other classes, to centre the baselines on."""

    def conformed(recordings: list[Recording] | None) -> Any:
        return recordings and list(map(model.sensors.conform, recordings))

    folds = [f._replace(support=conformed(f.support), query=conformed(f.query)) for f in folds]
    held, classes = folds[0], sorted({each.label for each in folds[0].support})
    tell_about(held.support + (held.query or []))
    tell(held.notes)
    ways = ways_among(len(classes), given.get("ways"))
    task: dict[str, Any] = {
        "queries": _usual_queries(held, model.window, shots, ways),
        "episodes": 1000,
        "seed": 0,
    }
    task |= given | {"ways": ways}

    def score(network: Any) -> Score:
        network = network if solver is None else WithSolver(network, solver)
        network, limit = network.to(model.device), dataset.test_windows
        return score_folds(
            network, folds, model.window, limit, shots=[shots], progress=True, **task
        )[0]

    baselines = {name: score(each) for name, each in _baselines(model, examples).items()}
    ours = score(model.few_shot)
    return Evaluation(
        ours.accuracy,
        ours.ci95,
        ours.confusion,
        tuple(dataset.labels.get(name, name) for name in classes),
        f"{ways}-way {shots}-shot, {task['episodes']} episodes" + (f", {solver}" if solver else ""),
        ({"solver": solver} if solver else {"steps": model.few_shot.test_steps})
        | {"shots": shots}
        | task,
        baselines,
        held.notes,
    )


@torch.no_grad()
def _baselines(model: TrainedModel, examples: Tensor) -> dict[str, nn.Module]:
    """The untrained spectrum, and the model's own front end if that measures something else."""
    shape, config = (len(model.channels), model.window), model.config
    found = {"spectrum": SPIMCLConfig(method="untrained").build(*shape, examples)}
    if isinstance(config, SPIMCLConfig) and not config.front.augments:
        # Fitted anew to the data under test, a prediction would explain its faults away.
        own = replace(config, method="untrained").build(*shape)
        fitted = {type(each): each for each in model.network.modules()}
        for layer in own.modules():
            if isinstance(layer, (Standardize, Whiten, Coherence)):
                layer.load_state_dict(fitted[type(layer)].state_dict())
        if config.front.is_centred:
            own.mean = own.clean(examples).mean(0).view_as(own.get_buffer("mean"))
        found[config.front_end] = own
    return dict(found)


def score_classifier(
    model: TrainedModel, dataset: Dataset, recordings: list[Recording]
) -> Evaluation:
    recordings = list(map(model.sensors.conform, recordings))
    tell_about(recordings)
    windows = Windows(recordings, model.window)
    confusion = confusion_of(model, windows, progress=True)
    figures = metrics(confusion)
    accuracy, parameters = figures["accuracy"], sum(p.numel() for p in model.network.parameters())
    return Evaluation(
        accuracy,
        1.96 * (accuracy * (1 - accuracy) / len(windows)) ** 0.5,
        confusion,
        model.classes,
        f"{len(windows.classes)} classes, {len(windows)} test windows",
        figures | {"parameters": parameters},
        notes=tuple(dict.fromkeys(note for each in recordings for note in each.notes)),
    )


def fingerprints(recordings: list[Recording], most: int = 64) -> list[int]:
    """Checksums of some recordings' first samples, by which they can be known again."""
    return [_checksum(each.x) for each in recordings[:: -(-len(recordings) // most)]]


def _checksum(x: Tensor) -> int:
    return zlib.crc32(x[:, :64].contiguous().numpy().data)


def _was_trained_on(model: TrainedModel, dataset: OwnData) -> bool:
    if "prints" not in model.training:
        return migrations.was_trained_on(model, dataset)
    found = {_checksum(each.x) for each in dataset.recordings}
    return 2 * len(found.intersection(model.training["prints"])) > len(model.training["prints"])


def _test_recordings(model: TrainedModel, dataset: Dataset, is_familiar: bool) -> list[Recording]:
    if not isinstance(dataset, OwnData):
        return dataset.labelled("test")
    hold_out, has_gaps = model.training.get("hold_out"), migrations.had_gaps(model.training)
    held = replace(dataset, hold_out=hold_out, has_gaps=has_gaps).labelled("test")
    if is_familiar and not held:
        note = "the model was trained on these recordings, which flatters it"
        return [each.noting(note) for each in dataset.recordings]
    return held if is_familiar else dataset.recordings


def _usual_queries(held: Held, window: int, shots: int, ways: int) -> int:
    """Ten, or as many as the smallest class can spare."""
    counts: dict[str, int] = {}
    for each in held.query or held.support:
        counts[each.label] = counts.get(each.label, 0) + len(window_starts(each, window))
    spare = min(counts.values()) - (0 if held.query else shots)
    return max(min(10, spare // (ways if held.one_class else 1)), 1)
