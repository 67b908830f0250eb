"""The sums over time for each pair. Threads take instants, and registers the pairs."""

import triton
import triton.language as tl
from torch import Tensor

from railkern.ops.gpu.launch import (
    Launch,
    Tile,
    Tiles,
    parts_to_fill,
    planned,
    rows_of,
    tile_for,
    tiles,
)
from railkern.ops.gpu.pieces import EVERY_STAGE, Cut
from railkern.ops.gpu.tiles import matrix_at, program, span, transposed, write
from railkern.ops.synchrony.triton.features import Features, features

# Channels along each side of the pairs, and instants.
TILES = Tiles("synchrony pairs", Tile(8, 32, warps=1), Tile(8, 64, warps=2), Tile(4, 32, warps=1))
# Adding up a tile across threads costs as much as 80 instants, so a piece has more.
LEAST_PIECE = 256
# A program here is a warp or two, where that of another kernel is four.
PROGRAMS_FOR_ONE = 4


@triton.jit
def _sums(
    a: tl.tensor,
    b: tl.tensor,
    start: tl.tensor,
    stop: tl.tensor,
    plane: tl.tensor,
    share: tl.tensor,
    per_instant: tl.tensor,
    TERMS: tl.constexpr,
    BLOCK: tl.constexpr,
) -> tuple[tl.tensor, tl.tensor]:
    """For rows that begin at ``a`` and at ``b``: the measure's sum, and any sum of sines."""
    total = tl.zeros((a.shape[0], b.shape[0], BLOCK), share.dtype)
    left, right, sines = a[:, None, None], b[None, :, None], total
    for first in range(start, stop, BLOCK):
        t = span(first, BLOCK)[None, None, :]
        if TERMS == "envelope" or TERMS == "composite":
            total += share * tl.load(left + t, t < stop, 0) * tl.load(right + t, t < stop, 0)
        if TERMS != "envelope":
            cos_a = per_instant * tl.load(left + plane + t, t < stop, 0)
            sin_a = per_instant * tl.load(left + 2 * plane + t, t < stop, 0)
            cos_b = tl.load(right + plane + t, t < stop, 0)
            sin_b = tl.load(right + 2 * plane + t, t < stop, 0)
            if TERMS == "plv" or TERMS == "phasors":
                total = total + cos_a * cos_b + sin_a * sin_b
                sines = sines + sin_a * cos_b - cos_a * sin_b
            else:
                total -= tl.abs(sin_a * cos_b - cos_a * sin_b)
    return tl.sum(total, 2), tl.sum(sines, 2)


