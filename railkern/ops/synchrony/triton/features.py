"""Each row's standardised envelope and unit phasors, in one launch for window-sized rows."""

from typing import NamedTuple

import torch
import triton
import triton.language as tl
from torch import Tensor

from railkern.ops.gpu.launch import Tile, Tiles
from railkern.ops.gpu.pieces import Cut, Rows, run_in_stages, this_piece, whole_rows
from railkern.ops.gpu.rows import (
    Centring,
    centre,
    centred,
    hilbert,
    measure,
    note_centring,
    noted_centring,
)
from railkern.ops.gpu.tiles import Matrix, matrix, matrix_at, program, read, span, write
from railkern.ops.gpu.windows import hilbert_of_window, hilbert_table, is_window, plan_hilbert
from railkern.ops.synchrony.reference import ROUNDING

TILES = Tiles(
    "synchrony features",
    Tile(32, 128, stages=1, registers=255),
    Tile(16, 128, registers=168),
    Tile(16, 128, warps=8, registers=128),
)


class Features(NamedTuple):
    """What the pair sums and their gradient need of each row.

    Attributes:
        planes: ``(3 or 4, rows, L)``, as in :class:`Planes`. The last is for the gradient.
        sizes: ``(rows,)``: what centring took out.
        stds: ``(rows,)``: of the centred rows, so 0 for a constant one.
        gains: ``(rows,)``: the factor that gave the envelope unit norm.
    """

    planes: Tensor
    sizes: Tensor
    stds: Tensor
    gains: Tensor


class Planes(NamedTuple):
    """All are 0 for a constant row."""

    unit: Matrix  # the envelope less its mean, at unit norm
    cos: Matrix  # of the phase
    sin: Matrix
    inverse: Matrix  # 1 / envelope


@triton.jit
def planes_at(data: tl.tensor, rows: tl.tensor, length: tl.tensor) -> Planes:
    return Planes(
        matrix_at(data, 0, rows, length),
        matrix_at(data, 1, rows, length),
        matrix_at(data, 2, rows, length),
        matrix_at(data, 3, rows, length),
    )


@triton.jit
def _write_polar(
    p: Planes,
    i: tl.tensor,
    t: tl.tensor,
    re: tl.tensor,
    im: tl.tensor,
    std: tl.tensor,
    INVERSE: tl.constexpr,
) -> None:
    """With the envelope itself in ``p.unit``."""
    magnitude, live = tl.sqrt(re * re + im * im), (std != 0).to(std.dtype)
    inverse = tl.where(magnitude == 0, 0, 1 / magnitude)
    write(p.unit, i, t, magnitude)
    write(p.cos, i, t, tl.where(magnitude == 0, live[:, None], re * inverse))
    write(p.sin, i, t, im * inverse)
    if INVERSE:
        write(p.inverse, i, t, inverse)


@triton.jit
def _standardise(
    envelope: Matrix,
    r: Rows,
    c: Centring,
    gains: tl.tensor,
    FLAT: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    root = tl.sqrt(tl.cast(envelope.columns, c.std.dtype))
    gain = tl.where(c.size * c.std <= FLAT * c.mean, 0, 1 / (c.std * root))
    for start in range(r.start, r.stop, BLOCK):
        t = span(start, BLOCK)
        unit = centred(envelope, r.i, t, c) * gain[:, None]
        tl.debug_barrier()
        write(envelope, r.i, t, unit)
    if r.start == 0:
        tl.store(gains + r.i, gain / c.size, r.i < envelope.rows)


@triton.jit
def _features_of_windows(
    x_data: tl.tensor,
    table: tl.tensor,
    out: Features,
    FLAT: tl.constexpr,
    INVERSE: tl.constexpr,
    rows: tl.tensor,
    LENGTH: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    x, p, i = (
        matrix(x_data, rows, LENGTH),
        planes_at(out.planes, rows, LENGTH),
        span(program() * ROWS, ROWS),
    )
    r = whole_rows(i, LENGTH)
    c = measure(x, r, BLOCK)
    tl.store(out.sizes + i, c.size, i < rows)
    tl.store(out.stds + i, c.std, i < rows)
    for start in tl.range(0, LENGTH, COLUMNS, disable_licm=True):  # hoisting would spill registers
        t = span(start, COLUMNS)
        im = hilbert_of_window(x, i, t, c, table, LENGTH)
        _write_polar(p, i, t, centred(x, i, t, c), im, c.std, INVERSE)
    tl.debug_barrier()
    _standardise(p.unit, r, measure(p.unit, r, BLOCK), out.gains, FLAT, BLOCK)


@triton.jit
def _features(
    re_data: tl.tensor,
    im_data: tl.tensor,
    out: Features,
    FLAT: tl.constexpr,
    INVERSE: tl.constexpr,
    notes: tl.tensor,
    cut: Cut,
    STAGE: tl.constexpr,
    TILE: tl.constexpr,
) -> None:
    """From the analytic signal of centred rows."""
    p, piece = planes_at(out.planes, cut.rows, cut.columns), this_piece(notes, cut, TILE)
    if STAGE != 1:
        re, im = matrix(re_data, cut.rows, cut.columns), matrix(im_data, cut.rows, cut.columns)
        i = piece.rows.i
        std = tl.load(out.stds + i, i < cut.rows, 0)
        for start in range(piece.rows.start, piece.rows.stop, TILE[1]):
            t = span(start, TILE[1])
            _write_polar(p, i, t, read(re, i, t), read(im, i, t), std, INVERSE)
        tl.debug_barrier()
        note_centring(piece, p.unit, TILE[1])
    if STAGE != 0:
        _standardise(p.unit, piece.rows, noted_centring(piece), out.gains, FLAT, TILE[1])


def features(x: Tensor, for_gradient: bool = False) -> Features:
    """Of dense rows ``(rows, L)``."""
    (rows, length), flat = x.shape, ROUNDING * torch.finfo(x.dtype).eps
    planes, gains = x.new_empty(4 if for_gradient else 3, rows, length), x.new_empty(rows)
    if is_window(x):
        found = Features(planes, x.new_empty(rows), x.new_empty(rows), gains)
        launch = plan_hilbert(_features_of_windows, TILES, rows, length)
        launch(x, table=hilbert_table(length, x.device), out=found, FLAT=flat, INVERSE=for_gradient)
    else:
        re, sizes, stds = centre(x)
        found = Features(planes, sizes, stds, gains)
        run_in_stages(
            _features, 2, x.shape, re, hilbert(re).contiguous(), found, flat, for_gradient
        )
    return found
