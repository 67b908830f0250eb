"""Sharing long rows among programs.

A kernel over rows runs in stages, each of which may need sums over whole rows from the one before.
Where a program has whole rows, one launch runs every stage. Where few rows would leave the card
idle, each is cut into pieces, a stage is a launch, and the pieces' sums meet in notes.
"""

from typing import Any, NamedTuple

import triton
import triton.language as tl
from torch import Tensor

from railkern.ops.gpu.launch import Launch, Tile, Tiles, parts_to_fill, planned, tile_for, tiles
from railkern.ops.gpu.tiles import program, span

EVERY_STAGE = tl.constexpr(-1)
NOTES = tl.constexpr(4)  # of a piece: the most that any kernel takes
MOST_PIECES = 256  # a program reads the notes of all of a row's pieces in one tile

# Rows shorter than a tile's columns are stacked to fill it.
TILES = Tiles("long rows", Tile(1, 1024), Tile(1, 512), Tile(1, 2048, warps=8))


class Cut(NamedTuple):
    rows: Any
    columns: Any
    pieces: Any
    piece_columns: Any


class Rows(NamedTuple):
    """Columns ``start`` to ``stop`` of rows ``i``."""

    i: tl.tensor
    start: tl.tensor
    stop: tl.tensor


class Piece(NamedTuple):
    rows: Rows
    index: tl.tensor
    notes: tl.tensor  # where each row's start
    shares: tl.tensor  # (1, pieces): how much of a row each piece is


@planned
def _plan(kernel: Any, stages: int, rows: int, columns: int) -> tuple[list[Launch], int]:
    tile = TILES.pick()
    block = tile_for(columns, most=tile.columns)
    height, blocks = tile.columns // block, tiles(columns, block)
    programs = tiles(rows, height)
    piece_blocks = tiles(blocks, parts_to_fill(programs, min(blocks, MOST_PIECES)))
    cut = Cut(rows, columns, tiles(blocks, piece_blocks), piece_blocks * block)
    pieces = 1 if cut.pieces == 1 else MOST_PIECES
    settings = {"cut": cut, "TILE": (height, block, pieces), **tile.options()}
    launches = [
        Launch(kernel, programs * cut.pieces, STAGE=stage, **settings)
        for stage in (range(stages) if cut.pieces > 1 else [EVERY_STAGE.value])
    ]
    return launches, programs * height * NOTES.value * pieces


def run_in_stages(kernel: Any, stages: int, shape: tuple[int, ...], *args: Any) -> None:
    """Runs ``kernel(*args, notes, cut, STAGE, TILE)`` over ``shape``: rows and columns."""
    launches, room = _plan(kernel, stages, *shape)
    first: Tensor = args[0]
    notes = first.new_empty(room)
    for launch in launches:
        launch(*args, notes=notes)


@triton.jit
def whole_rows(i: tl.tensor, columns: tl.tensor) -> Rows:
    return Rows(i, 0, columns)


@triton.jit
def this_piece(notes: tl.tensor, cut: Cut, TILE: tl.constexpr) -> Piece:
    index, i = tl.program_id(0) % cut.pieces, span(program() // cut.pieces * TILE[0], TILE[0])
    start = index * cut.piece_columns
    left = cut.columns - span(0, TILE[2]).to(tl.int64) * cut.piece_columns
    counts = tl.minimum(tl.maximum(left, 0), cut.piece_columns).to(notes.dtype.element_ty)
    rows = Rows(i, start, tl.minimum(start + cut.piece_columns, cut.columns))
    return Piece(rows, index, notes + i * (NOTES * TILE[2]), (counts / cut.columns)[None, :])


@triton.jit
def note(piece: Piece, values: "tuple[tl.tensor, ...]", FIRST: tl.constexpr = 0) -> None:
    """Leaves numbers for each row to the next stage, in the slots from ``FIRST`` on."""
    for slot in tl.static_range(len(values)):
        tl.store(piece.notes + (FIRST + slot) * piece.shares.shape[1] + piece.index, values[slot])
    tl.debug_barrier()


@triton.jit
def noted(piece: Piece, SLOT: tl.constexpr) -> tl.tensor:
    """``(rows, pieces)``, with zeros past the last piece."""
    slots = SLOT * piece.shares.shape[1] + span(0, piece.shares.shape[1])
    return tl.load(piece.notes[:, None] + slots[None, :], piece.shares > 0, 0)


@triton.jit
def pooled(piece: Piece, means: tl.tensor, stds: tl.tensor) -> tuple[tl.tensor, tl.tensor]:
    """Each row's mean and std, from those of its pieces."""
    mean = tl.sum(piece.shares * means, 1)
    gaps = tl.where(piece.shares > 0, means - mean[:, None], 0)
    return mean, tl.sqrt(tl.sum(piece.shares * (stds * stds + gaps * gaps), 1))
