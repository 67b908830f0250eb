"""Where a recording changes, so that a mixture of two states is never judged as a third."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor

ROOM_FOR_CHANCE = 3.0  # times the squared difference that noise gives
MOST_DEPTH = 2  # of splitting again, which finds up to nine parts


class Trace(NamedTuple):
    """One view along a recording's N stretches.

    Attributes:
        vectors: ``(N, D)``.
        tolerance: The root mean square by which it can change without that counting.
        noise: The mean square by which chance moves a single window.
    """

    vectors: Tensor
    tolerance: float
    noise: float


class _Search(NamedTuple):
    """V traces, as inner products ``(V, N, N)``, and two terms of their limits ``(V, 1)``."""

    grams: Tensor
    tolerances: Tensor
    noise: Tensor
    windows: Tensor

    @classmethod
    def of(cls, traces: Sequence[Trace], windows: Tensor) -> "_Search":
        centred = [each.vectors - each.vectors[:1] for each in traces]
        settings = [(each.vectors.shape[1], each.tolerance**2, each.noise) for each in traces]
        sizes, tolerances, noise = torch.tensor(settings, dtype=torch.float64).T[..., None]
        grams = torch.stack([(x @ x.T).double() for x in centred]) / sizes[..., None]
        # Neighbours show the recording's own noise, and their median ignores a change.
        squares = torch.stack([x.diff(dim=0).square().mean(1).double() for x in centred])
        is_pair = windows[1:] > 0
        steps = torch.where(is_pair, squares * windows[1:] / 2, torch.inf).sort(1).values
        pairs = is_pair.sum(0, keepdim=True)
        own = steps.index_select(1, (pairs - 1).clamp_min(0) // 2)
        noise = torch.where(pairs >= 3, noise.maximum(own), noise)
        room = ROOM_FOR_CHANCE + 20 / sizes  # few values stray further
        return cls(grams, tolerances, room * noise, windows.double())

    def within(self, first: int, after: int) -> "_Search":
        grams = self.grams[:, first:after, first:after]
        return self._replace(grams=grams, windows=self.windows[first:after])

    def strengths(self, firsts: Tensor, afters: Tensor) -> Tensor:
        """How much each of these runs differs from the rest, or 0 if that is within the limits."""
        index = torch.arange(len(self.windows))
        inside = ((index >= firsts[:, None]) & (index < afters[:, None])) * self.windows
        outside = self.windows - inside
        sizes = torch.stack([inside.sum(1), outside.sum(1)])
        shares = 1 / sizes.clamp_min(1)
        contrast = inside * shares[0, :, None] - outside * shares[1, :, None]
        squares = ((contrast @ self.grams) * contrast).sum(-1)
        is_change = (squares > self.tolerances + self.noise * shares.sum(0)).any(0)
        strength = (squares / (self.tolerances + self.noise)).sum(0) / shares.sum(0)
        return strength * (is_change & (sizes > 0).all(0))


def steady_runs(traces: Sequence[Trace], windows: Tensor) -> list[tuple[int, int]]:
    """Runs of stretches, each from its first up to but not including its second number."""
    return _split(_Search.of(traces, windows), 0, MOST_DEPTH)


def has_change(traces: Sequence[Trace], windows: Tensor) -> Tensor:
    """The first step of that, for a graph. Stretches with no windows may pad the end."""
    count = len(windows)
    runs = torch.tensor([(a, b) for a in range(count) for b in range(a + 1, count)])
    return (_Search.of(traces, windows).strengths(*runs.unbind(1)) > 0).any()


def _split(search: _Search, offset: int, depth: int) -> list[tuple[int, int]]:
    """Finds the run that differs most from the rest, wherever it lies."""
    count = len(search.windows)
    if count > 1 and depth > 0:
        firsts, afters = torch.triu_indices(count, count, 1)
        strength, best = search.strengths(firsts, afters).max(0)
        if strength > 0:
            cuts = sorted({0, int(firsts[best]), int(afters[best]), count})
            pieces = (_split(search.within(a, b), offset + a, depth - 1) for a, b in pairwise(cuts))
            return [run for runs in pieces for run in runs]
    return [(offset, offset + count)]
