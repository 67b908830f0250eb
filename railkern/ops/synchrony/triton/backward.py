"""The gradient: back through the pairs, the polar form and the Hilbert transform."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from railkern.ops.gpu.launch import Launch, Tile, Tiles, dense, planned, rows_of, tile_for, tiles
from railkern.ops.gpu.pieces import Cut, Rows, note, noted, run_in_stages, this_piece, whole_rows
from railkern.ops.gpu.rows import as_they_are, hilbert
from railkern.ops.gpu.tiles import (
    Matrix,
    matrix,
    matrix_at,
    multiply,
    program,
    read,
    read_column,
    span,
    transposed,
    write,
    zeros,
)
from railkern.ops.gpu.windows import block_for, hilbert_of_window, hilbert_table, is_window
from railkern.ops.synchrony.triton.features import Features, Planes, features, planes_at
from railkern.ops.synchrony.triton.forward import sum_pairs

TILES = Tiles(
    "synchrony gradient",
    Tile(16, 64, registers=168),
    Tile(16, 128, registers=255),
    Tile(16, 128, 8, registers=128),
)


@triton.jit
def _of_window(all_rows: Matrix, window: tl.tensor, channels: tl.tensor) -> Matrix:
    return matrix_at(all_rows.data, window, channels, all_rows.columns)


@triton.jit
def _pull_back_pairs(
    p: Planes,
    d_unit: Matrix,
    d_phase: Matrix,
    d_out: tl.tensor,
    phasors: tl.tensor,
    window: tl.tensor,
    channels: tl.tensor,
    i: tl.tensor,
    t: tl.tensor,
    KINK: tl.constexpr,
) -> None:
    """For one window's channels ``i``, the gradients of the unit envelope and of the phase.

    ``phasors`` is None, or for the phase-locking value each pair's mean phasor.
    """
    units, d_pairs = (
        _of_window(p.unit, window, channels),
        matrix_at(d_out, window, channels, channels),
    )
    cosines, sines = _of_window(p.cos, window, channels), _of_window(p.sin, window, channels)
    cos, sin = read(cosines, i, t), read(sines, i, t)
    of_unit, of_phase = tl.zeros_like(cos), tl.zeros_like(cos)
    for j in range(0, channels):
        pull = read_column(d_pairs, i, j) + read_column(transposed(d_pairs), i, j)
        pull = tl.where(i == j, 0, pull)
        cos_j = read_column(transposed(cosines), t, j)[None, :]
        sin_j = read_column(transposed(sines), t, j)[None, :]
        gap_sin, gap_cos = sin * cos_j - cos * sin_j, cos * cos_j + sin * sin_j
        if phasors is None:
            of_unit += pull[:, None] * read_column(transposed(units), t, j)[None, :]
            side = tl.where(gap_sin > KINK, 1, tl.where(gap_sin < -KINK, -1, 0))
            of_phase -= pull[:, None] * side * gap_cos
        else:
            re = read_column(matrix_at(phasors, 2 * window, channels, channels), i, j)
            im = read_column(matrix_at(phasors, 2 * window + 1, channels, channels), i, j)
            modulus = tl.sqrt(re * re + im * im)
            pull = tl.where(modulus == 0, 0, pull / modulus)
            of_phase += (pull * im)[:, None] * gap_cos - (pull * re)[:, None] * gap_sin
    write(_of_window(d_unit, window, channels), i, t, of_unit)
    write(_of_window(d_phase, window, channels), i, t, of_phase)


@triton.jit
def _write_phasors(
    p: Planes, phasors: tl.tensor, window: tl.tensor, channels: tl.tensor, i: tl.tensor
) -> None:
    """Channels ``i`` against all. Only their direction is used, so sums serve as well as means."""
    cos, sin = _of_window(p.cos, window, channels), _of_window(p.sin, window, channels)
    for start in tl.range(0, channels, 32, disable_licm=True):
        j = span(start, 32)
        re = multiply(cos, transposed(cos), i, j) + multiply(sin, transposed(sin), i, j)
        write(matrix_at(phasors, 2 * window, channels, channels), i, j, re)
        im = multiply(sin, transposed(cos), i, j) - multiply(cos, transposed(sin), i, j)
        write(matrix_at(phasors, 2 * window + 1, channels, channels), i, j, im)
    tl.debug_barrier()


@triton.jit
def _along_unit(p: Planes, d_unit: Matrix, r: Rows, BLOCK: tl.constexpr) -> tl.tensor:
    total = zeros(d_unit, r.i.shape[0], BLOCK)
    for start in range(r.start, r.stop, BLOCK):
        t = span(start, BLOCK)
        total += read(d_unit, r.i, t) * read(p.unit, r.i, t)
    return tl.sum(total, 1)


@triton.jit
def _pull_back_polar(
    p: Planes,
    gains: tl.tensor,
    d_re: Matrix,
    d_im: Matrix,
    r: Rows,
    along: tl.tensor,
    weight: tl.tensor,
    BLOCK: tl.constexpr,
) -> tl.tensor:
    """Replaces the gradients of unit envelope and phase with those of z. Returns d_re's sum."""
    i, share, total = r.i, tl.full((), weight, along.dtype), zeros(d_re, r.i.shape[0], BLOCK)
    gain = share * tl.load(gains + i, i < d_re.rows, 0)[:, None]
    for start in range(r.start, r.stop, BLOCK):
        t = span(start, BLOCK)
        cos, sin, inverse = read(p.cos, i, t), read(p.sin, i, t), read(p.inverse, i, t)
        outward = (read(d_re, i, t) - read(p.unit, i, t) * along[:, None]) * gain
        outward = tl.where(inverse == 0, 0, outward)
        around = read(d_im, i, t) * inverse * ((1 - share) / d_re.columns)
        real = outward * cos - around * sin
        total += real
        tl.debug_barrier()
        write(d_re, i, t, real)
        write(d_im, i, t, outward * sin + around * cos)
    return tl.sum(total, 1)


