"""Checks the episodes that ``soft_kmeans`` is given, as features or as rows of a bank."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from railkern.checks import check_count, describe
from railkern.ops.arguments import align, broadcast, cast, check_device, check_floats, shared_batch
from railkern.ops.internals import is_tracing

Paths = Tensor | Sequence[Tensor]

_INTEGERS = (torch.int64, torch.int32, torch.int16, torch.int8)


class Episodes(NamedTuple):
    """Alike in batch and dtype.

    Attributes:
        support: ``(..., N, D)`` for each path, or its bank ``(rows, D)``.
        query: ``(..., M, D)`` for each path, or that bank.
        result: The dtype to return.
        picks: With a bank, the rows ``(..., N)`` and ``(..., M)`` of each episode.
    """

    support: list[Tensor]
    query: list[Tensor]
    result: torch.dtype
    picks: tuple[Tensor, Tensor] | None = None

    def rows(self, of_query: bool) -> tuple[int, ...]:
        """``(..., N)`` or ``(..., M)``."""
        if self.picks:
            return self.picks[of_query].shape
        return (self.query if of_query else self.support)[0].shape[:-1]


def from_bank(bank: Any, support: Any, query: Any) -> Episodes:
    banks = list(bank) if isinstance(bank, (list, tuple)) and bank else [bank]
    for each in banks:
        check_floats("bank", each)
    if any(b.ndim != 2 or b.shape[1] == 0 or b.shape[0] != banks[0].shape[0] for b in banks):
        shapes = " and ".join(str(tuple(each.shape)) for each in banks)
        raise ValueError(f"each bank must have shape (rows, D) and as many rows, got {shapes}")
    for name, rows in (("support", support), ("query", query)):
        if not isinstance(rows, Tensor) or rows.dtype not in _INTEGERS or rows.ndim == 0:
            raise TypeError(
                f"with a bank, {name} must be a tensor of row numbers, got {describe(rows)}"
            )
        check_device(name, rows, banks[0].device)
    if support.shape[:-1] != query.shape[:-1]:
        batch = shared_batch("support and query", [support, query], axes=1)
        support, query = support.expand(*batch, -1), query.expand(*batch, -1)
    banks, result = align("the banks", banks)
    return Episodes(banks, banks, result, (cast(support, torch.int64), cast(query, torch.int64)))


def from_features(support: Paths, query: Paths) -> Episodes:
    supports: list[Any] = list(support) if isinstance(support, (list, tuple)) else [support]
    queries: list[Any] = list(query) if isinstance(query, (list, tuple)) else [query]
    if isinstance(support, Tensor):
        supports = [support] * len(queries)
    elif isinstance(query, Tensor):
        queries = [query] * len(supports)
    if len(supports) != len(queries) or not supports:
        raise ValueError(
            "support and query must have as many paths, and at least one, "
            f"got {len(supports)} and {len(queries)}"
        )
    for path in supports:
        check_floats("support", path, ("N", "D"))
    for path in queries:
        check_floats("query", path, ("M", "D"))
    tensors, result = align("support and query", supports + queries)
    supports, queries = tensors[: len(supports)], tensors[len(supports) :]
    shots, count = supports[0].shape[-2], queries[0].shape[-2]
    for index, path in enumerate(supports):
        s, q = path.shape, queries[index].shape
        if s[-2] != shots or q[-2] != count or not s[-1] == q[-1] > 0:
            raise ValueError(
                f"support and query must have shapes (..., {shots}, D) and (..., {count}, D) "
                f"with one D above 0, got {tuple(s)} and {tuple(q)}"
            )
    return Episodes(supports, queries, result)


def classes_of(
    labels: Tensor, num_classes: int | None, episodes: Episodes
) -> tuple[Tensor, Tensor]:
    """The sorted classes ``(K,)``, and each label's column, ``(N,)`` or ``(..., N)``."""
    if not isinstance(labels, Tensor) or labels.is_floating_point() or labels.is_complex():
        raise TypeError(f"labels must be a tensor of integers, got {describe(labels)}")
    device, rows = episodes.support[0].device, episodes.rows(of_query=False)
    check_device("labels", labels, device)
    if labels.ndim == 0 or labels.shape[-1] != rows[-1]:
        raise ValueError(
            f"labels must have one entry for each row of support, which has {rows[-1]}, "
            f"got shape {tuple(labels.shape)}"
        )
    if labels.ndim > 1:
        labels = broadcast("labels", labels, rows)
    if num_classes is not None:
        # In a graph, this may be the size of another tensor, with no value to check yet.
        if not (torch.compiler.is_compiling() or is_tracing()):
            num_classes = check_count("num_classes", num_classes, low=1)
        return torch.arange(num_classes, device=device), cast(labels, torch.int64)
    if labels.shape[-1] == 0:
        shape = tuple((episodes.picks or episodes.support)[0].shape)
        raise ValueError(f"support must have at least one row, got shape {shape}")
    classes, columns = torch.unique(labels, return_inverse=True)
    return classes, columns


def weights_of(query_weight: Tensor, episodes: Episodes) -> Tensor:
    query = episodes.query[0]
    if not isinstance(query_weight, Tensor) or query_weight.is_complex():
        raise TypeError(f"query_weight must be a real tensor, got {describe(query_weight)}")
    check_device("query_weight", query_weight, query.device)
    return broadcast("query_weight", cast(query_weight, query.dtype), episodes.rows(of_query=True))
