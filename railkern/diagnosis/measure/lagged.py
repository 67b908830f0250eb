"""The covariance of all channels with their recent past."""

from collections.abc import Sequence

import torch
from torch import Tensor

from railkern.data.recordings import Recording
from railkern.nn.residuals import lagged_products

LAGS = 6


def lagged_covariance(recording: Recording, scale: Tensor) -> Tensor:
    """``((LAGS + 1) C, (LAGS + 1) C)``, with the earliest sample first."""
    x = recording.x / scale
    runs = [(a, b) for a, b in recording.stretches() if b - a > 2 * LAGS]
    total = sum((b - a) * _of_run(x[:, a:b]) for a, b in runs)
    return torch.as_tensor(total / sum(b - a for a, b in runs)).float()


def _of_run(x: Tensor) -> Tensor:
    x = x.double()
    x = x - x.mean(-1, keepdim=True)
    count = x.shape[-1] - LAGS
    # Each lag has its own mean. The prediction would magnify even that small difference.
    means = x.unfold(-1, count, 1).mean(-1).T.flatten()
    return lagged_products(x[None], LAGS) / count - torch.outer(means, means)


def rearranged(covariance: Tensor, order: Sequence[int], factors: Tensor | None = None) -> Tensor:
    """The covariance of these channels in this order, each times its factor."""
    count = covariance.shape[-1] // (LAGS + 1)
    if list(order) != list(range(count)):
        rows = (count * torch.arange(LAGS + 1)[:, None] + torch.tensor(order)).flatten()
        covariance = covariance.index_select(-2, rows).index_select(-1, rows)
    return covariance if factors is None else scaled(covariance, factors)


def scaled(covariance: Tensor, factors: Tensor) -> Tensor:
    repeated = factors.repeat(LAGS + 1)
    return covariance * repeated * repeated[:, None]
