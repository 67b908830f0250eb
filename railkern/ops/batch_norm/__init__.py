"""Batch norm, a residual and a ReLU as one op on the CPU."""

import torch
from torch import Tensor

from railkern.ops.fused import FusedOp, Kernels
from railkern.ops.native import kernels


def _reference(
    x: Tensor,
    weight: Tensor,
    bias: Tensor,
    residual: Tensor | None,
    mean: Tensor | None,
    variance: Tensor | None,
    eps: float,
    relu: bool,
    channels_last: bool,
) -> list[Tensor]:
    if not channels_last:
        residual = None if residual is None else residual.mT
        y, *statistics = _reference(x.mT, weight, bias, residual, mean, variance, eps, relu, True)
        return [y.mT, *statistics]
    if mean is None or variance is None:
        variance, mean = torch.var_mean(x.flatten(0, -2), 0, correction=0)
    y = (x - mean) * (variance + eps).rsqrt() * weight + bias
    y = y if residual is None else y + residual
    return [y.relu() if relu else y, mean.detach().clone(), variance.detach().clone()]


# (B, L, C) or (B, C, L) to the result, and the mean and variance (C,): those given, or those of x.
# Neither the given nor the returned statistics carry gradients.
batch_norm = FusedOp(
    "batch_norm",
    "Tensor x, Tensor weight, Tensor bias, Tensor? residual, Tensor? mean, Tensor? variance, "
    "float eps, bool relu, bool channels_last",
    "Tensor[]",
    reference=_reference,
    allocate=lambda x, weight, *_: [
        x.new_empty(*x.shape),
        torch.empty_like(weight),
        torch.empty_like(weight),
    ],
    cpu=Kernels(kernels.batch_norm, kernels.batch_norm_backward),
)
