from torch import Tensor

from railkern.ops.batch_norm.reference import batch_norm
from railkern.ops.convolution.reference import convolution


def training_unit(
    x: Tensor,
    weight: Tensor,
    stride: int,
    padding: int,
    in_bfloat16: bool,
    gain: Tensor,
    bias: Tensor,
    residual: Tensor | None,
    mean: Tensor | None,
    variance: Tensor | None,
    eps: float,
    relu: bool,
) -> list[Tensor]:
    y = convolution(x, weight, stride, padding, in_bfloat16)
    return [*batch_norm(y, gain, bias, residual, mean, variance, eps, relu, True), y.detach()]
