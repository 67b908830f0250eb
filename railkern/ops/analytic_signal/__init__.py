"""The analytic signal: a row plus i times its Hilbert transform."""

import torch
from torch import Tensor

from railkern.ops.analytic_signal import reference
from railkern.ops.arguments import cast, check_signal, precision
from railkern.ops.bands import Bands, band_gains
from railkern.ops.fused import FusedOp, Kernels
from railkern.ops.native import kernels

_COMPLEX = {torch.float32: torch.complex64, torch.float64: torch.complex128}

_op = FusedOp(
    "analytic_signal",
    "Tensor x",
    reference=reference.analytic_signal,
    allocate=lambda x: x.new_empty(*x.shape, dtype=_COMPLEX[x.dtype]),
    cpu=Kernels(kernels.analytic_signal, kernels.analytic_signal_backward),
)


def analytic_signal(x: Tensor, *, bands: Bands | None = None, fs: float | None = None) -> Tensor:
    """The analytic signal of each row, as ``scipy.signal.hilbert`` gives it.

    Args:
        x: Signals ``(..., time)``.
        bands: ``(low, high)`` pairs in Hz, to filter ``x`` into first.
        fs: The samples a second, for ``bands``.

    Returns:
        A tensor ``(..., time)`` whose real part is ``x``: complex128 for float64, else complex64.
        With ``bands``, it is ``(..., bands, channels, time)``, or ``(bands, time)`` for one row.
    """
    check_signal(x)
    compute, _ = precision(x)
    x = cast(x, compute)
    gains = band_gains(x, bands, fs)
    z: Tensor = _op(x) if gains is None else reference.in_bands(x, gains)
    return z
