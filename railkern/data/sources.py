"""Labelled recordings, from any form that a user may have them in."""

import os
from collections.abc import Hashable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from torch.utils.data import Dataset as TorchDataset

from railkern.checks import describe, refuse_unused
from railkern.data.arrays import as_labels, as_windows, names_of, pairs_of
from railkern.data.catalogue import Catalogue
from railkern.data.conditions import Where
from railkern.data.datasets import DATASETS, Dataset
from railkern.data.names import numbered
from railkern.data.readers import Reading, read
from railkern.data.recordings import Recording
from railkern.data.sensors import Sensors, unified
from railkern.data.splits import OwnData


class Labelled(NamedTuple):
    """
    Attributes:
        labels: The user's own label for each class's name, where those are not texts.
        window: The length of every recording, if they came as an array of windows.
    """

    name: str
    recordings: list[Recording]
    labels: Mapping[str, Hashable] = {}
    window: int | None = None


def read_labelled(
    data: Any,
    y: Any = None,
    *,
    pattern: str | None = None,
    where: Where | None = None,
    like: Sensors | None = None,
    **reading: Any,
) -> Labelled:
    """Recordings as they are in their sources.

    Args:
        data: A folder or a manifest; a mapping from labels to files, arrays or lists of those; a
            torch data set of pairs; labelled recordings; or, with ``y``, windows ``(B, C, L)`` or
            a list of files.
        pattern: Gives a folder's files their labels and conditions, as in ``"{label}_*.csv"``.
        where: Selects among files by their conditions.
        reading: The options of :func:`railkern.read`.
    """
    is_path = isinstance(data, (str, os.PathLike))
    if y is not None and (is_path or isinstance(data, (Mapping, TorchDataset))):
        raise ValueError(f"y is for an array of windows, but {describe(data)} has its own labels")
    if is_path:
        return Labelled(
            str(data), Catalogue.of(data, pattern).where(where).read(like=like, **reading)
        )
    refuse_unused({"pattern": pattern, "where": where}, "is for a folder or a manifest")
    if isinstance(data, TorchDataset):
        data, y = pairs_of(data)
    elif isinstance(data, Mapping):
        lists = {k: v if isinstance(v, (list, tuple)) else [v] for k, v in data.items()}
        if empty := [label for label, sources in lists.items() if not sources]:
            raise ValueError(f"class {empty[0]} has no examples")
        pairs = [(source, label) for label, sources in lists.items() for source in sources]
        data = [read(source, like=like, **reading) for source, _ in pairs]
        y, reading = [label for _, label in pairs], {}
    is_listed = isinstance(data, (list, tuple)) and all(
        isinstance(each, (str, os.PathLike, Recording)) for each in data
    )
    if is_listed and not data:
        raise ValueError("there are no recordings")
    if is_listed and y is None and all(getattr(each, "label", "") for each in data):
        y = [each.label for each in data]
    if y is None:
        raise ValueError(f"y is needed: a label for each window of {describe(data)}")
    if is_listed:
        recordings, window = [read(each, like=like, **reading) for each in data], None
    else:
        recordings = recordings_of_windows(data, like, reading)
        window = recordings[0].x.shape[-1]
    labels = as_labels(y, len(recordings))
    names = names_of(labels)
    named = [replace(each, label=names[k]) for each, k in zip(recordings, labels, strict=True)]
    return Labelled("the data", named, {name: label for label, name in names.items()}, window)


def recordings_of_windows(
    data: Any, like: Sensors | None, options: dict[str, Any]
) -> list[Recording]:
    x, reading = as_windows(data).cpu(), Reading.of(options)
    unused = {k: v for k, v in options.items() if k not in ("fs", "channels", "speed")}
    refuse_unused(unused, "is for files, not for arrays")
    fits = like is not None and len(like.channels) == x.shape[1]
    usual = like.channels if like and fits else numbered(x.shape[1])
    channels = tuple(map(str, reading.channels or usual))
    if len(channels) != x.shape[1]:
        raise ValueError(f"X has {x.shape[1]} channels, but channels names {len(channels)}")
    fs = reading.fs or (like.fs if like else None)
    return [
        Recording(window, fs, channels, source=f"window {n}", speed=reading.speed)
        for n, window in enumerate(x)
    ]


def open_dataset(
    data: Any, y: Any, reading: dict[str, Any], like: Sensors | None = None, **split: Any
) -> Dataset:
    """A built-in data set, or a user's own with ``split`` applied.

    A built-in name wins over a folder of that name, which ``./cwru`` reaches.
    """
    if isinstance(data, Dataset) or (isinstance(data, str) and data in DATASETS):
        dataset = DATASETS.get(data, data) if isinstance(data, str) else data
        assert isinstance(dataset, Dataset)
        refuse_unused({"y": y, **reading, **split}, f"is for your own data, not for {dataset.name}")
        return dataset
    if isinstance(data, (str, os.PathLike)) and not Path(data).exists():
        raise FileNotFoundError(f"{data} is neither {', '.join(DATASETS)} nor a folder or manifest")
    runs = split.pop("recordings", None)
    name, recordings, labels, window = read_labelled(data, y, like=like, **reading)
    if window is None:
        refuse_unused({"recordings": runs}, "is for an array of windows")
    elif runs is not None:
        pairs = zip(recordings, as_labels(runs, len(recordings), "recordings"), strict=True)
        recordings = [replace(each, conditions={"recording": repr(run)}) for each, run in pairs]
    recordings = list(map(like.conform, recordings)) if like else unified(recordings)
    given = {option: value for option, value in split.items() if value is not None}
    return OwnData(name, recordings, labels, window, **given)
