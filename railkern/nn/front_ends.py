"""What a window goes through before the backbone."""

import math
from typing import Self

import torch
from torch import Tensor, nn


class Standardize(nn.Module):
    """Removes each row's mean, and divides each channel by its std in the training data.

    A window keeps its level relative to the others, which is often what marks a fault.
    """

    std: Tensor

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.register_buffer("std", torch.ones(channels, 1))

    def fit(self, windows: Tensor) -> Self:
        """Take each channel's std from training windows ``(B, C, L)``."""
        std = windows.double().var(-1, correction=0).mean(0).sqrt()[:, None]
        self.std.copy_(torch.where(std > 0, std, 1))
        return self

    def forward(self, x: Tensor) -> Tensor:
        """``(..., C, L)`` to the same shape."""
        if x.ndim < 2 or x.shape[-2] != len(self.std):
            raise ValueError(f"x must have shape (..., {len(self.std)}, L), got {tuple(x.shape)}")
        return (x - x.mean(-1, keepdim=True)) / self.std


class LogSpectrum(nn.Module):
    """``log(|rfft(taper * x)| + floor)``: ``(..., L)`` to ``(..., L // 2 + 1)``.

    The taper is half a sine wave, which wastes less of a short window than Hann's does. The floor
    suits channels of about unit std, as :class:`Standardize` gives them.
    """

    def __init__(self, floor: float = 1e-3) -> None:
        super().__init__()
        self.floor = floor

    def forward(self, x: Tensor) -> Tensor:
        dtype = torch.promote_types(x.dtype, torch.float32)
        time = torch.arange(x.shape[-1], dtype=dtype, device=x.device)
        taper = torch.sin((time + 0.5) * (math.pi / x.shape[-1]))
        amplitude: Tensor = torch.fft.rfft(taper * x).abs()
        return (amplitude + self.floor).log().to(x.dtype)

    def extra_repr(self) -> str:
        return f"floor={self.floor}"
