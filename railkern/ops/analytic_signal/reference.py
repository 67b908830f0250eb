import torch
from torch import Tensor

from railkern.ops.rows import centre


def analytic_signal(x: Tensor) -> Tensor:
    rows, size = centre(x)
    return torch.complex(x, size * hilbert(rows))


def in_bands(x: Tensor, gains: Tensor) -> Tensor:
    """``(..., C, L)`` to ``(..., bands, C, L)``, with gains ``(bands, L // 2 + 1)``."""
    length = x.shape[-1]
    gains = gains * (1 + (2 * torch.arange(gains.shape[1], device=x.device) < length))
    if x.ndim > 1:
        x, gains = x.unsqueeze(-3), gains.unsqueeze(-2)
    if x.numel() == 0:
        return x * gains[..., :1] * 1j
    return torch.fft.ifft(torch.fft.rfft(x - x.mean(-1, keepdim=True)) * gains, length)


def hilbert(x: Tensor) -> Tensor:
    """Delay every frequency of ``(..., L)`` by a quarter turn, dropping bins 0 and L / 2."""
    if x.numel() == 0:
        return x.clone()
    length = x.shape[-1]
    bins = torch.arange(length // 2 + 1, device=x.device)
    delayed = -1j * torch.fft.rfft(x) * ((bins > 0) & (2 * bins < length))
    return torch.fft.irfft(delayed, length)
