"""The learned scale g on tiles. Kernels use its gain, 1 / g."""

import triton
import triton.language as tl

from railkern.ops.gpu.tiles import Matrix, span
from railkern.ops.soft_kmeans.scales import ScaleWeights
from railkern.ops.soft_kmeans.triton.layout import PAIR, Episode, Path


@triton.jit
def first_layer(
    data: tl.tensor, e: Episode, p: Path, FOR_PROTOTYPES: tl.constexpr, METRIC: tl.constexpr
) -> Matrix:
    """``(H, D)``: the hidden weights, or their gradient, that meet a query or a prototype."""
    HALVES: tl.constexpr = 2 if METRIC == PAIR else 1
    skip = p.features * (HALVES - 1) * FOR_PROTOTYPES
    return Matrix(data + skip, e.size.hidden, p.features, HALVES * p.features, 1)


@triton.jit
def by_unit(data: tl.tensor, e: Episode, HIDDEN: tl.constexpr) -> tl.tensor:
    h = span(0, HIDDEN)
    return tl.load(data + h, h < e.size.hidden, 0)[None, :]


@triton.jit
def _gate(scale: ScaleWeights, e: Episode, hidden: tl.tensor) -> tl.tensor:
    units = tl.where(hidden < 0, 0, hidden) * by_unit(scale.output_weight, e, hidden.shape[1])
    return 1 / (1 + tl.exp(-tl.sum(units, 1) - tl.load(scale.output_bias)))


@triton.jit
def gains(scale: ScaleWeights, e: Episode, hidden: tl.tensor) -> tl.tensor:
    """Pre-activations ``(rows, H)`` to gains ``(rows,)``."""
    return 1 / (
        tl.exp(tl.load(scale.alpha)) * _gate(scale, e, hidden) + tl.exp(tl.load(scale.beta))
    )


@triton.jit
def pull_back_gains(
    scale: ScaleWeights, e: Episode, hidden: tl.tensor, d_log_gain: tl.tensor
) -> tuple[tl.tensor, tl.tensor]:
    """The gradient of the pre-activations, and ``(4, H)`` of the small weights over these rows.

    Its rows are the hidden bias, the output weight, then output bias, alpha and beta, then zeros.
    """
    HIDDEN: tl.constexpr = hidden.shape[1]
    gate, reach, floor = (
        _gate(scale, e, hidden),
        tl.exp(tl.load(scale.alpha)),
        tl.exp(tl.load(scale.beta)),
    )
    d_g = -d_log_gain / (reach * gate + floor)
    d_logit = d_g * reach * gate * (1 - gate)
    passed = tl.where(hidden > 0, d_logit[:, None], 0)
    d_hidden = passed * by_unit(scale.output_weight, e, HIDDEN)

    h, row = span(0, HIDDEN)[None, :], span(0, 4)[:, None]
    scalars = tl.where(
        h == 0, tl.sum(d_logit), tl.where(h == 1, tl.sum(d_g * reach * gate), tl.sum(d_g * floor))
    )
    small = tl.where(row == 1, tl.sum(passed * hidden, 0)[None, :], tl.where(row == 2, scalars, 0))
    return d_hidden, tl.where(row == 0, tl.sum(d_hidden, 0)[None, :], small)
