"""Squared distances between normalised, scaled vectors."""

from numbers import Real

from torch import Tensor

from railkern.ops.arguments import (
    align,
    broadcast,
    cast,
    check_device,
    check_floats,
)
from railkern.ops.fused import FusedOp, Kernels
from railkern.ops.native import kernels
from railkern.ops.scaled_distance import reference

_op = FusedOp(
    "scaled_distance",
    "Tensor a, Tensor b, Tensor? a_scale, Tensor? b_scale, Tensor? pair_scale",
    reference=reference.scaled_distance,
    allocate=lambda a, b, *_: a.new_empty(*a.shape[:-1], b.shape[-2]),
    cpu=Kernels(kernels.scaled_distance, kernels.scaled_distance_backward),
)


def scaled_distance(
    a: Tensor,
    b: Tensor,
    *,
    a_scale: Tensor | float | None = None,
    b_scale: Tensor | float | None = None,
    pair_scale: Tensor | float | None = None,
) -> Tensor:
    """``|u(a) / a_scale - u(b) / b_scale|^2 / pair_scale^2`` for every pair of rows.

    ``u(v)`` is ``v / max(|v|, 1e-12)``. Leading axes and scales broadcast; a missing scale is 1.

    Args:
        a: Vectors ``(..., M, D)``.
        b: Vectors ``(..., K, D)``.
        a_scale: ``(..., M)``.
        b_scale: ``(..., K)``.
        pair_scale: ``(..., M, K)``.

    Returns:
        Distances ``(..., M, K)``, never negative.
    """
    check_floats("a", a, ("M", "D"))
    check_floats("b", b, ("K", "D"))
    (rows, features), columns = a.shape[-2:], b.shape[-2]
    if b.shape[-1] != features:
        raise ValueError(
            f"a and b must have as many features, got shapes {tuple(a.shape)} and {tuple(b.shape)}"
        )
    (a, b), result = align("a and b", [a, b])
    batch = a.shape[:-2]
    distance = _op(
        a,
        b,
        _scale("a_scale", a_scale, a, (*batch, rows)),
        _scale("b_scale", b_scale, a, (*batch, columns)),
        _scale("pair_scale", pair_scale, a, (*batch, rows, columns)),
    )
    return cast(distance, result)


def _scale(
    name: str, scale: Tensor | float | None, like: Tensor, shape: tuple[int, ...]
) -> Tensor | None:
    if scale is None:
        return None
    if isinstance(scale, (float, int, Real)):
        return like.new_full(shape, float(scale))
    check_floats(name, scale)
    check_device(name, scale, like.device)
    return broadcast(name, cast(scale, like.dtype), shape)
