"""Transforms of short float32 rows, as products with a table."""

import math
from functools import cache
from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from railkern.ops.constants import lasting_copy
from railkern.ops.gpu.launch import Launch, Tile, Tiles, planned, tile_for, tiles
from railkern.ops.gpu.rows import Centring, centred, hilbert
from railkern.ops.gpu.tiles import Matrix, matrix, product, read, span, zeros
from railkern.ops.guard import Draw, Route

# Up to this length. A product costs L operations a sample, so the FFT library takes longer rows.
LONGEST_WINDOW = 512


def is_window(x: Tensor) -> bool:
    return x.dtype == torch.float32 and x.shape[-1] <= LONGEST_WINDOW


def route_of(x: Tensor, *_: Any) -> Route:
    return x.dtype, is_window(x)


def sample_signals(draw: Draw, as_windows: bool) -> Tensor:
    """No size fills a tile, and long rows are cut into pieces."""
    return draw(2, 3, 45) if as_windows else draw(1, 3, 1100)


def block_for(tile: Tile, length: int) -> int:
    """Columns at a time outside the products: four elements for each thread."""
    return tile_for(length, most=4 * 32 * tile.warps // tile.rows)


@planned
def plan_hilbert(kernel: Any, choices: Tiles, rows: int, length: int) -> Launch:
    """For a kernel that calls :func:`hilbert_of_window` on ``COLUMNS`` samples at a time."""
    tile = choices.pick(lambda tile: tiles(rows, tile.rows))
    return Launch(
        kernel,
        tiles(rows, tile.rows),
        rows=rows,
        LENGTH=length,
        ROWS=tile.rows,
        COLUMNS=tile_for(length, most=tile.columns),
        BLOCK=block_for(tile, length),
        **tile.options(),
    )


@triton.jit
def padded_table(table: tl.tensor, index: tl.constexpr, SIZE: tl.constexpr) -> Matrix:
    SIDE: tl.constexpr = (SIZE + 15) // 16 * 16
    return matrix(table + index * SIDE * SIDE, SIDE, SIDE)


@triton.jit
def hilbert_of_window(
    x: Matrix, i: tl.tensor, t: tl.tensor, c: Centring, table: tl.tensor, LENGTH: tl.constexpr
) -> tl.tensor:
    """Samples ``t`` of the centred rows' transform, from :func:`hilbert_table`."""
    circulant, total = padded_table(table, 0, LENGTH), zeros(x, i.shape[0], t.shape[0])
    for start in range(0, LENGTH, 16):
        n = span(start, 16)
        total += product(centred(x, i, n, c), read(circulant, n, t))
    return total


# Tables are never evicted, since a CUDA graph may hold their address.
@cache
def hilbert_table(length: int, device: torch.device) -> Tensor:
    """``(L, L)``, padded: row n is the transform of an impulse at n."""
    return _stored(hilbert(torch.eye(length, dtype=torch.float64, device="cpu")), device)


@cache
def fourier_table(length: int, device: torch.device) -> Tensor:
    """``(2, L // 2, L // 2)``, padded: the cosine and sine of 2 pi n k / L, for n and k from 1."""
    n = torch.arange(1, length // 2 + 1, device="cpu")
    angle = (n[:, None] * n % length).double() * (2 * math.pi / length)
    return _stored(torch.stack([angle.cos(), angle.sin()]), device)


def _stored(table: Tensor, device: torch.device) -> Tensor:
    """With zeros up to a multiple of 16, so that a thread can load four entries at once."""
    extra = -table.shape[-1] % 16
    return lasting_copy(torch.nn.functional.pad(table.float(), (0, extra, 0, extra)), device)
