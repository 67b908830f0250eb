from collections.abc import Callable

import torch
from torch import Tensor

from railkern.ops.analytic_signal.reference import hilbert
from railkern.ops.rows import centre, spread

FLAT_ENVELOPE = 100  # an envelope whose std is under this many epsilons of its mean is rounding


def synchrony(x: Tensor, weight: float, locking: bool) -> Tensor:
    """The phase-locking value if ``locking``, else envelope and phase mixed by ``weight``."""
    channels = x.shape[-2]
    if channels == 0:
        return x @ x.mT
    rows, _ = centre(x)
    z = torch.complex(rows, hilbert(rows))
    live = (rows != 0).any(-1, keepdim=True)
    phasor = torch.where(z == 0, 1, z.sgn()) * live

    if locking:
        matrix = _pair_means(lambda a, b: a * b.conj(), phasor).abs()
    else:
        matrix = x.new_zeros(())
        if weight > 0:
            matrix = matrix + weight * _envelope_correlation(z.abs())
        if weight < 1:
            matrix = matrix + (1 - weight) * (1 - _pair_means(_sine_of_gap, phasor)) * (
                live & live.mT
            )
    return torch.where(torch.eye(channels, dtype=torch.bool, device=x.device), 1, matrix)


def _envelope_correlation(envelope: Tensor) -> Tensor:
    mean, std = envelope.mean(-1, keepdim=True), spread(envelope)
    flat = std <= FLAT_ENVELOPE * torch.finfo(envelope.dtype).eps * mean
    return _pair_means(torch.mul, (envelope - mean) * ~flat / torch.where(flat, 1, std))


def _sine_of_gap(a: Tensor, b: Tensor) -> Tensor:
    sine = (a.imag * b.real - a.real * b.imag).abs()
    # Equal phases sit on the kink of |sin|, where rounding must not pick a side for the gradient.
    return sine.masked_fill(sine <= 2 * torch.finfo(sine.dtype).eps, 0)


def _pair_means(term: Callable[[Tensor, Tensor], Tensor], rows: Tensor) -> Tensor:
    """``(..., C, L)`` to ``(..., C, C)``: the mean over time of ``term`` for each pair of rows.

    A channel at a time, so that no C x C x L tensor is made. A float32 matrix product would lose
    four digits over a million samples.
    """
    return torch.stack([term(row, rows).mean(-1) for row in rows.split(1, -2)], -2)
