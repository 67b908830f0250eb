"""Distances in each view, under a metric that the examples shape.

All is done on inner products with the references, since there are far fewer of those than
features, and for all V views at once.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from railkern.diagnosis.detectors.protocol import Distances, Examples
from railkern.diagnosis.detectors.views import Viewed
from railkern.diagnosis.measure.meters import TINY

RIDGE = 0.2  # of a class's mean variation: directions that vary less than this are left alone
NEAREST = 0.003  # of the examples' squared spread. Closer than this is no closer
NOISE_FLOOR = 0.15  # the same, as a share of what chance gives


class Projection(NamedTuple):
    """Removes the directions in which a class's own recordings differ.

    Attributes:
        directions: ``(V, d, R)``, which turn inner products with the references into positions
            along those directions.
        along: ``(V, d, N)``, the examples' own positions.
        lengths: ``(V, 1, N)``, their squared lengths without those.
    """

    directions: Tensor
    along: Tensor
    lengths: Tensor

    def squared_distances(self, own: Tensor, products: Tensor) -> Tensor:
        """From squared lengths ``(V, Q)`` and inner products ``(V, Q, n)`` with the first n."""
        count = products.shape[-1]
        if self.directions.shape[1]:
            moved = products[..., : self.directions.shape[-1]] @ self.directions.mT
            own = own - moved.square().sum(-1)
            products = products - moved @ self.along[..., :count]
        return (own[..., None] - 2 * products + self.lengths[..., :count]).clamp_min(0)


class Metric:
    """A :class:`Comparer` of mean squared differences, less what repeats differ along.

    Attributes:
        spacings: Of neighbouring classes in each view, or infinity if chance could explain that.
    """

    def __init__(self, viewed: Sequence[Viewed], examples: Examples) -> None:
        self._examples, count = examples, examples.references
        vectors = [each.vectors.flatten(1) for each in viewed]
        self._centres = [each.mean(0) for each in vectors]
        self._vectors = [each - mean for each, mean in zip(vectors, self._centres, strict=True)]
        self._sizes = torch.tensor([each.shape[1] for each in vectors]).double()[:, None]
        self._gram = torch.stack([x @ x[:count].T for x in self._vectors]) / self._sizes[..., None]
        self._lengths = self._squared_lengths(self._vectors)

        per_window = torch.stack([each.noise.mean(1) for each in viewed]).double()
        least = torch.tensor([each.view.least_noise**2 for each in viewed])
        self._noise = (per_window / examples.windows + least[:, None])[:, None]
        # A query's own noise is unknown. The usual one keeps a noisy example from attracting it.
        self._window_noise = per_window.median(1).values[:, None, None]
        noise = 2 * self._noise.mean((1, 2))
        self._floor = (NEAREST * self._lengths.mean(1) + NOISE_FLOOR * noise)[:, None, None]

        self._projection = self._projection_from(torch.ones(count, dtype=torch.bool))
        squares = self._projection.squared_distances(self._lengths, self._gram)
        for is_out in examples.folds():
            projection = self._projection_from(~is_out[:count], count)
            own, products = self._lengths[:, is_out], self._gram[:, is_out]
            squares[:, is_out] = projection.squared_distances(own, products)
        self.left_out = Distances(self._log(squares), self._by_chance(examples.windows, count))

        raw = self._lengths[..., None] - 2 * self._gram + self._lengths[:, None, :count]
        spacing = raw.masked_fill(examples.is_same_class(), torch.inf).amin(2).median(1).values
        self.spacings = torch.where(spacing > 4 * noise, spacing.sqrt(), torch.inf).tolist()
        # A view in which the classes differ by no more than chance has nothing to say.
        signal = (1 - noise / spacing.clamp_min(TINY)).clamp_min(0.02)
        weights = torch.tensor([each.view.weight for each in viewed]) * signal**2
        self.weights = weights / weights.sum()

    def distances(self, seen: list[Tensor], windows: Tensor) -> Distances:
        centred = [x.flatten(1) - mean for x, mean in zip(seen, self._centres, strict=True)]
        products = torch.stack([x @ y.T for x, y in zip(centred, self._vectors, strict=True)])
        squares = self._projection.squared_distances(
            self._squared_lengths(centred), products / self._sizes[..., None]
        )
        # A short recording is further from everything, and is not less like anything for that.
        shortfall = (1 / windows[:, None] - 1 / self._examples.windows).clamp_min(0)
        squares = (squares - self._window_noise * shortfall).maximum(squares / 4)
        return Distances(self._log(squares), self._by_chance(windows))

    def _squared_lengths(self, vectors: list[Tensor]) -> Tensor:
        return torch.stack([torch.linalg.vecdot(x, x) for x in vectors]) / self._sizes

    def _log(self, squares: Tensor) -> Tensor:
        return (squares + self._floor).log()

    def _by_chance(self, windows: Tensor, count: int | None = None) -> Tensor:
        of_examples = self._noise[..., :count]
        noise = self._window_noise / windows[:, None] + of_examples
        return self._log(noise.minimum(noise / 4 + 2 * of_examples))

    def _projection_from(self, is_used: Tensor, among: int | None = None) -> Projection:
        """Learned from the references in the mask ``(R,)``, for the first ``among`` examples."""
        count, gram = len(is_used), self._gram[:, :among]
        mates = (self._examples.is_same_class()[:count] & is_used).double()
        is_repeat = is_used & (mates.sum(1) > 1)
        members = mates[is_repeat].sum(1, keepdim=True)
        deviations = torch.eye(count)[is_repeat] - mates[is_repeat] / members
        scatter = deviations @ gram[:, :count] @ deviations.T
        variance = scatter.diagonal(dim1=1, dim2=2).sum(1) / (1 - 1 / members).sum().clamp_min(1)
        ridge = (RIDGE * variance + self._noise.mean((1, 2)))[:, None, None]
        root = torch.linalg.cholesky(scatter + ridge * torch.eye(len(deviations)))
        directions = torch.linalg.solve_triangular(root, deviations, upper=False)
        along = directions @ gram.mT
        lengths = self._lengths[:, :among] - along.square().sum(1)
        return Projection(directions, along, lengths[:, None])