@triton.jit
def _pull_back_windows(
    d_x: tl.tensor,
    d_out: tl.tensor,
    spare: tl.tensor,
    phasors: tl.tensor,
    found: Features,
    table: tl.tensor,
    weight: tl.float64,
    KINK: tl.constexpr,
    rows: tl.tensor,
    channels: tl.tensor,
    LENGTH: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    """The whole gradient of some channels of one window, from its features."""
    down = tl.cdiv(channels, ROWS)
    window, own = program() // down, span(tl.program_id(0) % down * ROWS, ROWS)
    p, d_re, d_im = (
        planes_at(found.planes, rows, LENGTH),
        matrix(d_x, rows, LENGTH),
        matrix(spare, rows, LENGTH),
    )
    if phasors is not None:
        _write_phasors(p, phasors, window, channels, own)
    for start in tl.range(0, LENGTH, COLUMNS, disable_licm=True):  # hoisting would spill registers
        _pull_back_pairs(
            p, d_re, d_im, d_out, phasors, window, channels, own, span(start, COLUMNS), KINK
        )
    tl.debug_barrier()

    i = tl.where(own < channels, window * channels + own, rows)
    r = whole_rows(i, LENGTH)
    total = _pull_back_polar(
        p, found.gains, d_re, d_im, r, _along_unit(p, d_re, r, BLOCK), weight, BLOCK
    )
    tl.debug_barrier()
    size = tl.load(found.sizes + i, i < rows, 1)
    for start in tl.range(0, LENGTH, COLUMNS, disable_licm=True):
        t = span(start, COLUMNS)
        turned = hilbert_of_window(d_im, i, t, as_they_are(size), table, LENGTH)
        gradient = (read(d_re, i, t) - (total / LENGTH)[:, None] - turned) / size[:, None]
        tl.debug_barrier()
        write(d_re, i, t, gradient)


@triton.jit
def _pull_back_tiles(
    d_x: tl.tensor,
    d_out: tl.tensor,
    spare: tl.tensor,
    phasors: tl.tensor,
    planes: tl.tensor,
    KINK: tl.constexpr,
    rows: tl.tensor,
    channels: tl.tensor,
    length: tl.tensor,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> None:
    down, across = tl.cdiv(channels, ROWS), tl.cdiv(length, COLUMNS)
    window, i = program() // across // down, span(program() // across % down * ROWS, ROWS)
    t, p = span(program() % across * COLUMNS, COLUMNS), planes_at(planes, rows, length)
    d_unit, d_phase = matrix(d_x, rows, length), matrix(spare, rows, length)
    _pull_back_pairs(p, d_unit, d_phase, d_out, phasors, window, channels, i, t, KINK)


@triton.jit
def _pull_back_features(
    d_x: tl.tensor,
    spare: tl.tensor,
    found: Features,
    weight: tl.float64,
    notes: tl.tensor,
    cut: Cut,
    STAGE: tl.constexpr,
    TILE: tl.constexpr,
) -> None:
    p, piece = planes_at(found.planes, cut.rows, cut.columns), this_piece(notes, cut, TILE)
    d_re, d_im = matrix(d_x, cut.rows, cut.columns), matrix(spare, cut.rows, cut.columns)
    if STAGE != 1:
        note(piece, (_along_unit(p, d_re, piece.rows, TILE[1]),))
    if STAGE != 0:
        along = tl.sum(noted(piece, 0), 1)
        _pull_back_polar(p, found.gains, d_re, d_im, piece.rows, along, weight, TILE[1])


@planned
def _plan_windows(rows: int, channels: int, length: int) -> Launch:
    tile = TILES.pick()
    return Launch(
        _pull_back_windows,
        rows // channels * tiles(channels, tile.rows),
        rows=rows,
        channels=channels,
        LENGTH=length,
        ROWS=tile.rows,
        COLUMNS=tile_for(length, most=tile.columns),
        BLOCK=block_for(tile, length),
        **tile.options(),
    )


@planned
def _plan_tiles(rows: int, channels: int, length: int) -> Launch:
    height, width = tile_for(channels, least=2, most=8), 128  # an instant for each thread
    programs = rows // channels * tiles(channels, height) * tiles(length, width)
    return Launch(
        _pull_back_tiles,
        programs,
        rows=rows,
        channels=channels,
        length=length,
        ROWS=height,
        COLUMNS=width,
    )


def backward(
    d_in: list[Tensor], d_out: list[Tensor], x: Tensor, weight: float, locking: bool
) -> None:
    if x.numel() == 0:
        return
    (channels, length), d_x = x.shape[-2:], rows_of(d_in[0])
    found, spare = features(rows_of(x), for_gradient=True), torch.empty_like(d_x)
    weight, kink = 0.0 if locking else weight, 2 * torch.finfo(x.dtype).eps
    phasors = x.new_empty(len(d_x) // channels, 2, channels, channels) if locking else None
    shared = {"d_out": dense(d_out[0]), "spare": spare, "phasors": phasors, "KINK": kink}
    shape = len(d_x), channels, length
    if is_window(x):
        table = hilbert_table(length, x.device)
        _plan_windows(*shape)(d_x, found=found, table=table, weight=weight, **shared)
        return

    if phasors is not None:
        sum_pairs(phasors, found, "phasors")
    _plan_tiles(*shape)(d_x, planes=found.planes, **shared)
    run_in_stages(_pull_back_features, 2, d_x.shape, d_x, spare, found, weight)
    d_x.sub_(hilbert(spare))
    d_x.sub_(d_x.mean(-1, keepdim=True)).div_(found.sizes[:, None])
