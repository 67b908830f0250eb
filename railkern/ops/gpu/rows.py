"""Centring rows, and their Hilbert transform."""

import math
from functools import cache
from typing import NamedTuple

import torch
import triton
import triton.language as tl
from torch import Tensor

from railkern.ops.gpu.launch import along_rows, launch
from railkern.ops.gpu.tiles import (
    Matrix,
    matrix,
    product,
    program,
    read,
    read_column,
    span,
    write,
    zeros,
)


class Centring(NamedTuple):
    """Of each row: x = mean + size * (centred + offset), and the centred row's std."""

    mean: tl.tensor
    size: tl.tensor
    offset: tl.tensor
    std: tl.tensor


@triton.jit
def measure(x: Matrix, i: tl.tensor, BLOCK: tl.constexpr) -> Centring:
    first = read_column(x, i, 0)
    total, reach = zeros(x, i.shape[0], BLOCK), zeros(x, i.shape[0], BLOCK)
    for start in range(0, x.columns, BLOCK):
        t = span(start, BLOCK)
        gap = tl.where(t[None, :] < x.columns, read(x, i, t) - first[:, None], 0)
        total += gap
        reach = tl.maximum(reach, tl.abs(gap))
    mean, size = first + tl.sum(total, 1) / x.columns, tl.max(reach, 1)
    size = tl.where(size == 0, 1, size)

    total, squares = zeros(x, i.shape[0], BLOCK), zeros(x, i.shape[0], BLOCK)
    for start in range(0, x.columns, BLOCK):
        rough = centred(x, i, span(start, BLOCK), Centring(mean, size, 0 * size, size))
        total += rough
        squares += rough * rough
    offset = tl.sum(total, 1) / x.columns
    variance = tl.sum(squares, 1) / x.columns - offset * offset
    return Centring(mean, size, offset, tl.sqrt(tl.where(variance < 0, 0, variance)))


@triton.jit
def centred(x: Matrix, i: tl.tensor, t: tl.tensor, c: Centring) -> tl.tensor:
    rows = (read(x, i, t) - c.mean[:, None]) * (1 / c.size)[:, None] - c.offset[:, None]
    return tl.where(t[None, :] < x.columns, rows, 0)


@triton.jit
def hilbert_of_window(
    x: Matrix, i: tl.tensor, t: tl.tensor, c: Centring, table: tl.tensor
) -> tl.tensor:
    """Samples ``t`` of the centred rows' transform, from :func:`hilbert_table`."""
    circulant, total = matrix(table, x.columns, x.columns), zeros(x, i.shape[0], t.shape[0])
    for start in range(0, x.columns, 16):
        n = span(start, 16)
        total += product(centred(x, i, n, c), read(circulant, n, t))
    return total


@triton.jit
def _centre(
    x_data: tl.tensor,
    out: tl.tensor,
    sizes: tl.tensor,
    stds: tl.tensor,
    rows: tl.tensor,
    length: tl.tensor,
    ROWS: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    x, i = matrix(x_data, rows, length), span(program() * ROWS, ROWS)
    c = measure(x, i, BLOCK)
    for start in range(0, length, BLOCK):
        t = span(start, BLOCK)
        write(matrix(out, rows, length), i, t, centred(x, i, t, c))
    tl.store(sizes + i, c.size, i < rows)
    tl.store(stds + i, c.std, i < rows)


def centre(x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Dense ``(rows, L)`` to centred rows, the size taken out of each, and their std."""
    out, (sizes, stds) = torch.empty_like(x), x.new_empty(2, len(x))
    programs, settings = along_rows(x)
    launch(_centre, programs, x, out, sizes, stds, *x.shape, **settings)
    return out, sizes, stds


def hilbert(x: Tensor) -> Tensor:
    """The transform of rows of any length, by the FFT library."""
    spectrum = torch.fft.rfft(x).mul_(-1j)
    parts = torch.view_as_real(spectrum)
    parts[..., 0, :].zero_()
    if x.shape[-1] % 2 == 0:
        parts[..., -1, :].zero_()
    return torch.fft.irfft(spectrum, x.shape[-1])


# Tables are never evicted, since a CUDA graph may hold their address. They come from the host in
# one blocking copy, after which any stream may read them.
@cache
def hilbert_table(length: int, device: torch.device) -> Tensor:
    """``(L, L)``: row n is the transform of an impulse at n."""
    return hilbert(torch.eye(length, dtype=torch.float64, device="cpu")).float().to(device)


@cache
def fourier_table(length: int, device: torch.device) -> Tensor:
    """``(2, L // 2, L // 2)``: the cosine and sine of 2 pi n k / L, for n and k from 1."""
    n = torch.arange(1, length // 2 + 1, device="cpu")
    angle = (n[:, None] * n % length).double() * (2 * math.pi / length)
    return torch.stack([angle.cos(), angle.sin()]).float().to(device)