@triton.jit
def _sum_pairs(
    planes: tl.tensor,
    stds: tl.tensor,
    out: tl.tensor,
    weight: tl.float64,
    notes: tl.tensor,
    channels: tl.tensor,
    cut: Cut,
    STAGE: tl.constexpr,
    TERMS: tl.constexpr,
    TILE: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    """One tile of one window's upper triangle, in the stages of ``gpu.pieces``."""
    pieces = cut.pieces if STAGE == 0 else 1
    tile, piece, across = program() // pieces, tl.program_id(0) % pieces, tl.cdiv(channels, TILE)
    window, top, left = tile // across // across, tile // across % across, tile % across
    if left < top:
        return
    i, j = span(top * TILE, TILE), span(left * TILE, TILE)
    share, first = tl.full((), weight, planes.dtype.element_ty), window * channels
    if STAGE != EVERY_STAGE:
        pairs = span(0, TILE)[:, None] * TILE + span(0, TILE)[None, :]
        of_values = notes + (tile * TILE * TILE + pairs) * 2 * cut.pieces
    if STAGE != 1:
        # Rows past the last channel repeat it, so only time needs a mask.
        value, sine = _sums(
            planes + (first + tl.minimum(i, channels - 1)) * cut.columns,
            planes + (first + tl.minimum(j, channels - 1)) * cut.columns,
            piece * cut.piece_columns,
            tl.minimum((piece + 1) * cut.piece_columns, cut.columns),
            tl.cast(cut.rows, tl.int64) * cut.columns,
            share,
            (1 - share) / cut.columns,
            TERMS,
            BLOCK,
        )
    else:
        value, sine = (
            _add_up(of_values, cut.pieces, BLOCK),
            _add_up(of_values + cut.pieces, cut.pieces, BLOCK),
        )

    if STAGE == 0:
        tl.store(of_values + piece, value)
        tl.store(of_values + cut.pieces + piece, sine)
    elif TERMS == "phasors":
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
        if TERMS == "plv":
            value = tl.sqrt(value * value + sine * sine)
        else:
            live_i = tl.load(stds + first + i, i < channels, 0) != 0
            live_j = tl.load(stds + first + j, j < channels, 0) != 0
            value += tl.where(live_i[:, None] & live_j[None, :], 1 - share, 0)
        value = tl.where(value > 1, 1, tl.where(value < -share, -share, value))
        value = tl.where(i[:, None] == j[None, :], 1, value)
        # Both triangles come from the upper one, so the matrix is exactly symmetric.
        square, upper = out + first * channels, (i[:, None] <= j[None, :]) & (j < channels)[None, :]
        tl.store(square + i[:, None] * channels + j[None, :], value, upper)
        tl.store(square + j[None, :] * channels + i[:, None], value, upper)


@triton.jit
def _add_up(starts: tl.tensor, count: tl.tensor, BLOCK: tl.constexpr) -> tl.tensor:
    total = tl.zeros((starts.shape[0], starts.shape[1], BLOCK), starts.dtype.element_ty)
    for first in range(0, count, BLOCK):
        n = span(first, BLOCK)[None, None, :]
        total += tl.load(starts[:, :, None] + n, n < count, 0)
    return tl.sum(total, 2)


@planned
def _plan(
    rows: int, channels: int, length: int, terms: str, is_float32: bool
) -> tuple[list[Launch], int]:
    tile = TILES.pick()
    # Two sums a pair, or sums in float64, take twice the registers.
    is_narrow = is_float32 and terms not in ("plv", "phasors")
    side = tile_for(channels, least=2, most=tile.rows if is_narrow else 4)
    programs = rows // channels * tiles(channels, side) ** 2
    wanted = (
        parts_to_fill(tiles(programs, PROGRAMS_FOR_ONE), length) if length > 2 * LEAST_PIECE else 1
    )
    piece = tile.columns * tiles(max(tiles(length, wanted), LEAST_PIECE), tile.columns)
    cut = Cut(rows, length, tiles(length, piece), piece)
    settings = {
        "channels": channels,
        "cut": cut,
        "TERMS": terms,
        "TILE": side,
        "BLOCK": tile.columns,
    }
    stages = (
        {EVERY_STAGE.value: programs}
        if cut.pieces == 1
        else {0: programs * cut.pieces, 1: programs}
    )
    launches = [
        Launch(_sum_pairs, count, STAGE=stage, **settings, **tile.options())
        for stage, count in stages.items()
    ]
    return launches, 0 if cut.pieces == 1 else 2 * side * side * programs * cut.pieces


def sum_pairs(out: Tensor, found: Features, terms: str, weight: float = 0.0) -> None:
    """Fill ``(..., C, C)`` with a measure, or ``(..., 2, C, C)`` with each pair's mean phasor."""
    _, rows, length = found.planes.shape
    launches, room = _plan(rows, out.shape[-1], length, terms, out.element_size() == 4)
    notes = out.new_empty(room) if room else None
    for launch in launches:
        launch(found.planes, stds=found.stds, out=out, weight=weight, notes=notes)


def forward(out: Tensor, x: Tensor, weight: float, locking: bool) -> None:
    if x.numel() == 0:
        return
    if locking:
        sum_pairs(out, features(rows_of(x)), "plv")
    else:
        terms = {0.0: "phase", 1.0: "envelope"}.get(weight, "composite")
        sum_pairs(out, features(rows_of(x)), terms, weight)
