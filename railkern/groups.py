"""From windows to channel groups, by synchrony."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, cast, get_args

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from railkern.checks import check_count
from railkern.ops.analytic_signal import analytic_signal
from railkern.ops.arguments import check_signal
from railkern.ops.synchrony import MEASURES, Measure, synchrony

Linkage = Literal["average", "single", "complete"]
LINKAGES = get_args(Linkage)
GROUPINGS = (*MEASURES, "consecutive", "random", "none")
USUAL_COUNT = 4
Groups = tuple[tuple[int, ...], ...]


@dataclass(frozen=True)
class SynchronyMap:
    """The mean synchrony of a data set's channels.

    Attributes:
        matrix: ``(C, C)``, in float64.
        live: The channels that vary in some window. The others are dead, and join no group.
    """

    matrix: Tensor
    live: tuple[int, ...]

    @classmethod
    def of(
        cls, batches: Iterable[Tensor], measure: Measure = "composite", **settings: Any
    ) -> "SynchronyMap":
        """Average over batches of windows ``(B, C, L)``, and over any bands, a batch at a time.

        The settings are ``synchrony``'s: ``weight``, ``bands`` and ``fs``.
        """
        total, varies, count = torch.tensor(0.0), torch.tensor(False), 0
        for batch in batches:
            check_signal(batch, ("B", "channels", "time"))
            matrices = synchrony(batch, measure, **settings).flatten(0, -3)
            if matrices.isnan().any():
                broken = (~batch.isfinite()).any(-1).nonzero()[:, 1].unique().tolist()
                raise ValueError(f"channels {broken} hold NaN or infinite values")
            total = total + matrices.sum(0, dtype=torch.float64).cpu()
            varies = varies | (batch.amax(-1) > batch.amin(-1)).any(0).cpu()
            count += len(matrices)
        if count == 0:
            raise ValueError("there are no windows to measure synchrony on")
        return cls(total / count, tuple(varies.nonzero()[:, 0].tolist()))

    @property
    def dead(self) -> tuple[int, ...]:
        return tuple(sorted(set(range(len(self.matrix))) - set(self.live)))

    def tree(self, linkage: Linkage = "average") -> NDArray[np.float64]:
        """SciPy's linkage matrix for the live channels, at distances of 1 - synchrony."""
        from scipy.cluster import hierarchy

        if linkage not in LINKAGES:
            raise ValueError(f"linkage must be one of {', '.join(LINKAGES)}, got {linkage!r}")
        if len(self.live) < 2:
            return np.empty((0, 4))
        distances = 1 - self.matrix.numpy()[np.ix_(self.live, self.live)]
        return hierarchy.linkage(distances[np.triu_indices(len(self.live), 1)].clip(0), linkage)

    def groups(self, count: int | None = None, linkage: Linkage = "average") -> Groups:
        """Exactly ``count`` groups, even where distances tie, ordered by their first channel."""
        count = min(USUAL_COUNT, len(self.live)) if count is None else count
        _check_enough(self.live, count)
        clusters: dict[int, tuple[int, ...]] = {
            n: (channel,) for n, channel in enumerate(self.live)
        }
        merges = self.tree(linkage)[: len(self.live) - count, :2].astype(int)
        for number, (left, right) in enumerate(merges, len(self.live)):
            clusters[number] = clusters.pop(left) + clusters.pop(right)
        return tuple(sorted(tuple(sorted(group)) for group in clusters.values()))


def consecutive_groups(channels: Sequence[int], count: int) -> Groups:
    """Runs of these channels, as equal in size as they can be."""
    _check_enough(channels, count)
    return tuple(tuple(sorted(part.tolist())) for part in np.array_split(np.array(channels), count))


def random_groups(channels: Sequence[int], count: int, seed: int = 0) -> Groups:
    """A control: groups of equal size, drawn at random."""
    return consecutive_groups(np.random.default_rng(seed).permutation(channels).tolist(), count)


def find_groups(
    batches: Iterable[Tensor],
    count: int | None,
    grouping: str = "composite",
    linkage: Linkage = "average",
    seed: int = 0,
    **settings: Any,
) -> Groups:
    """Groups of the live channels by one of ``GROUPINGS``: four, or as many as there can be."""
    if grouping not in GROUPINGS:
        raise ValueError(f"grouping must be one of {', '.join(GROUPINGS)}, got {grouping!r}")
    measure = cast(Measure, grouping if grouping in MEASURES else "envelope")
    found = SynchronyMap.of(batches, measure, **settings)
    count = min(USUAL_COUNT, len(found.live)) if count is None else count
    if grouping in MEASURES:
        return found.groups(count, linkage)
    if grouping == "random":
        return random_groups(found.live, count, seed)
    return consecutive_groups(found.live, 1 if grouping == "none" else count)


def _check_enough(channels: Sequence[int], count: int) -> None:
    if check_count("groups", count, low=1) > len(channels):
        raise ValueError(f"{count} groups need as many live channels, got {len(channels)}")


class LocalSynchrony(NamedTuple):
    """Along time, each ``(..., L)``."""

    phase: Tensor
    envelope: Tensor


def local_synchrony(a: Tensor, b: Tensor, window: int = 61) -> LocalSynchrony:
    """How two signals ``(..., L)`` move together at each instant.

    Returns:
        ``1 - |sin|`` of the gap between their phases, and the correlation of their envelopes over
        ``window`` samples about the instant, or fewer near the ends. A constant signal scores 0.
    """
    check_signal(a)
    check_signal(b)
    if a.shape != b.shape:
        raise ValueError(f"a and b must have one shape, got {tuple(a.shape)} and {tuple(b.shape)}")
    check_count("window", window, low=2)
    x = torch.stack([a, b]).double()
    z = analytic_signal(x - x.mean(-1, keepdim=True))
    live = (x.amax(-1, keepdim=True) > x.amin(-1, keepdim=True)).all(0)
    phase = 1 - (z[0].angle() - z[1].angle()).sin().abs()

    def mean(y: Tensor) -> Tensor:
        rows = y.reshape(-1, 1, y.shape[-1])
        pooled = torch.nn.functional.avg_pool1d(
            rows, window, 1, window // 2, count_include_pad=False
        )
        return pooled[..., : y.shape[-1]].reshape(y.shape)

    envelopes = z.abs()
    means = mean(envelopes)
    variances = mean(envelopes.square()) - means.square()
    steady = (variances <= 1e-10 * means.square()).any(0)
    correlation = (mean(envelopes.prod(0)) - means.prod(0)) / variances.prod(0).sqrt()
    envelope = correlation.clamp(-1, 1).masked_fill(steady | ~live, 0)
    return LocalSynchrony(phase.masked_fill(~live, 0).to(a.dtype), envelope.to(a.dtype))
