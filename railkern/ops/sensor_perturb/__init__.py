"""Sensor-wise perturbation of a signal's strongest frequencies."""

from numbers import Integral

import torch
from torch import Tensor

from railkern.checks import check_number, describe
from railkern.ops.arguments import cast, check_signal, precision
from railkern.ops.fused import FusedOp, Kernels
from railkern.ops.native import kernels
from railkern.ops.sensor_perturb import philox, reference

_op = FusedOp(
    "sensor_perturb",
    "Tensor x, Tensor seed, float threshold, float strength, float noise",
    reference=reference.sensor_perturb,
    allocate=lambda x, *_: x.new_empty(*x.shape),
    cpu=Kernels(kernels.sensor_perturb, kernels.sensor_perturb_backward),
    floats_vary=True,
)


def sensor_perturb(
    x: Tensor,
    *,
    threshold: float = 0.3,
    strength: float = 1.0,
    noise: float = 0.1,
    seed: int | Tensor | None = None,
) -> Tensor:
    """Randomly change the amplitudes of each row's strongest frequencies, and add white noise.

    Phases and the row's mean are kept. A constant row comes back unchanged.

    Args:
        x: Signals ``(..., time)``. Every row gets its own draws.
        threshold: Bins at or above this share of the row's largest amplitude are changed.
        strength: Std of the change, in units of the std of the row's amplitudes.
        noise: Std of the white noise, in units of the row's std.
        seed: An integer, or a tensor that holds one. By default, torch's generator draws it.

    Returns:
        A tensor like ``x``.
    """
    check_signal(x)
    settings = check_settings(threshold, strength, noise)
    compute, result = precision(x)
    return cast(_op(cast(x, compute), _seed_tensor(seed, x.device), *settings), result)


def perturb_some(x: Tensor, p: float, *, seed: int | Tensor | None, **settings: float) -> Tensor:
    """Each window ``(channels, time)`` is perturbed with chance ``p``, which the seed decides."""
    if p == 1:
        return sensor_perturb(x, seed=seed, **settings)
    check_signal(x)
    seed = _seed_tensor(seed, x.device)
    windows = x[..., :1, :1] if x.ndim > 1 else x[:1]
    draws = philox.uniform_like(windows, seed, reference.WINDOW_STREAM)
    return torch.where(draws < p, sensor_perturb(x, seed=seed, **settings), x)


def check_settings(threshold: float, strength: float, noise: float) -> tuple[float, float, float]:
    return (
        check_number("threshold", threshold, high=1),
        check_number("strength", strength),
        check_number("noise", noise),
    )


def _seed_tensor(seed: int | Tensor | None, device: torch.device) -> Tensor:
    if seed is None:
        return torch.randint(2**63 - 1, (), device=device)
    if isinstance(seed, Tensor):
        if seed.numel() == 1 and not (seed.is_floating_point() or seed.is_complex()):
            return seed.reshape(()).to(device, torch.int64)
    elif isinstance(seed, (int, Integral)):
        seed = int(seed)
        if not -(2**63) <= seed < 2**64:
            raise ValueError(f"seed must fit in 64 bits, got {seed}")
        signed = seed - 2**64 if seed >= 2**63 else seed
        return torch.full((), signed, dtype=torch.int64, device=device)
    raise TypeError(f"seed must be an integer or a tensor of one integer, got {describe(seed)}")
