"""Runs stock ``Conv1d`` and ``BatchNorm1d`` layers through the CPU kernels, where it safely can.

Tensors keep the shape ``(B, C, L)``, with channels last in memory from one call to the next.
Under bfloat16 autocast a convolution's products are rounded, but every result is float32.
"""

from typing import Any

import torch
from torch import Tensor, nn

from railkern.ops.backends import backend_for
from railkern.ops.batch_norm import batch_norm
from railkern.ops.convolution import SUPPORTED, convolution
from railkern.ops.inference_unit import inference_unit


def is_stock(module: nn.Module, kind: type[nn.Module]) -> bool:
    """Whether a kernel may stand in for this module: no subclass or hook has changed it."""
    forward = module._forward_hooks or module._forward_pre_hooks
    backward = module._backward_hooks or module._backward_pre_hooks
    return type(module) is kind and not (forward or backward)


def convolve(conv: nn.Conv1d, x: Tensor) -> Tensor:
    """``conv(x)``"""
    arguments = _convolution_arguments(conv, x)
    if arguments is None:
        return conv(x)
    y = convolution(*arguments)
    return (y if conv.bias is None else y + conv.bias).mT


def convolve_and_pool(conv: nn.Conv1d, x: Tensor) -> Tensor:
    """``max_pool1d(conv(x), 2)``"""
    arguments = _convolution_arguments(conv, x)
    if arguments is None or conv.bias is None:
        return nn.functional.max_pool1d(conv(x), 2)
    # max_pool2d keeps channels last, and leaves half as many values to add the bias to.
    pooled = nn.functional.max_pool2d(convolution(*arguments).mT.unsqueeze(2), (1, 2))
    return pooled.squeeze(2) + conv.bias[:, None]


def normalize(norm: Any, x: Tensor, residual: Tensor | None = None, relu: bool = True) -> Tensor:
    """``relu(norm(x) + residual)``"""
    count = x.shape[0] * x.shape[2]
    if not (_is_usual_norm(norm) and count > 1 and _suits_kernels(x, norm.weight)):
        y = norm(x) if residual is None else norm(x) + residual
        return y.relu() if relu else y
    last = residual is not None or not x.is_contiguous()
    y, mean, variance = batch_norm(
        x.mT if last else x, *_norm_arguments(norm, x.dtype, residual, relu), last
    )
    if norm.training:
        norm.running_mean.lerp_(mean.detach(), norm.momentum)
        norm.running_var.lerp_(variance.detach() * (count / (count - 1)), norm.momentum)
        norm.num_batches_tracked.add_(1)
    return y.mT if last else y


def convolve_and_normalize(
    conv: nn.Conv1d, norm: nn.BatchNorm1d, x: Tensor, residual: Tensor | None, relu: bool
) -> Tensor:
    """``normalize`` after ``convolve``: for inference, as one call that makes one tensor."""
    is_inference = not (norm.training or torch.is_grad_enabled()) and _is_usual_norm(norm)
    if is_inference and conv.bias is None and (arguments := _convolution_arguments(conv, x)):
        return inference_unit(*arguments, *_norm_arguments(norm, x.dtype, residual, relu)).mT
    return normalize(norm, convolve(conv, x), residual, relu)


def _suits_kernels(x: Tensor, weight: Tensor) -> bool:
    is_wide = x.dtype == weight.dtype and x.dtype in (torch.float32, torch.float64)
    return is_wide and backend_for(x.device) == "cpp" and x.numel() > 0


def _convolution_arguments(conv: nn.Conv1d, x: Tensor) -> tuple[Any, ...] | None:
    if not is_stock(conv, nn.Conv1d):
        return None
    weight, stride, padding = conv.weight, conv.stride[0], conv.padding[0]
    if not (
        (conv.groups, conv.dilation, conv.padding_mode) == (1, (1,), "zeros")
        and (conv.kernel_size[0], stride) in SUPPORTED
        and isinstance(padding, int)
        and _suits_kernels(x, weight)
    ):
        return None
    rounded = torch.is_autocast_enabled("cpu") and torch.get_autocast_dtype("cpu") == torch.bfloat16
    return x.mT.contiguous(), weight, stride, padding, rounded


def _is_usual_norm(norm: nn.BatchNorm1d) -> bool:
    return (
        is_stock(norm, nn.BatchNorm1d)
        and norm.affine
        and norm.track_running_stats
        and norm.momentum is not None
    )


def _norm_arguments(
    norm: nn.BatchNorm1d, dtype: torch.dtype, residual: Tensor | None, relu: bool
) -> tuple[Any, ...]:
    given = (None, None) if norm.training else (norm.running_mean, norm.running_var)
    addend = None if residual is None else residual.to(dtype).mT
    return norm.weight, norm.bias, addend, *given, norm.eps, relu
