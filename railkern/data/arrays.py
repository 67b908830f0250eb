"""Labelled windows as Python holds them: arrays, tensors, lists and torch data sets."""

from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import Dataset, IterableDataset

from railkern.checks import describe

SHORTEST_WINDOW = 8


def as_array(x: Any) -> np.ma.MaskedArray[Any, Any]:
    try:
        return np.ma.asarray(x)
    except ValueError:
        raise ValueError("the windows or channels must all have one shape") from None


def as_floats(x: Any) -> Tensor:
    """In float32, from any layout or byte order. What a NumPy mask hides is NaN."""
    if isinstance(x, Tensor):
        return x.detach().float()
    values = as_array(x).astype(np.float32, copy=False).filled(np.nan)
    return torch.from_numpy(np.require(values, requirements=["C", "W", "E"]))


def as_windows(x: Any) -> Tensor:
    """``(windows, channels, time)`` in float32. Without the middle axis, there is one channel."""
    given = x
    if isinstance(x, (list, tuple)):
        x = [
            each.detach().cpu().float().numpy() if isinstance(each, Tensor) else each for each in x
        ]
    if not isinstance(x, Tensor):
        x = as_array(x)
        if x.dtype.kind in "fiub":
            x = as_floats(x)
    if not isinstance(x, Tensor) or x.is_complex():
        raise TypeError(f"X must be an array or tensor of real numbers, got {describe(given)}")
    if x.ndim not in (2, 3) or x.shape[-1] < SHORTEST_WINDOW or x.numel() == 0:
        raise ValueError(
            f"X must have shape (windows, channels, time), with {SHORTEST_WINDOW} samples or more "
            f"in time, got {tuple(x.shape)}"
        )
    x = x.detach().float().reshape(len(x), -1, x.shape[-1])
    if not x.sum().isfinite() and len(broken := (~x.isfinite()).nonzero()):
        raise ValueError(f"X holds NaN or infinite values, the first in window {broken[0, 0]}")
    return x


def as_labels(y: Any, count: int, name: str = "y") -> list[Hashable]:
    """One for each of ``count`` windows, as plain Python values."""
    if getattr(y, "ndim", 1) != 1 or isinstance(y, str) or not isinstance(y, Iterable):
        shape = f"shape {tuple(y.shape)}" if hasattr(y, "shape") else describe(y)
        raise ValueError(f"{name} must hold one label for each window, got {shape}")
    labels = [each.tolist() if hasattr(each, "tolist") else each for each in y]
    if len(labels) != count:
        raise ValueError(f"X has {count} windows, but {name} has {len(labels)} labels")
    for label in labels:
        if not isinstance(label, Hashable) or label != label:
            raise ValueError(f"labels must be hashable and not NaN, got {label!r}")
    return labels


def names_of(labels: Iterable[Hashable]) -> dict[Hashable, str]:
    """A different text for each different label, even for 1 and "1"."""
    names = {label: str(label) for label in labels}
    if len(set(names.values())) == len(names):
        return names
    return {label: f"{label!r} ({n})" for n, label in enumerate(names, 1)}


def pairs_of(dataset: Dataset[Any]) -> tuple[Sequence[Any], Sequence[Any]]:
    """The windows and the labels of a torch data set."""
    sized: Any = dataset
    is_stream = isinstance(dataset, IterableDataset)
    items = list(sized) if is_stream else [sized[n] for n in range(len(sized))]
    if not items or not all(isinstance(item, (tuple, list)) and len(item) == 2 for item in items):
        raise ValueError("a data set must give pairs of a window and its label")
    windows, labels = zip(*items, strict=True)
    return windows, labels
