import triton
import triton.language as tl
from torch import Tensor

from railkern.ops.gpu.launch import launch, rows_of, tile_for, tiles
from railkern.ops.gpu.tiles import matrix_at, program, span, transposed, write
from railkern.ops.synchrony.triton.features import Features, features


@triton.jit
def _sum_pairs(
    planes: tl.tensor,
    live: tl.tensor,
    out: tl.tensor,
    rows: tl.tensor,
    channels: tl.tensor,
    length: tl.tensor,
    weight: tl.float64,
    ENVELOPE: tl.constexpr,
    PHASE: tl.constexpr,
    LOCKING: tl.constexpr,
    PARTS: tl.constexpr,
    TILE: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    """One tile of one window's upper triangle. Threads take instants, and registers the pairs."""
    across = tl.cdiv(channels, TILE)
    window, top, left = (
        program() // across // across,
        program() // across % across,
        program() % across,
    )
    if left < top:
        return
    i, j = span(top * TILE, TILE), span(left * TILE, TILE)
    dtype: tl.constexpr = planes.dtype.element_ty
    plane = tl.cast(rows, tl.int64) * length
    share = tl.full((), weight, dtype)
    per_instant = (1 - share) / length

    # Rows past the last channel repeat it, so only time needs a mask.
    a = planes + (window * channels + tl.minimum(i, channels - 1))[:, None, None] * length
    b = planes + (window * channels + tl.minimum(j, channels - 1))[None, :, None] * length
    total, sines = tl.zeros((TILE, TILE, BLOCK), dtype), tl.zeros((TILE, TILE, BLOCK), dtype)
    for start in range(0, length, BLOCK):
        t = span(start, BLOCK)[None, None, :]
        if ENVELOPE:
            total += share * tl.load(a + t, t < length, 0) * tl.load(b + t, t < length, 0)
        if PHASE:
            cos_a = per_instant * tl.load(a + plane + t, t < length, 0)
            sin_a = per_instant * tl.load(a + 2 * plane + t, t < length, 0)
            cos_b = tl.load(b + plane + t, t < length, 0)
            sin_b = tl.load(b + 2 * plane + t, t < length, 0)
            if LOCKING:
                total = total + cos_a * cos_b + sin_a * sin_b
                sines = sines + sin_a * cos_b - cos_a * sin_b
            else:
                total -= tl.abs(sin_a * cos_b - cos_a * sin_b)

    value, sine = tl.sum(total, 2), tl.sum(sines, 2)
    if PARTS:
        cos_out, sin_out = (
            matrix_at(out, 2 * window, channels, channels),
            matrix_at(out, 2 * window + 1, channels, channels),
        )
        write(cos_out, i, j, value)
        write(sin_out, i, j, sine)
        if left > top:
            write(transposed(cos_out), i, j, value)
            write(transposed(sin_out), i, j, -sine)
    else:
        if LOCKING:
            value = tl.sqrt(value * value + sine * sine)
        else:
            live_i = tl.load(live + window * channels + i, i < channels, 0)
            live_j = tl.load(live + window * channels + j, j < channels, 0)
            value += (1 - share) * live_i[:, None] * live_j[None, :]
        value = tl.where(value > 1, 1, tl.where(value < -share, -share, value))
        value = tl.where(i[:, None] == j[None, :], 1, value)
        # Both triangles come from the upper one, so the matrix is exactly symmetric.
        square, upper = (
            out + window * channels * channels,
            (i[:, None] <= j[None, :]) & (j < channels)[None, :],
        )
        tl.store(square + i[:, None] * channels + j[None, :], value, upper)
        tl.store(square + j[None, :] * channels + i[:, None], value, upper)


def sum_pairs(
    out: Tensor, found: Features, weight: float, locking: bool, parts: bool = False
) -> None:
    """Fill ``(..., C, C)``, or with ``parts`` ``(..., 2, C, C)``: the mean phasor of each pair."""
    (_, rows, length), channels = found.planes.shape, out.shape[-1]
    weight = 0.0 if locking else weight
    tile = tile_for(channels, least=2, most=8 if out.element_size() == 4 and not locking else 4)
    warps = tile_for(length // 512, least=1, most=8)
    block = 32 * warps * (4 if tile < 8 and length > 16384 else 1)
    programs = rows // channels * tiles(channels, tile) ** 2
    modes = (weight > 0, weight < 1, locking, parts, tile, block)
    launch(
        _sum_pairs, programs, *found, out, rows, channels, length, weight, *modes, num_warps=warps
    )


def forward(out: Tensor, x: Tensor, weight: float, locking: bool) -> None:
    if x.numel() > 0:
        sum_pairs(out, features(rows_of(x)), weight, locking)
