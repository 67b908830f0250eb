"""Each measure is a function of one row ``a`` and all rows ``b``, as planes ``(P, ..., C, L)``."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from railkern.ops import internals
from railkern.ops.analytic_signal.reference import hilbert
from railkern.ops.bands import filtered
from railkern.ops.rows import centre, polar, root, spread

ROUNDING = 100  # what is under this many epsilons of a signal's size counts as nothing


def synchrony(x: Tensor, weight: float, locking: bool) -> Tensor:
    """The phase-locking value if ``locking``, else envelope and phase mixed by ``weight``."""
    return _pair_matrix(_analytic(x), "plv" if locking else "composite", weight, True)


def band_synchrony(
    x: Tensor, gains: Tensor | None, measure: str, weight: float, diagonal: bool
) -> Tensor:
    """``(..., bands, C, C)``. With no gains, the rows hold real and imaginary parts in turn."""
    if gains is None:
        x = x / x.detach().abs().amax(-1, keepdim=True).clamp_min(torch.finfo(x.dtype).tiny)
        bands = iter([torch.stack([x[..., ::2], x[..., 1::2]])])
    else:
        bands = map(_analytic, filtered(x, gains))
    return torch.stack([_pair_matrix(z, measure, weight, diagonal) for z in bands], -3)


def _analytic(x: Tensor) -> Tensor:
    rows, _ = centre(x)
    return torch.stack([rows, hilbert(rows)])


def _pair_matrix(z: Tensor, measure: str, weight: float, diagonal: bool) -> Tensor:
    """The real and imaginary parts ``(2, ..., C, L)`` of analytic signals to ``(..., C, C)``."""
    if z.shape[-2] == 0:
        return z[0] @ z[0].mT
    size = root(z.square().sum(0).mean(-1, keepdim=True))
    live, size = size != 0, size.masked_fill(size == 0, 1)
    envelope, phasor = polar(torch.complex(z[0], z[1]))
    phasor = phasor.movedim(-1, 0).contiguous() * live
    if measure in _ON_SCALED_ROWS:
        matrix = _each_row(_ON_SCALED_ROWS[measure], z / size)
    elif measure == "plv":
        matrix = _each_row(_coherence, phasor)
    elif measure == "orthogonal_envelope":
        planes = torch.stack([*phasor, envelope / size, _shape(envelope)])
        matrix = _each_row(_orthogonal_envelope, planes)
        matrix = (matrix + matrix.mT) / 2
    else:
        matrix = z.new_zeros(())
        if weight > 0:
            matrix = weight * _each_row(lambda a, b: (a * b).mean(-1), _shape(envelope))
        if weight < 1:
            matrix = matrix + (1 - weight) * _each_row(_phase, phasor) * (live & live.mT)
    own = torch.eye(z.shape[-2], dtype=torch.bool, device=z.device)
    return torch.where(own, int(diagonal), matrix)


def _rounding(like: Tensor) -> float:
    return ROUNDING * torch.finfo(like.dtype).eps


def _shape(envelope: Tensor) -> Tensor:
    mean, std = envelope.mean(-1, keepdim=True), spread(envelope)
    flat = std <= _rounding(envelope) * mean
    return (envelope - mean) * ~flat / torch.where(flat, 1, std)


def _lead(a: Tensor, b: Tensor) -> Tensor:
    """The imaginary part of a times b's conjugate."""
    return a[1] * b[0] - a[0] * b[1]


def _coherence(a: Tensor, b: Tensor) -> Tensor:
    return torch.complex((a[0] * b[0] + a[1] * b[1]).mean(-1), _lead(a, b).mean(-1)).abs()


def _phase(a: Tensor, b: Tensor) -> Tensor:
    sine = _lead(a, b).abs()
    # Equal phases sit on the kink of |sin|, where rounding must not pick a side for the gradient.
    return 1 - sine.masked_fill(sine <= 2 * torch.finfo(sine.dtype).eps, 0).mean(-1)


def _phase_lag(a: Tensor, b: Tensor, weighted: bool) -> Tensor:
    lead = _lead(a, b)
    whole = lead.abs().mean(-1)
    copies = whole <= _rounding(whole)
    if weighted:
        return lead.mean(-1).abs() * ~copies / whole.masked_fill(copies, 1)
    return lead.sign().mean(-1).abs() * ~copies + 0 * whole  # the sign of NaN is 0


def _orthogonal_envelope(a: Tensor, b: Tensor) -> Tensor:
    part = _lead(a, b).abs() * a[2]
    std, rounding = spread(part)[..., 0], _rounding(part)
    flat = std**2 <= rounding * (part.square().mean(-1) + rounding)
    return (part * b[3]).mean(-1).abs() * ~flat / std.masked_fill(flat, 1)


_ON_SCALED_ROWS: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "coherence": _coherence,
    "imaginary_coherence": lambda a, b: _lead(a, b).mean(-1).abs(),
    "pli": partial(_phase_lag, weighted=False),
    "wpli": partial(_phase_lag, weighted=True),
}


def _each_row(measure: Callable[[Tensor, Tensor], Tensor], planes: Tensor) -> Tensor:
    """A channel at a time, so that no C x C x L tensor is made, or kept for the gradient.

    A float32 matrix product would lose four digits over a million samples.
    """
    is_traced = torch.compiler.is_compiling() or internals.is_transformed([planes])
    if planes.requires_grad and not is_traced:
        measure = partial(checkpoint, measure, use_reentrant=False, preserve_rng_state=False)
    return torch.stack([measure(row, planes) for row in planes.split(1, -2)], -2)
