"""A convolution with its batch norm, residual and ReLU as one autograd node, on the CPU.

A narrow network's step spends longer on its nodes than in their kernels.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from railkern.ops import convolution
from railkern.ops.fused import FusedOp, Kernels
from railkern.ops.native import kernels
from railkern.ops.training_unit import reference

_OF_CONVOLUTION = 5  # arguments, before those of the norm


def _allocate(*args: Any) -> list[Tensor]:
    y, gain = convolution.allocate(*args), args[_OF_CONVOLUTION]
    return [y, torch.empty_like(gain), torch.empty_like(gain), torch.empty_like(y)]


def _forward(outputs: list[Tensor], *args: Any) -> None:
    kernels.convolution(outputs[-1], *args[:_OF_CONVOLUTION])
    kernels.batch_norm(outputs, outputs[-1], *args[_OF_CONVOLUTION:], True)


def _backward(d_inputs: list[Tensor], d_outputs: Sequence[Any], *args: Any) -> None:
    convolved = d_outputs[-1]
    d_convolved = torch.empty_like(convolved)
    kernels.batch_norm_backward(
        [d_convolved, *d_inputs[2:]], d_outputs, convolved, *args[_OF_CONVOLUTION:], True
    )
    kernels.convolution_backward(d_inputs, [d_convolved], *args[:_OF_CONVOLUTION])


# The arguments of `inference_unit`, and the outputs of `batch_norm`. A last output, the
# convolution's own, is only for the gradient to read.
training_unit = FusedOp(
    "training_unit",
    "Tensor x, Tensor weight, int stride, int padding, bool in_bfloat16, Tensor gain, Tensor bias, "
    "Tensor? residual, Tensor? mean, Tensor? variance, float eps, bool relu",
    "Tensor[]",
    reference=reference.training_unit,
    allocate=_allocate,
    cpu=Kernels(_forward, _backward, may_skip_first=True, keeps_last=True),
    has_triton=False,
)
