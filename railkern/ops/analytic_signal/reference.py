import torch
from torch import Tensor

from railkern.ops.rows import centre


def analytic_signal(x: Tensor) -> Tensor:
    rows, size = centre(x)
    return torch.complex(x, size * hilbert(rows))


def hilbert(x: Tensor) -> Tensor:
    """Delay every frequency of ``(..., L)`` by a quarter turn, dropping bins 0 and L / 2."""
    if x.numel() == 0:
        return x.clone()
    length = x.shape[-1]
    bins = torch.arange(length // 2 + 1, device=x.device)
    delayed = -1j * torch.fft.rfft(x) * ((bins > 0) & (2 * bins < length))
    return torch.fft.irfft(delayed, length)
