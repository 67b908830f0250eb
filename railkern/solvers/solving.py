"""What every solver shares: its arguments, and the choice between its kernel and its reference."""

import inspect
from collections.abc import Callable
from contextlib import nullcontext
from functools import update_wrapper
from typing import Any, NamedTuple

import torch
from torch import Tensor

from railkern.checks import describe
from railkern.ops.arguments import cast
from railkern.ops.backends import backend_for
from railkern.ops.fused import is_watched, needs_gradient
from railkern.ops.internals import is_transformed
from railkern.ops.soft_kmeans.episodes import classes_of, from_bank, from_features
from railkern.ops.soft_kmeans.reference import gathered, require
from railkern.solvers.geometry import weighted_means

VALUES_AT_ONCE = 2**26  # of the rows that a reference holds, so that memory stays bounded


class Task(NamedTuple):
    """Checked episodes, alike in batch, dtype and device.

    Attributes:
        support: ``(..., N, D)``, or the bank ``(rows, D)``.
        labels: ``(N,)`` or ``(..., N)``, from 0 to ``classes - 1``.
        query: ``(..., M, D)``, or the bank.
        picks: With a bank, the rows ``(..., N)`` and ``(..., M)`` of each episode.
        start: The first prototypes ``(..., K, D)``, if they are not the class means.
    """

    support: Tensor
    labels: Tensor
    query: Tensor
    classes: int
    picks: tuple[Tensor, Tensor] | None = None
    start: Tensor | None = None


class Episodes(NamedTuple):
    """What a reference is given.

    Attributes:
        members: ``(..., N, K)``, 1 where a support row is of a class.
    """

    support: Tensor
    members: Tensor
    query: Tensor
    start: Tensor | None

    def prototypes(self) -> Tensor:
        """``(..., K, D)``: those to start from."""
        return weighted_means(self.members, self.support) if self.start is None else self.start


class Method(NamedTuple):
    """A solver under given settings.

    Attributes:
        reference: Maps ``(episodes, *settings)`` to scores and the last prototypes.
        kernel: Takes the same settings.
        has_gradient: Whether its scores carry one.
    """

    reference: Callable[..., tuple[Tensor, Tensor]]
    kernel: Callable[..., None]
    settings: tuple[Any, ...] = ()
    has_gradient: bool = True

    def solve(self, task: Task, prototypes: bool = False) -> tuple[Tensor, Tensor | None]:
        """The scores ``(..., M, K)``, and if wanted the last prototypes ``(..., K, D)``."""
        if torch.compiler.is_compiling() and backend_for(task.query.device) != "reference":
            # Hundreds of unrolled steps would take minutes to compile, and run more slowly.
            return torch.compiler.disable(Method.solve)(self, task, prototypes)
        rows = task.picks[1].shape if task.picks else task.query.shape[:-1]
        if 0 in rows:
            return task.query.new_empty(*rows, task.classes), task.start
        tensors = [task.support, task.query, *([] if task.start is None else [task.start])]
        if not can_use_kernels(tensors, self.has_gradient):
            return self._by_reference(task, rows[:-1], prototypes)
        scores, last = task.query.new_empty(*rows, task.classes), None
        if prototypes:
            last = scores.new_empty(*rows[:-1], task.classes, task.query.shape[-1])
        self.kernel(scores, last, task, *self.settings)
        return scores, last

    def _by_reference(
        self, task: Task, batch: tuple[int, ...], prototypes: bool
    ) -> tuple[Tensor, Tensor | None]:
        is_member = task.labels[..., None] == torch.arange(task.classes, device=task.labels.device)
        is_wrong = ~(is_member.any(-1).all(-1) & is_member.any(-2).all(-1))
        require(
            f"labels must hold every class from 0 to {task.classes - 1}, and no other", is_wrong
        )

        def solved(support: Tensor, query: Tensor, members: Tensor) -> tuple[Tensor, Tensor]:
            if task.picks:
                (support,), (query,) = (gathered([task.query], each) for each in (support, query))
            episodes = Episodes(support, members.to(query.dtype), query, task.start)
            return self.reference(episodes, *self.settings)

        parts = (*(task.picks or (task.support, task.query)), is_member.expand(*batch, -1, -1))
        with (
            torch.set_grad_enabled(self.has_gradient and torch.is_grad_enabled()),
            _full_precision(task.query.device),
        ):
            if prototypes or not batch:
                return solved(*parts)
            rows = sum(each.shape[len(batch)] for each in parts[:2])
            size = max(VALUES_AT_ONCE // (rows * max(rows, task.query.shape[-1])), 1)
            chunks = zip(
                *(each.flatten(0, len(batch) - 1).split(size) for each in parts), strict=True
            )
            return torch.cat([solved(*each)[0] for each in chunks]).unflatten(0, batch), None


class Solver:
    """Turns a function from settings to a :class:`Method` into one from episodes to scores."""

    def __init__(self, method: Callable[..., Method]) -> None:
        update_wrapper(self, method)
        self.method, self.defaults = method, dict(method.__kwdefaults__ or {})
        shared = list(inspect.signature(self.__call__).parameters.values())[:-1]
        own = inspect.signature(method).parameters.values()
        self.__signature__ = inspect.Signature([*shared, *own], return_annotation=Tensor)

    def __call__(
        self,
        support: Tensor,
        labels: Tensor,
        query: Tensor,
        *,
        bank: Tensor | None = None,
        num_classes: int | None = None,
        **settings: Any,
    ) -> Tensor:
        method = self.method(**settings)
        for name, value in [("support", support), ("query", query), ("bank", bank)]:
            if isinstance(value, (list, tuple)):
                raise TypeError(f"{name} must be a tensor, got {describe(value)}")
        given = from_features(support, query) if bank is None else from_bank(bank, support, query)
        classes, columns = classes_of(labels, num_classes, given)
        task = Task(given.support[0], columns, given.query[0], len(classes), given.picks)
        return cast(method.solve(task)[0], given.result)

    def __reduce__(self) -> str:
        return self.method.__name__


def can_use_kernels(tensors: list[Tensor], has_gradient: bool = True) -> bool:
    """A gradient comes from the reference."""
    return not (
        backend_for(tensors[0].device) != "cpp"
        or (has_gradient and needs_gradient(tensors))
        or is_watched(tensors)
        or is_transformed(tensors)
    )


def _full_precision(device: torch.device) -> Any:
    return nullcontext() if device.type == "meta" else torch.autocast(device.type, enabled=False)
