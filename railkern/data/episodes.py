"""Random few-shot tasks."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from railkern.checks import check_count, check_number
from railkern.data.windows import Windows


def ways_among(classes: int, asked: int | None) -> int:
    """Those asked for, or else five, or all the classes if there are fewer."""
    return min(5, classes) if asked is None else asked


class Rows(NamedTuple):
    """The labels of a bank of features, as :class:`Windows` has them."""

    labels: Tensor
    classes: tuple[str, ...]


class Episodes(NamedTuple):
    """E tasks, as indices of windows. Each row holds its first class, then its second, and so on.

    Attributes:
        classes: ``(E, ways)``, indices into ``Windows.classes``.
        support: ``(E, ways * shots)``.
        query: ``(E, ways * queries)``.
        query_labels: From 0 to ways - 1. ``(ways * queries,)``, unless each episode has its own.
    """

    classes: Tensor
    support: Tensor
    query: Tensor
    query_labels: Tensor

    @property
    def support_labels(self) -> Tensor:
        """``(ways * shots,)``, the same in every episode."""
        ways = self.classes.shape[-1]
        return torch.arange(ways).repeat_interleave(self.support.shape[-1] // ways)


class EpisodeSampler:
    """Draws classes, then windows, without replacement.

    Args:
        windows: Where the support comes from, and by default the queries too.
        ways: Classes in an episode.
        shots: Support windows a class.
        queries: Query windows a class.
        query_windows: Other recordings of the same classes, to take the queries from.
        dirichlet: The concentration with which to draw the classes' shares of the queries.
    """

    def __init__(
        self,
        windows: Windows | Rows,
        ways: int = 5,
        shots: int = 1,
        queries: int = 10,
        query_windows: Windows | Rows | None = None,
        dirichlet: float | None = None,
    ) -> None:
        self.ways = check_count("ways", ways, low=2)
        self.shots = check_count("shots", shots, low=1)
        self.queries = check_count("queries", queries, low=1)
        self.classes, self._dirichlet = len(windows.classes), dirichlet
        if dirichlet is not None:
            if not check_number("dirichlet", dirichlet):
                raise ValueError("dirichlet must be above 0, got 0")
            queries *= ways  # one class may get them all
        if ways > len(windows.classes):
            raise ValueError(f"{ways} ways need {ways} classes, got {len(windows.classes)}")
        if query_windows is None:
            self._pools = [_Pool(windows, shots + queries)]
        elif query_windows.classes == windows.classes:
            self._pools = [_Pool(windows, shots), _Pool(query_windows, queries)]
        else:
            odd = sorted(set(windows.classes) ^ set(query_windows.classes))
            raise ValueError(f"support and queries must share their classes, but differ in {odd}")

    def sample(self, count: int, generator: torch.Generator | None = None) -> Episodes:
        order = torch.rand(count, len(self._pools[0].members), generator=generator).argsort(-1)
        classes = order[:, : self.ways]
        drawn = torch.cat([pool.draw(classes, generator) for pool in self._pools], -1)
        support, query = drawn[..., : self.shots].flatten(1), drawn[..., self.shots :]
        if self._dirichlet is None:
            labels = torch.arange(self.ways).repeat_interleave(self.queries)
            return Episodes(classes, support, query.flatten(1), labels)
        rng = np.random.default_rng(int(torch.randint(2**62, (), generator=generator)))
        shares = torch.from_numpy(rng.dirichlet([self._dirichlet] * self.ways, count))
        places = (torch.arange(query.shape[-1]) + 0.5) / query.shape[-1]
        labels = (places[:, None] > shares.cumsum(-1)[:, None, :-1]).sum(-1)
        return Episodes(classes, support, query.gather(1, labels[:, None])[:, 0], labels)


class _Pool:
    """Each class's windows, of which an episode takes ``take``."""

    def __init__(self, windows: Windows | Rows, take: int) -> None:
        self.take = take
        members = [(windows.labels == k).nonzero()[:, 0] for k in range(len(windows.classes))]
        for name, found in zip(windows.classes, members, strict=True):
            if len(found) < take:
                what = (
                    "rows" if isinstance(windows, Rows) else f"windows of {windows.length} samples"
                )
                raise ValueError(
                    f"class {name} has {len(found)} {what}, but an episode needs {take}"
                )
        self.members = torch.nn.utils.rnn.pad_sequence(members, True, padding_value=-1)

    def draw(self, classes: Tensor, generator: torch.Generator | None) -> Tensor:
        """``(E, ways)`` to window indices ``(E, ways, take)``."""
        members = self.members[classes]
        keys = torch.rand(members.shape, generator=generator).masked_fill(members < 0, -1)
        return members.gather(-1, keys.topk(self.take).indices)
