"""A power transform, and prototypes placed by optimal transport."""

import math

import torch
from torch import Tensor

from railkern.checks import check_count, check_number
from railkern.ops.native import kernels
from railkern.solvers.geometry import is_settled, squared_distances, weighted_means
from railkern.solvers.solving import Episodes, Method, Solver

MOST_ITERATIONS, SETTLED = 1000, 1e-6
STALLED = 1e-2  # a hard plan can stop changing for a while, with some query giving this much extra
NO_POWER = -1.0


def power_transform(features: Tensor, power: float) -> Tensor:
    return (features.relu() + 1e-6) ** power


def sinkhorn(logs: Tensor) -> Tensor:
    """Balances ``exp(logs)`` ``(..., M, K)``: each query gives 1, and each class takes as much.

    It works on logarithms, so no query or class is lost to underflow.
    """
    queries, classes = logs.shape[-2:]
    quota = queries // classes or queries / classes
    logs = logs - logs.logsumexp((-2, -1), keepdim=True)
    sums = logs.logsumexp(-1, keepdim=True)
    is_done = torch.zeros_like(logs[..., :1, :1], dtype=torch.bool)
    for _ in range(MOST_ITERATIONS):
        scaled = (logs - sums).log_softmax(-2) + math.log(quota)
        logs = torch.where(is_done, logs, scaled)
        last, sums = sums, logs.logsumexp(-1, keepdim=True)
        is_moving = (sums.exp() - last.exp()).abs() >= SETTLED
        is_unfair = sums.exp() - quota * classes / queries >= STALLED
        is_done = is_done | ~(is_moving | is_unfair).any(-2, keepdim=True)
        if is_settled(is_done):
            break
    return logs.exp()


def reference(
    episodes: Episodes, steps: int, rate: float, sharpness: float, power: float
) -> tuple[Tensor, Tensor]:
    if power != NO_POWER:
        support, query = (power_transform(x, power) for x in (episodes.support, episodes.query))
        episodes = episodes._replace(support=support, query=query)
    rows, prototypes = torch.cat([episodes.support, episodes.query], -2), episodes.prototypes()
    for step in range(steps + 1):
        plan = sinkhorn(-sharpness * squared_distances(episodes.query, prototypes))
        if step < steps:
            means = weighted_means(torch.cat([episodes.members, plan], -2), rows)
            prototypes = prototypes.lerp(means, rate)
    return plan, prototypes


@Solver
def pt_map(
    *,
    fine_tuning_steps: int = 10,
    fine_tuning_lr: float = 0.2,
    lambda_regularization: float = 10.0,
    power_factor: float | None = 0.5,
) -> Method:
    """PT-MAP (Hu et al., 2021): a transport plan that gives every class as many queries.

    Args:
        fine_tuning_steps: How often the prototypes move.
        fine_tuning_lr: How far they move toward the means under the plan.
        lambda_regularization: The factor on the squared distances. More gives a harder plan.
        power_factor: The features' positive parts are raised to this. ``None`` skips that.
    """
    settings = (
        check_count("fine_tuning_steps", fine_tuning_steps, low=0),
        check_number("fine_tuning_lr", fine_tuning_lr),
        check_number("lambda_regularization", lambda_regularization),
        NO_POWER if power_factor is None else check_number("power_factor", power_factor),
    )
    return Method(reference, kernels.pt_map, settings, has_gradient=False)
