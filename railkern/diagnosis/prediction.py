"""How a healthy machine's coupled sensors predict one another, and how a recording departs from it.

Nearly all of each signal follows from the others and their past. A fault breaks one of those ties,
which hardly changes any spectrum, but makes the prediction's error grow along one direction.
Everything here works on a recording's lagged covariance, which is a running sum.
"""

from collections.abc import Sequence
from functools import reduce
from operator import add, mul
from typing import NamedTuple

import torch
from torch import Tensor

from railkern.nn.residuals import error_filter, lagged_products

LAGS = 6
GAIN_DOUBT = 0.3  # the std that a sensor's log gain is expected within, which keeps it from faults
REFITS, NEWTON_STEPS = 3, 6


def lagged_covariance(x: Tensor) -> Tensor:
    """Of ``(C, time)``: ``((LAGS + 1) C, (LAGS + 1) C)``, with the earliest sample first."""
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
        covariance = covariance.index_select(0, rows).index_select(1, rows)
    return covariance if factors is None else scaled(covariance, factors)


def scaled(covariance: Tensor, factors: Tensor) -> Tensor:
    repeated = factors.repeat(LAGS + 1)
    return covariance * repeated * repeated[:, None]


class Residual(NamedTuple):
    """
    Attributes:
        logs: ``(C, C)``, the matrix logarithm of the error's covariance, less its usual size.
        gains: ``(C,)``, the logarithm of each sensor's gain against the healthy recordings'.
    """

    logs: Tensor
    gains: Tensor


class Predictor:
    """Fitted to healthy covariances, with each one's own sensor gains taken out.

    Args:
        shares: How much each of them counts.
    """

    def __init__(self, covariances: Sequence[Tensor], shares: Tensor) -> None:
        self._count = len(covariances[0]) // (LAGS + 1)
        powers = torch.stack([each.diagonal()[: self._count] for each in covariances]).double()
        self._scale = (shares @ powers).rsqrt()
        own = [scaled(each.double(), self._scale) for each in covariances]
        # Pooled as they are, the recordings' different gains would blur the ties between sensors.
        self._fit(own[int(shares.argmax())])
        for _ in range(REFITS):
            logs = torch.stack([self._corrections(self._ties(each)).log() for each in own])
            factors = (logs - shares @ logs - (logs - shares @ logs).mean(1, keepdim=True)).exp()
            self._fit(reduce(add, map(mul, shares, map(scaled, own, factors))))

    def _fit(self, covariance: Tensor) -> None:
        self._filter = error_filter(covariance, self._count)
        self._form = self._filter.T @ self._filter

    def _ties(self, covariance: Tensor) -> Tensor:
        """``(C, C)``: with gains g, the error's power is ``g @ ties @ g``."""
        # Both axes in one sum would take five times as long.
        return (self._form * covariance).view(LAGS + 1, self._count, LAGS + 1, -1).sum(0).sum(1)

    def _corrections(self, ties: Tensor) -> Tensor:
        """The likeliest factors on the channels: a small error, but none shrunk to nothing."""
        factors, stiffness = torch.ones(self._count, dtype=torch.float64), GAIN_DOUBT**-2
        for _ in range(NEWTON_STEPS):
            pulls = ties * factors * factors[:, None]
            pulls = pulls * self._count / pulls.sum()
            logs = factors.log()
            slope = pulls.sum(1) - 1 + stiffness * (logs - logs.median()).clamp(-0.1, 0.1)
            step = torch.linalg.solve(pulls + (1 + stiffness) * torch.eye(self._count), slope)
            factors = factors * (-step.clamp(-0.7, 0.7)).exp()
        return factors

    def residual(self, covariance: Tensor) -> Residual:
        covariance = covariance.double()
        factors = self._corrections(self.ties(covariance))
        weights = self._filter * (factors * self._scale).repeat(LAGS + 1)
        values, vectors = torch.linalg.eigh(weights @ covariance @ weights.T)
        logs = values.clamp_min(1e-9 * values[-1]).log()
        gains = factors.log().median() - factors.log()
        return Residual((vectors * (logs - logs.median())) @ vectors.T, gains)

    def ties(self, covariance: Tensor) -> Tensor:
        return self._ties(covariance) * self._scale * self._scale[:, None]
