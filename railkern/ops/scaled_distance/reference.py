from torch import Tensor
from torch.nn.functional import normalize


def scaled_distance(
    a: Tensor,
    b: Tensor,
    a_scale: Tensor | None = None,
    b_scale: Tensor | None = None,
    pair_scale: Tensor | None = None,
) -> Tensor:
    a, b = normalize(a, dim=-1, eps=1e-12), normalize(b, dim=-1, eps=1e-12)
    if a_scale is not None:
        a = a / a_scale[..., None]
    if b_scale is not None:
        b = b / b_scale[..., None]
    distance = squared_distance(a, b)
    return distance if pair_scale is None else distance / pair_scale.square()


def squared_distance(a: Tensor, b: Tensor) -> Tensor:
    """``(..., M, D)`` and ``(..., K, D)`` to ``(..., M, K)``."""
    return (a[..., :, None, :] - b[..., None, :, :]).square().sum(-1)
