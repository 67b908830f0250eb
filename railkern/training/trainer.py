"""From labelled data to a model: :func:`railkern.train`."""

import logging
import os
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import torch
from torch import nn

from railkern import storage
from railkern.checks import describe, refuse_unused, usable_device
from railkern.data.datasets import Dataset
from railkern.data.names import listing
from railkern.data.recordings import Recording
from railkern.data.sources import open_dataset
from railkern.data.splits import OwnData
from railkern.data.windows import Windows
from railkern.diagnosis.classifier import examples_to_keep
from railkern.diagnosis.detectors.learned import spread_of
from railkern.models import TrainedModel
from railkern.notes import tell_about
from railkern.training import checkpoint, episodic, migrations, supervised
from railkern.training.ranks import joining, rank_and_size
from railkern.training.recipes import OPTIONS, Recipe
from railkern.training.scoring import fingerprints, score_classifier, score_few_shot

log = logging.getLogger(__name__)


def train(
    data: Any,
    y: Any = None,
    *,
    recordings: Any = None,
    validation_classes: list[Any] | None = None,
    test_classes: list[Any] | None = None,
    hold_out: float | None = None,
    out: str | os.PathLike[str] | None = None,
    force: bool = False,
    device: torch.device | str | None = None,
    **options: Any,
) -> TrainedModel:
    """Train a model. An option that is left out follows from the data.

    Args:
        data: Windows ``(B, C, L)`` with their labels ``y``, a torch data set of such pairs, a
            folder, a manifest, a mapping from labels to recordings, ``"cwru"`` or ``"hst"``.
        recordings: For windows, the recording that each was cut from, so that none is split.
        validation_classes: Classes to keep from training, and to score when it ends.
        test_classes: Classes to keep from training for :func:`railkern.evaluate`.
        hold_out: The share of each class's recordings to keep for that score instead.
        out: Where to save the model. Progress is kept beside it, and resumed after a kill.
        force: Replace ``out`` if it is another model.
        options: Those of ``railkern train`` and :func:`railkern.read`, with ``pattern`` and
            ``where``. The main ones follow.

    Keyword Args:
        model: ``"spi-mcl"``, its rivals ``"protonet"``, ``"tpn"`` and ``"maml"``, or the
            ``"synchrony"`` classifier.
        backbone: A module of your own, of which a copy is trained. It gets standardised windows
            ``(B, C, L)``, or the output of ``front_end`` if you name one.
        front_end: ``"spectrum"``, ``"waveform"``, ``"coherence"``, ``"residual"`` or
            ``"envelope"``.
        episodes: Training steps.
    """
    reading = {name: value for name, value in options.items() if name not in OPTIONS}
    options = {name: options[name] for name in OPTIONS if options.get(name) is not None}
    split: dict[str, Any] = {"validation_classes": validation_classes, "test_classes": test_classes}
    backbone = options.get("backbone")
    if backbone is not None and not isinstance(backbone, nn.Module):
        raise TypeError(f"backbone must be a torch module, got {describe(backbone)}")
    path = None if out is None else storage.prepared(Path(out))
    progress = path and path.with_name(f"{path.name}.checkpoint")
    unfinished = checkpoint.identity_in(progress)
    if unfinished:
        split, hold_out = _stored_split(unfinished, split, hold_out)
    has_gaps = not unfinished or migrations.had_gaps(unfinished["training"])
    is_classifier = options.get("model", unfinished.get("model")) == "synchrony"
    if is_classifier:
        refuse_unused(split, "has no effect on a classifier, which trains on every class")

    with joining(usable_device(device)) as device:
        dataset = open_dataset(
            data, y, reading, hold_out=hold_out or None, recordings=recordings, **split
        )
        if isinstance(dataset, OwnData):
            dataset.hold_out, dataset.has_gaps = hold_out, has_gaps
        recordings = dataset.labelled("train") if is_classifier else dataset.seen()
        if len(classes := {each.label for each in recordings}) < 2:
            raise ValueError(f"training needs two classes or more, but is left with {len(classes)}")
        tell_about(recordings)
        usual = (
            Recipe.stored_in(unfinished, len(classes))
            if unfinished
            else Recipe.for_data(recordings, options).sparing_levels(dataset, recordings)
        )
        recipe, windows = usual.applied(options, dataset, recordings)
        record = _record(dataset, recordings, split) | {"hold_out": hold_out, "has_gaps": has_gaps}
        if path and path.exists() and not force:
            return _already_trained(path, recipe, windows, record, backbone)
        _announce(recipe, windows, is_classifier)
        run: dict[str, Any] = {
            "device": device,
            "checkpoint": progress,
            "progress": True,
            "record": record,
        }
        if is_classifier:
            trained = supervised.train_classifier(windows, recipe.config, recipe.settings, **run)
        else:
            trained = episodic.train_few_shot(
                windows, recipe.config, recipe.settings, backbone=backbone, **run
            )
        if rank_and_size()[0] > 0:
            return trained
    kept = examples_to_keep(trained, recordings) if is_classifier else {}
    scores = _held_out_score(trained, dataset, windows)
    trained = replace(trained, training=trained.training | kept | scores)
    if path and progress:
        trained.save(path)
        progress.unlink()
        log.info(f"saved {path}")
    return trained


