"""Laplacian-regularised inference."""

import torch
from torch import Tensor

from railkern.checks import check_count, check_number
from railkern.ops.native import kernels
from railkern.solvers.bd_cspn import rectified_prototypes
from railkern.solvers.geometry import is_settled, squared_distances
from railkern.solvers.solving import Episodes, Method, Solver

SETTLED = 1e-6  # the relative change of the bound at which an episode stops


def reference(
    episodes: Episodes, steps: int, neighbours: int, weight: float
) -> tuple[Tensor, Tensor]:
    prototypes = rectified_prototypes(episodes)
    costs = squared_distances(episodes.query, prototypes)
    graph = _nearest_others(episodes.query.detach(), neighbours)

    shares = (-costs).softmax(-1)
    votes, bound = graph @ shares, torch.zeros_like(costs[..., :1, :1])
    is_done = torch.zeros_like(bound, dtype=torch.bool)
    for step in range(steps):
        shares = torch.where(is_done, shares, (weight * votes - costs).softmax(-1))
        votes, last = graph @ shares, bound
        terms = shares * ((shares + 1e-12).log() + costs - weight * votes)
        bound = terms.detach().sum((-2, -1), keepdim=True)
        if step > 1:
            is_done = is_done | ((bound - last).abs() <= SETTLED * last.abs())
            if is_settled(is_done):
                break
    return shares, prototypes


def _nearest_others(query: Tensor, count: int) -> Tensor:
    """``(..., M, M)``: 1 where a column is among the nearest to its row."""
    is_self = torch.eye(query.shape[-2], dtype=torch.bool, device=query.device)
    squares = squared_distances(query, query).masked_fill(is_self, torch.inf)
    nearest = squares.topk(min(count, len(is_self) - 1), largest=False).indices
    return torch.zeros_like(squares).scatter(-1, nearest, 1)


@Solver
def laplacian_shot(
    *, inference_steps: int = 20, knn: int = 3, lambda_regularization: float = 0.7
) -> Method:
    """LaplacianShot (Ziko et al., 2020): probabilities on which neighbouring queries agree.

    Args:
        inference_steps: The most updates. An episode stops once its bound has settled.
        knn: Each query's neighbours, counting itself.
        lambda_regularization: The weight of their agreement, beside the squared distances.
    """
    settings = (
        check_count("inference_steps", inference_steps, low=0),
        check_count("knn", knn, low=1) - 1,
        check_number("lambda_regularization", lambda_regularization),
    )
    return Method(reference, kernels.laplacian_shot, settings)
