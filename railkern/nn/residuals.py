"""A front end for many coupled sensors: what their past and each other cannot explain.

A linear machine with few inputs ties its sensors together, so that nearly all of each signal
follows from the others. A fault breaks one tie. The change to any spectrum is tiny, but the
prediction's error grows along one direction.
"""

from contextlib import nullcontext
from typing import Self

import torch
from torch import Tensor, nn

from railkern.ops.arguments import check_count, is_autocasting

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
        covariance = RIDGE * torch.eye(unknowns, dtype=torch.float64, device=windows.device)
        for batch in windows.split(32):
            # Rows hold every channel at the earliest lag, and so on up to the present.
            rows = (
                batch.double()
                .unfold(-1, self.lags + 1, 1)
                .permute(0, 2, 3, 1)
                .reshape(-1, unknowns)
            )
            covariance.addmm_(rows.T, rows, alpha=1 / count)
        # These rows of the precision are the error filter, times the error's own precision.
        present = torch.linalg.inv(covariance)[-channels:]
        values, vectors = torch.linalg.eigh(present[:, -channels:])
        weight = (vectors * values.rsqrt()) @ vectors.T @ present
        self.weight.copy_(weight.view(channels, -1, channels).mT)
        return self

    def forward(self, x: Tensor) -> Tensor:
        self._check(x)
        # The terms cancel to a thousandth of their size, which neither half precision nor a GPU's
        # TF32 convolutions could resolve.
        wide = torch.float64 if x.is_cuda else torch.promote_types(x.dtype, torch.float32)
        with torch.autocast(x.device.type, enabled=False) if is_autocasting(x) else nullcontext():
            return nn.functional.conv1d(x.to(wide), self.weight.to(wide)).to(x.dtype)

    def _check(self, x: Tensor) -> None:
        if x.ndim != 3 or x.shape[1] != len(self.weight) or x.shape[2] <= self.lags:
            raise ValueError(
                f"x must have shape (B, {len(self.weight)}, L) with L above {self.lags}, "
                f"got {tuple(x.shape)}"
            )

    def extra_repr(self) -> str:
        return f"channels={len(self.weight)}, lags={self.lags}"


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
