"""All groups of ``UnevenGroupConv1d`` in one call."""

from collections.abc import Sequence

import torch
from torch import Tensor

from railkern.ops.fused import FusedOp, Kernels
from railkern.ops.native import kernels


def group_table(inputs: Sequence[int], outputs: Sequence[int], taps: int) -> list[list[int]]:
    """For each group: its first input, inputs, first output, outputs and first weight."""
    table, first_input, first_output, first_weight = [], 0, 0, 0
    for channels, filters in zip(inputs, outputs, strict=True):
        table.append([first_input, channels, first_output, filters, first_weight])
        first_input, first_output = first_input + channels, first_output + filters
        first_weight += filters * channels * taps
    return table


def _reference(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    order: Tensor,
    table: Tensor,
    outputs: int,
    taps: int,
    stride: int,
    padding: int,
    dilation: int,
    widest: int,
) -> Tensor:
    parts = []
    for first_input, channels, _, filters, first_weight in table.tolist():
        own = weight.narrow(0, first_weight, filters * channels * taps).view(
            filters, channels, taps
        )
        rows = x.index_select(1, order.narrow(0, first_input, channels))
        parts.append(torch.nn.functional.conv1d(rows, own, None, stride, padding, dilation))
    return torch.cat(parts, 1) if bias is None else torch.cat(parts, 1) + bias[:, None]


def _allocate(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    order: Tensor,
    table: Tensor,
    outputs: int,
    taps: int,
    stride: int,
    padding: int,
    dilation: int,
    widest: int,
) -> Tensor:
    length = (x.shape[2] + 2 * padding - dilation * (taps - 1) - 1) // stride + 1
    return x.new_empty(x.shape[0], outputs, length)


# (B, C, L) to (B, outputs, L'). `weight` is each group's, flattened in turn, and `order` their
# channels. `widest` is the most inputs or outputs that a group has.
group_convolution = FusedOp(
    "group_convolution",
    "Tensor x, Tensor weight, Tensor? bias, Tensor order, Tensor table, int outputs, int taps, "
    "int stride, int padding, int dilation, int widest",
    reference=_reference,
    allocate=_allocate,
    cpu=Kernels(kernels.group_convolution, kernels.group_convolution_backward, may_skip_first=True),
)
