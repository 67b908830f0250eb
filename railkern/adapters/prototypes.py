"""The parts of a prototypical network, which other libraries offer apart."""

import torch
from torch import Tensor

from railkern.checks import describe
from railkern.ops.native import kernels
from railkern.ops.soft_kmeans import soft_kmeans
from railkern.solvers.solving import can_use_kernels


def class_columns(labels: Tensor, device: torch.device) -> tuple[Tensor, int]:
    """Each label's place ``(N,)`` among the sorted classes, on ``device``, and their number.

    The labels may have any real dtype, and be on any device.
    """
    if not isinstance(labels, Tensor) or labels.is_complex():
        raise TypeError(f"labels must be a real tensor, got {describe(labels)}")
    if labels.ndim != 1 or labels.shape[0] == 0:
        raise ValueError(f"labels must have shape (N,) with N above 0, got {tuple(labels.shape)}")
    if labels.dtype == torch.int64 and labels.device == device and labels.is_cpu:
        values = set(labels.tolist())  # several times quicker than unique
        if min(values) == 0 and max(values) == len(values) - 1:
            return labels.clone(), len(values)
    classes, columns = labels.unique(return_inverse=True)
    return columns.to(device), classes.shape[0]


def class_means(support: Tensor, labels: Tensor) -> Tensor:
    """Features ``(N, D)`` to prototypes ``(K, D)``, in the order of the sorted labels ``(N,)``."""
    columns, count = class_columns(labels, support.device)
    means = soft_kmeans(support, columns, support[:0], steps=0, num_classes=count).prototypes
    assert isinstance(means, Tensor)
    return means


def unit_rows(features: Tensor, centre: Tensor | None) -> Tensor:
    """``(N, D)``, less any centre of one value or D, at unit length."""
    is_whole = centre is None or (centre.dtype, centre.shape) == (
        features.dtype,
        features.shape[1:],
    )
    if (
        is_whole
        and features.dtype in (torch.float32, torch.float64)
        and features.shape[1] > 0
        and can_use_kernels([features] if centre is None else [features, centre])
        and not torch.compiler.is_compiling()
    ):
        out = features.new_empty(features.shape)
        kernels.unit_rows(out, features, centre)
        return out
    return torch.nn.functional.normalize(
        features if centre is None else features - centre.flatten()
    )


def squared_distances(query: Tensor, prototypes: Tensor) -> Tensor:
    """``(M, D)`` and ``(K, D)`` to ``(M, K)``, with no ``(M, K, D)`` tensor in between."""
    count = prototypes.shape[0]
    labels = torch.arange(count, device=query.device)
    log_probs = soft_kmeans(prototypes, labels, query, steps=0, num_classes=count).log_probs
    # Log probabilities tell how much farther each prototype is than the nearest.
    best, nearest = log_probs.max(1, keepdim=True)
    gap = query - prototypes.index_select(0, nearest[:, 0])
    return gap.square().sum(1, keepdim=True) + (best - log_probs)
