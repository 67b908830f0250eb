"""How a healthy machine's coupled sensors predict one another, and how a recording departs from it.

Nearly all of each signal follows from the others and their past. A fault breaks one of those ties,
which hardly changes any spectrum, but makes the prediction's error grow along one direction.
Everything here works on a recording's lagged covariance, which is a running sum.
"""

import copy
from functools import reduce
from typing import NamedTuple

import torch
from torch import Tensor

from railkern.diagnosis.measure.lagged import LAGS, scaled
from railkern.diagnosis.measure.meters import TINY
from railkern.nn.residuals import error_filter

GAIN_DOUBT = 0.3  # the std that a sensor's log gain is expected within, which keeps it from faults
REFITS, NEWTON_STEPS = 3, 6


class Residuals(NamedTuple):
    """Of Q recordings.

    Attributes:
        logs: ``(Q, C x C)``, the matrix logarithm of the error's covariance, less its usual size.
        gains: ``(Q, C)``, the logarithm of each sensor's gain against the healthy recordings'.
    """

    logs: Tensor
    gains: Tensor


class Predictor:
    """Fitted to healthy covariances, with each one's own sensor gains taken out.

    Args:
        shares: How much each of them counts.
    """

    def __init__(self, covariances: Tensor, shares: Tensor) -> None:
        self._count = covariances.shape[-1] // (LAGS + 1)
        powers = covariances.diagonal(dim1=1, dim2=2)[:, : self._count].double()
        self._scale = (shares @ powers).rsqrt()
        # Pooled as they are, the recordings' different gains would blur the ties between sensors.
        self._fit(scaled(covariances[shares.argmax()].double(), self._scale))
        for _ in range(REFITS):
            self._refit(covariances, shares)

    def refitted(self, covariances: Tensor, shares: Tensor) -> "Predictor":
        """To other recordings, whose gains this one estimates."""
        other = copy.copy(self)
        other._refit(covariances, shares)
        return other

    def _refit(self, covariances: Tensor, shares: Tensor) -> None:
        logs = self._corrections(torch.stack(list(map(self.ties, covariances)))).log()
        logs = logs - shares @ logs
        factors = (logs - logs.mean(1, keepdim=True)).exp() * self._scale
        pooled = map(scaled, covariances, factors * shares.sqrt()[:, None])
        self._fit(reduce(Tensor.add_, pooled))

    def _fit(self, covariance: Tensor) -> None:
        self._filter = error_filter(covariance, self._count) * self._scale.repeat(LAGS + 1)
        self._form = self._filter.T @ self._filter

    def ties(self, covariance: Tensor) -> Tensor:
        """``(C, C)``: with gains g, the error's power is ``g @ ties @ g``."""
        # Both axes in one sum would take five times as long.
        return (self._form * covariance).view(LAGS + 1, self._count, LAGS + 1, -1).sum(0).sum(1)

    def _corrections(self, ties: Tensor) -> Tensor:
        """``(Q, C)``: the likeliest factors on the channels. The error is small, but none is 0."""
        factors, stiffness = torch.ones_like(ties[:, 0]), GAIN_DOUBT**-2
        for _ in range(NEWTON_STEPS):
            pulls = ties * factors[:, None] * factors[..., None]
            pulls = pulls * (self._count / (pulls.sum((1, 2), keepdim=True) + TINY))
            logs = _less_median(factors.log())
            slope = pulls.sum(2) - 1 + stiffness * logs.clamp(-0.1, 0.1)
            root = torch.linalg.cholesky_ex(pulls + (1 + stiffness) * torch.eye(self._count)).L
            step = torch.cholesky_solve(slope[..., None], root)[..., 0]
            factors = factors * (-step.clamp(-0.7, 0.7)).exp()
        return factors

    def residuals(self, covariances: Tensor) -> Residuals:
        factors = self._corrections(torch.stack(list(map(self.ties, covariances))))
        filters = (self._filter * each.repeat(LAGS + 1) for each in factors)
        errors = [f @ c.double() @ f.T for f, c in zip(filters, covariances, strict=True)]
        values, vectors = torch.linalg.eigh(torch.stack(errors))
        logs = _less_median(values.clamp_min(1e-9 * values[:, -1:] + TINY).log())
        matrices = (vectors * logs[:, None]) @ vectors.mT
        return Residuals(matrices.flatten(1), -_less_median(factors.log()))


def _less_median(rows: Tensor) -> Tensor:
    return rows - rows.median(1, keepdim=True).values