def _stored_split(
    header: dict[str, Any], split: dict[str, Any], hold_out: float | None
) -> tuple[dict[str, Any], float | None]:
    record = header["training"]
    split = {name: record.get(name) if given is None else given for name, given in split.items()}
    return split, migrations.hold_out_of(header) if hold_out is None else hold_out


def _record(dataset: Dataset, recordings: list[Recording], split: dict[str, Any]) -> dict[str, Any]:
    """What a later evaluation needs, to know this data again."""
    record: dict[str, Any] = {
        "seen": sorted({each.label for each in recordings}),
        "prints": fingerprints(recordings),
    }
    labels = [dataset.labels.get(name, name) for name in record["seen"]]
    names = {label: name for name, label in dataset.labels.items()}
    for purpose, kept in split.items():
        record[purpose] = kept and [names.get(label, str(label)) for label in kept]
    return record | ({"labels": labels} if storage.is_plain(labels) else {})


def _announce(recipe: Recipe, windows: Windows, is_classifier: bool) -> None:
    config = recipe.config
    what = (
        "the synchrony classifier"
        if is_classifier
        else f"{config.method} with the {config.front_end} front end"
    )
    log.info(
        f"training {what}, on {len(windows)} windows of {len(windows.channels)} x {windows.length}"
    )
    used = {channel for group in config.groups for channel in group}
    if used and (dead := [name for n, name in enumerate(windows.channels) if n not in used]):
        log.warning(f"channel {listing(dead)} is dead, and is left out")


def _already_trained(
    path: Path, recipe: Recipe, windows: Windows, record: dict[str, Any], backbone: nn.Module | None
) -> TrainedModel:
    """The model in ``path``, which must be the one that is asked for."""
    training = asdict(recipe.settings) | windows.record() | record
    wanted = {"config": asdict(recipe.config), "window": recipe.window, "training": training}
    try:
        found = TrainedModel.load(path, backbone)
        changes = checkpoint.differences(found.header(), wanted)
    except ValueError:
        changes = "not such a model"
    if changes:
        raise FileExistsError(f"{path} exists ({changes[:200]}). Pass --force to replace it")
    log.info(f"{path} is already trained with these settings")
    return found


def _held_out_score(model: TrainedModel, dataset: Dataset, windows: Windows) -> dict[str, float]:
    try:
        if model.is_classifier and (recordings := dataset.labelled("test")):
            score = score_classifier(model, dataset, recordings)
        elif not model.is_classifier and (held := dataset.validation()):
            task = {"shots": model.training["shots"], "episodes": 200}
            score = score_few_shot(model, dataset, [held], windows.sample(512), **task)
        else:
            log.info("nothing was held out to score: see --validation-classes and --hold-out")
            return {}
    except ValueError as error:  # too little data to score must not cost the model
        log.warning(f"what was held out could not be scored: {error}")
        return {}
    log.info(f"held out, {score.task}: {score.accuracy:.2%} +/- {100 * score.ci95:.2f}")
    if model.is_classifier:
        return {"score": score.accuracy}
    # These tell diagnosis how far to heed the model.
    assert held
    recordings = list(map(model.sensors.conform, held.support + (held.query or [])))
    return {
        "score": score.accuracy,
        "untrained_score": score.baselines["spectrum"].accuracy,
        "spread": spread_of(model, recordings),
    }
