"""Normal draws that depend on the seed, row and position alone, so all back ends agree."""

import math

import torch
from torch import Tensor

ROUNDS = 7  # the fewest at which Philox4x32 passes BigCrush (Salmon et al., 2011)
_LOW = 0xFFFFFFFF


def philox(counter: list[Tensor], seed: Tensor, rounds: int = ROUNDS) -> list[Tensor]:
    """Philox4x32: four 32-bit words from a counter of four, all held in int64 tensors."""
    c0, c1, c2, c3 = counter
    k0, k1 = seed & _LOW, (seed >> 32) & _LOW
    for _ in range(rounds):
        p0, p1 = c0 * 0xD2511F53, c2 * 0xCD9E8D57
        c0, c1 = ((p1 >> 32) ^ c1 ^ k0) & _LOW, p1 & _LOW
        c2, c3 = ((p0 >> 32) ^ c3 ^ k1) & _LOW, p0 & _LOW
        k0, k1 = k0 + 0x9E3779B9, k1 + 0xBB67AE85
    return [c0, c1, c2, c3]


def normal_like(x: Tensor, seed: Tensor, stream: int) -> Tensor:
    """Standard normal draws in the shape ``(..., L)`` and dtype of ``x``.

    Positions 4n to 4n + 3 of a row come from the counter (n, stream, row's low word, row's high
    word), as two Box-Muller pairs on the top 24 bits of each word.
    """
    length = x.shape[-1]
    row = torch.arange(x.numel() // length, device=x.device)[:, None]
    block = torch.arange((length + 3) // 4, device=x.device)
    words = philox([block, torch.full_like(block, stream), row & _LOW, row >> 32], seed)
    uniform = (torch.stack(words, -1) >> 8).to(x.dtype) * 2.0**-24
    radius = (-2 * (uniform[..., 0::2] + 2.0**-24).log()).sqrt()
    angle = 2 * math.pi * uniform[..., 1::2]
    draws = torch.stack([radius * angle.cos(), radius * angle.sin()], -1)
    return draws.flatten(1)[:, :length].reshape(x.shape)


def uniform_like(x: Tensor, seed: Tensor, stream: int) -> Tensor:
    """Draws from 0 up to 1 in the shape of ``x``, each from a counter of its own."""
    index = torch.arange(x.numel(), device=x.device).view(x.shape)
    zeros = torch.zeros_like(index)
    words = philox([zeros, zeros + stream, index & _LOW, index >> 32], seed)
    return (words[0] >> 8) * 2.0**-24
