"""Synchrony between every pair of channels."""

from typing import Literal, get_args

import torch
from torch import Tensor

from railkern.checks import check_choice, check_number
from railkern.ops.arguments import cast, check_signal, precision
from railkern.ops.backends import backend_for
from railkern.ops.bands import Bands, band_gains, filtered
from railkern.ops.fused import FusedOp, Kernels
from railkern.ops.native import kernels
from railkern.ops.synchrony import reference

Basic = Literal["composite", "envelope", "phase", "plv"]  # these have kernels of their own
Lagged = Literal["pli", "wpli", "imaginary_coherence", "orthogonal_envelope"]
Measure = Literal[Basic, "coherence", Lagged]
BASIC, LAGGED, MEASURES = get_args(Basic), get_args(Lagged), get_args(Measure)

_op = FusedOp(
    "synchrony",
    "Tensor x, float weight, bool locking",
    reference=reference.synchrony,
    allocate=lambda x, *_: x.new_empty(*x.shape[:-1], x.shape[-2]),
    cpu=Kernels(kernels.synchrony, kernels.synchrony_backward),
    floats_vary=True,
)
_band_op = FusedOp(
    "band_synchrony",
    "Tensor x, Tensor? gains, str measure, float weight, bool diagonal",
    reference=reference.band_synchrony,
    allocate=lambda x, gains, *_: x.new_empty(
        *x.shape[:-2], 1 if gains is None else gains.shape[0], x.shape[-2], x.shape[-2]
    ),
    cpu=Kernels(kernels.band_synchrony, kernels.band_synchrony_backward),
    has_triton=False,
    floats_vary=True,
)


def synchrony(
    x: Tensor,
    measure: Measure = "composite",
    *,
    weight: float = 0.5,
    bands: Bands | None = None,
    fs: float | None = None,
) -> Tensor:
    """How closely each pair of channels moves together, from their mean-free analytic signals z.

    Args:
        x: Signals ``(..., channels, time)``. Complex ones are taken for z, as they are.
        measure: With p the phase, s = ``z_i conj(z_j)``, and means taken over time:

            - ``"envelope"``: the Pearson correlation of the two envelopes.
            - ``"phase"``: the mean of ``1 - |sin(p_i - p_j)|``.
            - ``"composite"``: ``weight * envelope + (1 - weight) * phase``.
            - ``"plv"``: the phase-locking value, ``|mean of exp(i (p_i - p_j))|``.
            - ``"coherence"``: ``|mean s|`` over the root of the two powers.
            - ``"imaginary_coherence"``: the same of ``|Im mean s|``.
            - ``"pli"``: the phase lag index, ``|mean sign Im s|``. Its gradient is zero.
            - ``"wpli"``: its weighted form, ``|mean Im s| / mean |Im s|``.
            - ``"orthogonal_envelope"``: the envelopes' correlation, without the part in phase.
        weight: The envelope's share of the composite measure, from 0 to 1.
        bands: ``(low, high)`` pairs in Hz. Real signals are then measured in each band.
        fs: The samples a second, for ``bands``.

    Returns:
        Symmetric matrices ``(..., channels, channels)``, or ``(..., bands, channels, channels)``.
        The diagonal is 1, or 0 for the last four measures. A constant channel scores 0.
    """
    if is_complex := isinstance(x, Tensor) and x.is_complex() and x.ndim > 0:
        x = torch.view_as_real(x.resolve_conj()).flatten(-2)
    check_signal(x, ("channels", "time"))
    check_choice("measure", measure, MEASURES)
    if is_complex and bands is not None:
        raise ValueError("complex x is taken to be filtered already, so it takes no bands")
    weight = check_number("weight", weight, high=1)
    if measure != "composite":
        weight = 1.0 if measure == "envelope" else 0.0
    compute, result = precision(x)
    x = cast(x, compute)
    gains = band_gains(x, bands, fs)
    if measure in BASIC and not is_complex:
        if gains is None:
            return cast(_op(x, weight, measure == "plv"), result)
        if backend_for(x.device) == "triton":
            matrices = [_op(band, weight, measure == "plv") for band in filtered(x, gains)]
            return cast(torch.stack(matrices, -3), result)
    if gains is None and not is_complex:
        gains = torch.arange(x.shape[-1] // 2 + 1, dtype=compute, device=x.device)[None].sign()
    found = _band_op(x, gains, measure, weight, measure not in LAGGED)
    return cast(found.squeeze(-3) if bands is None else found, result)
