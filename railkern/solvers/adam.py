"""The loop that three solvers share: Adam on the prototypes, with the gradient written out."""

import math

import torch
from torch import Tensor
from torch.nn.functional import normalize

from railkern.checks import check_count, check_number
from railkern.ops.native import kernels
from railkern.solvers.geometry import cosines, distances
from railkern.solvers.solving import Episodes, Method

MEAN_DECAY, SQUARE_DECAY, EPSILON = 0.9, 0.999, 1e-8  # torch's defaults


def fine_tuning(
    steps: int,
    rate: float,
    temperature: float,
    *,
    cross_entropy: float = 1.0,
    marginal_entropy: float = 0.0,
    conditional_entropy: float = 0.0,
    is_cosine: bool = True,
) -> Method:
    """The loss is the support's cross-entropy, plus the mean entropy of the queries' predictions,
    less the entropy of their mean prediction. Each has its weight."""
    settings = (
        check_count("fine_tuning_steps", steps, low=0),
        check_number("fine_tuning_lr", rate),
        check_number("temperature", temperature),
        check_number("cross_entropy_weight", cross_entropy),
        check_number("marginal_entropy_weight", marginal_entropy),
        check_number("conditional_entropy_weight", conditional_entropy),
        is_cosine,
    )
    return Method(reference, kernels.fine_tune, settings, has_gradient=False)


def reference(
    episodes: Episodes,
    steps: int,
    rate: float,
    temperature: float,
    cross_entropy: float,
    marginal_entropy: float,
    conditional_entropy: float,
    is_cosine: bool,
) -> tuple[Tensor, Tensor]:
    support, members, query, _ = episodes
    shots, queries = support.shape[-2], query.shape[-2]
    uses_queries = marginal_entropy != 0 or conditional_entropy != 0
    rows = torch.cat([support, query], -2) if uses_queries else support
    metric = _Cosine(rows) if is_cosine else _Euclidean(rows, shots)

    def pulls(scores: Tensor) -> Tensor:
        """The loss's gradient in the scores ``(..., R, K)``."""
        logs = (temperature * scores).log_softmax(-1)
        chances = logs.exp()
        by_labels = (chances[..., :shots, :] - members) * (temperature * cross_entropy / shots)
        if not uses_queries:
            return by_labels
        chances, logs = chances[..., shots:, :], logs[..., shots:, :]
        log_marginals = (chances.mean(-2, keepdim=True) + 1e-30).log()
        slopes = marginal_entropy * log_marginals - conditional_entropy * logs
        slopes = slopes - (chances * slopes).sum(-1, keepdim=True)
        return torch.cat([by_labels, chances * slopes * (temperature / queries)], -2)

    prototypes = episodes.prototypes().clone()
    mean, square = torch.zeros_like(prototypes), torch.zeros_like(prototypes)
    for step in range(1, steps + 1):
        scores = metric.scores(prototypes)
        gradient = metric.gradient(prototypes, scores, pulls(scores))
        mean = mean.lerp(gradient, 1 - MEAN_DECAY)
        square = square.lerp(gradient * gradient, 1 - SQUARE_DECAY)
        size = square.sqrt() / math.sqrt(1 - SQUARE_DECAY**step) + EPSILON
        prototypes = prototypes.addcdiv(mean, size, value=-rate / (1 - MEAN_DECAY**step))
    return cosines(query, prototypes) if is_cosine else -distances(query, prototypes), prototypes


class _Cosine:
    def __init__(self, rows: Tensor) -> None:
        self._rows = normalize(rows, dim=-1)

    def scores(self, prototypes: Tensor) -> Tensor:
        return self._rows @ normalize(prototypes, dim=-1).mT

    def gradient(self, prototypes: Tensor, scores: Tensor, pulls: Tensor) -> Tensor:
        gains = 1 / prototypes.norm(dim=-1, keepdim=True).clamp_min(1e-12)
        along = (pulls * scores).sum(-2)[..., None] * gains
        return gains * (pulls.mT @ self._rows - along * prototypes)


class _Euclidean:
    def __init__(self, rows: Tensor, shots: int) -> None:
        self._rows, self._shots = rows, shots

    def scores(self, prototypes: Tensor) -> Tensor:
        support, query = self._rows.tensor_split([self._shots], -2)
        # A prototype may lie one step from its only example, which a matrix product cannot resolve.
        near = torch.cdist(support, prototypes, compute_mode="donot_use_mm_for_euclid_dist")
        return -torch.cat([near, distances(query, prototypes)], -2)

    def gradient(self, prototypes: Tensor, scores: Tensor, pulls: Tensor) -> Tensor:
        weights = torch.where(scores == 0, 0, pulls / -scores)
        return weights.mT @ self._rows - weights.sum(-2)[..., None] * prototypes
