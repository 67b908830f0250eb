"""Band-pass filters without phase shift, as a gain for each bin of a row's spectrum."""

import math
from collections.abc import Iterator, Sequence

import torch
from torch import Tensor

from railkern.checks import check_number
from railkern.ops.rows import centre

Bands = Sequence[Sequence[float]]  # each is (low, high) in Hz


def band_gains(x: Tensor, bands: Bands | None, fs: float | None) -> Tensor | None:
    """``(bands, L // 2 + 1)`` for rows ``(..., L)``, with half a cosine centred on each edge."""
    if bands is None:
        return None
    if fs is None or check_number("fs", fs) == 0:
        raise ValueError(f"bands need fs, the samples a second, got {fs}")
    if len(bands) == 0 or not all(hasattr(band, "__len__") and len(band) == 2 for band in bands):
        raise ValueError(f"bands must be a list of (low, high) pairs in Hz, got {bands}")
    length, ramps = x.shape[-1], []
    bins = torch.arange(length // 2 + 1, dtype=x.dtype, device=x.device)
    for band in bands:
        low, high = (check_number("a band's edge", edge) for edge in band)
        if not low < high <= fs / 2:
            raise ValueError(
                f"a band needs low < high <= {fs / 2}, half of fs, got ({low}, {high})"
            )
        first, last = low * length / fs, high * length / fs
        if max(math.ceil(first), 1) > last:
            raise ValueError(
                f"the band ({low}, {high}) is empty: the frequencies of {length} samples are "
                f"{fs / length:.3g} Hz apart"
            )
        rise = 4 * (bins - first) / min(last - first, first) if low else 2 * bins - 1
        fall = 4 * (last - bins) / (last - first)
        ramps.append(rise if high == fs / 2 else rise.minimum(fall))
    return (1 + torch.sin(math.pi / 2 * torch.stack(ramps).clamp(-1, 1))) / 2


def filtered(x: Tensor, gains: Tensor) -> Iterator[Tensor]:
    """``x`` in each band in turn. Where a band holds only rounding, the row is 0."""
    if x.numel() == 0:
        yield from [x] * len(gains)
        return
    rows, size = centre(x)
    spectrum, length = torch.fft.rfft(rows), x.shape[-1]
    power = torch.view_as_real(spectrum.detach()).square().sum(-1)
    for gain in gains.detach():
        silent = (power * gain**2).sum(-1, keepdim=True) <= (torch.finfo(x.dtype).eps * length) ** 2
        yield torch.fft.irfft(spectrum * gain, length) * (size * ~silent)
