"""Runs stock ``Conv1d`` and ``BatchNorm1d`` layers through the CPU kernels, where it safely can.

Tensors keep the shape ``(B, C, L)``, with channels last in memory from one call to the next.
Under bfloat16 autocast a convolution's products are rounded, but every result is float32.
"""

from typing import Any

import torch
from torch import Tensor, nn

from railkern.nn.stock import is_stock
from railkern.ops.arguments import cast
from railkern.ops.backends import backend_for
from railkern.ops.batch_norm import batch_norm
from railkern.ops.convolution import SUPPORTED, convolution
from railkern.ops.inference_unit import inference_unit
from railkern.ops.training_unit import training_unit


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
    arguments = _norm_arguments(norm, x, residual, relu)
    if arguments is None:
        y = norm(x) if residual is None else norm(x) + residual
        return y.relu() if relu else y
    last = residual is not None or not x.is_contiguous()
    y, mean, variance = batch_norm(x.mT if last else x, *arguments, last)
    _track_statistics(norm, mean, variance, y)
    return y.mT if last else y


def convolve_and_normalize(
    conv: nn.Conv1d, norm: nn.BatchNorm1d, x: Tensor, residual: Tensor | None, relu: bool
) -> Tensor:
    """``normalize`` after ``convolve``, as one op."""
    of_conv = _convolution_arguments(conv, x)
    of_norm = of_conv and conv.bias is None and _norm_arguments(norm, x, residual, relu)
    if not (of_conv and of_norm):
        return normalize(norm, convolve(conv, x), residual, relu)
    if not (norm.training or torch.is_grad_enabled()):
        return inference_unit(*of_conv, *of_norm).mT
    y, mean, variance, _ = training_unit(*of_conv, *of_norm)
    _track_statistics(norm, mean, variance, y)
    return y.mT


def _track_statistics(norm: Any, mean: Tensor, variance: Tensor, y: Tensor) -> None:
    if not norm.training:
        return
    count = y.numel() // mean.numel()
    if count == 1:
        raise ValueError("Expected more than 1 value per channel when training")
    momentum, variance = norm.momentum, variance.detach()
    norm.running_mean.lerp_(mean.detach(), momentum)
    # The second term unbiases the variance, sooner than a product with a Python number would.
    norm.running_var.lerp_(variance, momentum).add_(variance, alpha=momentum / (count - 1))
    norm.num_batches_tracked.add_(1)
    # Checkpointing runs a forward again only as far as the last tensor that is saved for backward.
    # Saving one here keeps the updates above within that run, as they are for a stock norm.
    mean.exp()


def _suits_kernels(x: Tensor, weight: Tensor) -> bool:
    dtype = x.dtype
    is_wide = dtype == weight.dtype and dtype in (torch.float32, torch.float64)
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


def _norm_arguments(
    norm: Any, x: Tensor, residual: Tensor | None, relu: bool
) -> tuple[Any, ...] | None:
    if not is_stock(norm, nn.BatchNorm1d):
        return None
    # Whatever the norm's settings say, any of its tensors may have been set to None.
    weight, bias, mean, variance = norm.weight, norm.bias, norm.running_mean, norm.running_var
    if weight is None or bias is None or mean is None or variance is None:
        return None
    if not _suits_kernels(x, weight):
        return None
    if norm.training:
        is_tracking = norm.track_running_stats and norm.num_batches_tracked is not None
        if not is_tracking or norm.momentum is None:
            return None
        mean = variance = None
    elif torch.is_grad_enabled():
        # A forward in training mode may update these before this one's backward reads them.
        mean, variance = mean.clone(), variance.clone()
    addend = None if residual is None else cast(residual, x.dtype).mT
    return weight, bias, addend, mean, variance, norm.eps, relu
