"""A convolution with its batch norm, residual and ReLU as one call, for inference on the CPU."""

from typing import Any

from torch import Tensor

from railkern.ops.batch_norm import batch_norm
from railkern.ops.convolution import allocate, convolution
from railkern.ops.fused import FusedOp, Kernels
from railkern.ops.native import kernels


def _reference(
    x: Tensor, weight: Tensor, stride: int, padding: int, rounded: bool, *norm: Any
) -> Tensor:
    return batch_norm(convolution(x, weight, stride, padding, rounded), *norm, True)[0]


def _no_gradient(*_: Any) -> None:
    raise NotImplementedError("inference_unit has no gradient: use convolution and batch_norm")


# The arguments of `convolution`, and then those of `batch_norm` between its first and last.
inference_unit = FusedOp(
    "inference_unit",
    "Tensor x, Tensor weight, int stride, int padding, bool in_bfloat16, Tensor gain, Tensor bias, "
    "Tensor? residual, Tensor mean, Tensor variance, float eps, bool relu",
    reference=_reference,
    allocate=allocate,
    cpu=Kernels(kernels.inference_unit, _no_gradient),
)
