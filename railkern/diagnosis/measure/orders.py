"""The rhythm of a machine's knocks, in multiples of its shaft's speed.

A bearing's fault knocks at an order that its geometry fixes, whatever resonances the knocks
excite. So this carries a type of fault to another speed, and to another bearing of that design.
"""

import math

import torch
from torch import Tensor

from railkern.data.recordings import Recording
from railkern.data.windows import cut, longest_stretch, window_starts
from railkern.diagnosis.measure.meters import KNOCK_BANDS, TINY, pooled

LOWEST, HIGHEST, PER_OCTAVE = 0.7, 12.0, 36
FEWEST_TURNS, MOST_TURNS = 8, 64  # in one transform: fewer cannot resolve a line, and more drift
_EDGES = LOWEST * 2 ** (
    torch.arange(int(PER_OCTAVE * math.log2(HIGHEST / LOWEST)) + 1) / PER_OCTAVE
)
ORDERS = (_EDGES[1:] * _EDGES[:-1]).sqrt()
_BANDS = 128  # in which the spectrum is made flat
SHORTEST = 4 * _BANDS


def order_spectrum(recording: Recording) -> Tensor | None:
    """``(bands, orders)``: the envelopes' power, or ``None`` without a speed or enough turns."""
    if not (recording.fs and recording.speed):
        return None
    turn = 60 * recording.fs / recording.speed  # in samples
    wanted = min(longest_stretch(recording), int(MOST_TURNS * turn))
    if wanted < max(FEWEST_TURNS * turn, SHORTEST) or turn < 4 * KNOCK_BANDS * HIGHEST / 2:
        return None
    power, padded = envelope_power(recording, wanted)
    return _on_orders(power, padded / turn)


def envelope_power(recording: Recording, length: int) -> tuple[Tensor, int]:
    """``(bands, lines)`` over windows of that length, and the samples of line 1's cycle."""
    from scipy.fft import next_fast_len

    starts = window_starts(recording, length)
    padded = 2 * _BANDS * next_fast_len(-(-length // (2 * _BANDS)), real=True)
    total = torch.tensor(0.0)
    for batch in starts.split(max(2**21 // (length * len(recording.channels)), 1)):
        total = total + _envelope_power(cut(recording.x, batch, length), padded).sum((0, 1))
    return total / total.mean().clamp_min(TINY), padded


def _envelope_power(x: Tensor, padded: int) -> Tensor:
    """``(n, C, L)`` to ``(n, C, bands, lines)``, a line being one cycle in ``padded`` samples."""
    x = x - x.mean(-1, keepdim=True)
    spectrum = torch.fft.rfft(x / x.abs().amax(-1, keepdim=True).clamp_min(TINY), padded)[..., 1:]
    level = pooled(spectrum.real.square() + spectrum.imag.square(), _BANDS)
    level = level + 1e-3 * level.mean(-1, keepdim=True) + TINY
    flat = (spectrum.unflatten(-1, (_BANDS, -1)) * level.rsqrt()[..., None]).flatten(-2)
    envelope = torch.fft.ifft(flat.unflatten(-1, (KNOCK_BANDS, -1))).abs()
    points = envelope.shape[-1]
    envelope = envelope[..., : points * x.shape[-1] // padded]
    tapered = (envelope - envelope.mean(-1, keepdim=True)) * torch.hann_window(envelope.shape[-1])
    return torch.fft.rfft(tapered, points).abs().square()


def _on_orders(power: Tensor, lines_per_order: float) -> Tensor:
    """The mean between each two edges, from the running sum, so that no line falls between."""
    running = torch.nn.functional.pad(power.double().cumsum(-1), (1, 0))
    places = (_EDGES.double() * lines_per_order + 0.5).clamp_max(power.shape[-1] - 1e-6)
    below = places.long()
    sums = torch.lerp(running[:, below], running[:, below + 1], places - below)
    means = sums.diff() / places.diff().clamp_min(1e-9)
    return torch.where(places.diff() > 0, means, power[:, -8:].mean(-1, keepdim=True)).float()
