"""A front end for many coupled sensors: what their past and each other cannot explain.

A linear machine with few inputs ties its sensors together, so that nearly all of each signal
follows from the others. A fault breaks one tie. The change to any spectrum is tiny, but the
prediction's error grows along one direction.
"""

from typing import Self

import torch
from torch import Tensor, nn

from railkern.checks import check_count
from railkern.ops.arguments import cast
from railkern.ops.filter_bank import filter_bank
from railkern.ops.lagged_dots import lagged_dots

RIDGE = 1e-8  # keeps dead and duplicate channels finite


class Whiten(nn.Module):
    """The error of a linear prediction of each sample from the ``lags`` before it, decorrelated.

    Maps ``(B, C, L)`` to ``(B, C, L - lags)``. On data like the training data, the result is white
    with unit variance, and each channel is as like its input as that allows. Inputs should be of
    about unit size, as :class:`Standardize` gives them.
    """

    weight: Tensor

    def __init__(self, channels: int, lags: int = 12) -> None:
        super().__init__()
        self.lags = check_count("lags", lags, low=0)
        self.register_buffer("weight", nn.functional.pad(torch.eye(channels)[..., None], (lags, 0)))

    def fit(self, windows: Tensor) -> Self:
        """Fit the prediction by least squares to training windows ``(B, C, L)``."""
        self._check(windows)
        channels, unknowns = windows.shape[1], self.weight[0].numel()
        count = len(windows) * (windows.shape[-1] - self.lags)
        if count < 2 * unknowns:
            raise ValueError(
                f"{self.lags} lags of {channels} channels need {2 * unknowns} samples, got {count}"
            )
        weight = error_filter(lagged_products(windows, self.lags) / count, channels)
        self.weight.copy_(weight.view(channels, -1, channels).mT)
        return self

    def forward(self, x: Tensor) -> Tensor:
        self._check(x)
        # The terms cancel to a thousandth of their size, which neither half precision nor a GPU's
        # TF32 convolutions could resolve.
        wide = torch.float64 if x.is_cuda else torch.promote_types(x.dtype, torch.float32)
        return cast(filter_bank(cast(x, wide), cast(self.weight, wide)), x.dtype)

    def _check(self, x: Tensor) -> None:
        if x.ndim != 3 or x.shape[1] != len(self.weight) or x.shape[2] <= self.lags:
            raise ValueError(
                f"x must have shape (B, {len(self.weight)}, L) with L above {self.lags}, "
                f"got {tuple(x.shape)}"
            )

    def extra_repr(self) -> str:
        return f"channels={len(self.weight)}, lags={self.lags}"


def error_filter(covariance: Tensor, channels: int) -> Tensor:
    """``(C, (lags + 1) C)``: from runs of samples with this covariance to white errors."""
    # These rows of the precision are the error filter, times the error's own precision.
    ridge = RIDGE * torch.eye(len(covariance), dtype=covariance.dtype, device=covariance.device)
    present = torch.linalg.inv(covariance + ridge)[-channels:]
    values, vectors = torch.linalg.eigh(present[:, -channels:])
    return (vectors * values.rsqrt()) @ vectors.T @ present


def lagged_products(windows: Tensor, lags: int) -> Tensor:
    """The sum of ``outer(r, r)`` over runs r of ``lags + 1`` samples, each of every channel."""
    channels, runs = windows.shape[1], windows.shape[2] - lags
    sums = windows.new_zeros(lags + 1, lags + 1, channels, channels, dtype=torch.float64)
    for batch in windows.split(32):
        sums[:, 0] += lagged_dots(batch.double(), lags)
    # One sample later, the same sum has lost a term at its start and gained one at its end.
    start, end = windows[..., :lags].double(), windows[..., runs:].double()
    change = torch.einsum("bci,bdj->ijcd", end, end) - torch.einsum("bci,bdj->ijcd", start, start)
    sums[0, 1:] = sums[1:, 0].mT
    for lag in range(lags):
        sums[lag + 1, 1:] = sums[lag, :-1] + change[lag]
    return sums.transpose(1, 2).reshape((lags + 1) * channels, -1)


class Correlation(nn.Module):
    """``(..., C, L)`` to ``(..., C, C)``: correlations, with log powers on the diagonal.

    For white noise of unit variance every entry is near 0, and all scatter alike.
    """

    def forward(self, x: Tensor) -> Tensor:
        covariance = x @ x.mT / x.shape[-1]
        identity = torch.eye(x.shape[-2], dtype=x.dtype, device=x.device)
        power = (covariance * identity).sum(-1, keepdim=True) + 1e-6
        correlation = covariance * power.rsqrt() * power.rsqrt().mT
        return torch.where(identity > 0, 0.5**0.5 * power.log(), correlation)
