from typing import Any, NamedTuple

import triton
import triton.language as tl
from torch import Tensor

from railkern.ops.gpu.distances import (
    Scaled,
    annotate,
    direct_distances,
    factor_for,
    norms,
    pull_back_distances,
)
from railkern.ops.gpu.launch import Launch, Tile, Tiles, dense, planned, tiles
from railkern.ops.gpu.tiles import (
    Matrix,
    is_finite,
    matrix_at,
    product,
    program,
    read,
    span,
    transposed,
    write,
    zeros,
)
from railkern.ops.guard import Draw, Route

# A distance this far below the squares that it came from has lost too many digits.
CANCELLED = tl.constexpr(1 / 8)
# Up to this many columns, which is one tile of the tensor cores, differences are taken directly.
MOST_DIRECT = 16

DIRECT_TILES = Tiles("scaled_distance, direct", Tile(16, 8), Tile(8, 8), Tile(4, 8))
PRODUCT_TILES = Tiles("scaled_distance", Tile(32, 64), Tile(16, 64), Tile(16, 32))
GRADIENT_TILES = Tiles(
    "scaled_distance gradient", Tile(32, 64), Tile(16, 64), Tile(16, 32)
)  # rows by features


class Side(NamedTuple):
    """The tensors of a, or of b, for the gradient."""

    vectors: Any
    notes: Any
    d_vectors: Any


@triton.jit
def _factors(
    x: Matrix, i: tl.tensor, scales: tl.tensor, notes: tl.tensor, item: tl.tensor, keep: tl.tensor
) -> tl.tensor:
    norm = norms(x, i)
    factor = factor_for(1, norm)
    if scales is not None:
        factor /= tl.load(scales + item * x.rows + i, i < x.rows, 1)
    if notes is not None and keep:
        annotate(Scaled(x, matrix_at(notes, item, x.rows, 2)), i, factor, norm)
    return factor


@triton.jit
def _by_product(
    a: Matrix, i: tl.tensor, a_factor: tl.tensor, b: Matrix, j: tl.tensor, b_factor: tl.tensor
) -> tl.tensor:
    """On the tensor cores, about the mean of b's tile. One that cancels is redone directly."""
    dots = zeros(a, i.shape[0], j.shape[0])
    a_squares, b_squares = zeros(a, i.shape[0], 16), zeros(a, j.shape[0], 16)
    count = tl.sum((j < b.rows).to(a_factor.dtype))
    for start in range(0, a.columns, 16):
        d = span(start, 16)
        y = read(b, j, d) * b_factor[:, None]
        origin = tl.sum(tl.where(is_finite(y), y, 0), 0)[None, :] / count
        x, y = read(a, i, d) * a_factor[:, None] - origin, y - origin
        dots += product(x, tl.trans(y))
        a_squares += x * x
        b_squares += y * y
    bulk = tl.sum(a_squares, 1)[:, None] + tl.sum(b_squares, 1)[None, :]
    distances = bulk - 2 * dots
    cancelled = (distances < bulk * CANCELLED) & (i < a.rows)[:, None] & (j < b.rows)[None, :]
    if tl.max(cancelled.to(tl.int32)) > 0:
        distances = direct_distances(a, i, a_factor, b, j, b_factor, 2)
    return distances


@triton.jit
def _distances(
    a_data: tl.tensor,
    b_data: tl.tensor,
    a_scale: tl.tensor,
    b_scale: tl.tensor,
    pair_scale: tl.tensor,
    out: tl.tensor,
    a_notes: tl.tensor,
    b_notes: tl.tensor,
    d_out: tl.tensor,
    pulls: tl.tensor,
    d_pair_scale: tl.tensor,
    rows: tl.tensor,
    columns: tl.tensor,
    features: tl.tensor,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> None:
    """With ``d_out``, ``out`` leaves out any pair's scale, and ``pulls`` gets its gradient."""
    down, across = tl.cdiv(rows, ROWS), tl.cdiv(columns, COLUMNS)
    item, top, left = program() // across // down, program() // across % down, program() % across
    i, j = span(top * ROWS, ROWS), span(left * COLUMNS, COLUMNS)
    a, b = matrix_at(a_data, item, rows, features), matrix_at(b_data, item, columns, features)
    a_factor = _factors(a, i, a_scale, a_notes, item, left == 0)
    b_factor = _factors(b, j, b_scale, b_notes, item, top == 0)
    if COLUMNS < 16:
        distances = direct_distances(a, i, a_factor, b, j, b_factor, 32)
    else:
        distances = _by_product(a, i, a_factor, b, j, b_factor)
    if pair_scale is not None:
        scale = read(matrix_at(pair_scale, item, rows, columns), i, j)
        if d_out is None:
            distances /= scale * scale
        else:
            pull = read(matrix_at(d_out, item, rows, columns), i, j) / (scale * scale)
            write(matrix_at(pulls, item, rows, columns), i, j, pull)
            write(matrix_at(d_pair_scale, item, rows, columns), i, j, -2 * pull * distances / scale)
    write(matrix_at(out, item, rows, columns), i, j, distances)


@triton.jit
def _pull_back_side(
    own: Side,
    other: Side,
    scale: tl.tensor,
    d_scale: tl.tensor,
    distances: Matrix,
    pulls: Matrix,
    item: tl.tensor,
    i: tl.tensor,
    left: tl.tensor,
    features: tl.tensor,
    FEATURES: tl.constexpr,
) -> None:
    rows, others, d = distances.rows, distances.columns, span(left * FEATURES, FEATURES)
    gradient, d_log_factor = pull_back_distances(
        Scaled(matrix_at(own.vectors, item, rows, features), matrix_at(own.notes, item, rows, 2)),
        Scaled(
            matrix_at(other.vectors, item, others, features),
            matrix_at(other.notes, item, others, 2),
        ),
        distances,
        pulls,
        i,
        d,
    )
    write(matrix_at(own.d_vectors, item, rows, features), i, d, gradient)
    if scale is not None and left == 0:
        at = item * rows + i
        tl.store(d_scale + at, -d_log_factor / tl.load(scale + at, i < rows, 1), i < rows)


@triton.jit
def _pull_back(
    distance_data: tl.tensor,
    pull_data: tl.tensor,
    a: Side,
    b: Side,
    a_scale: tl.tensor,
    b_scale: tl.tensor,
    d_a_scale: tl.tensor,
    d_b_scale: tl.tensor,
    rows: tl.tensor,
    columns: tl.tensor,
    features: tl.tensor,
    ROWS: tl.constexpr,
    FEATURES: tl.constexpr,
) -> None:
    """The gradients of a tile of a, or of b."""
    of_a, across = tl.cdiv(rows, ROWS), tl.cdiv(tl.maximum(features, 1), FEATURES)
    down = of_a + tl.cdiv(columns, ROWS)
    item, top, left = program() // across // down, program() // across % down, program() % across
    distances, pulls = (
        matrix_at(distance_data, item, rows, columns),
        matrix_at(pull_data, item, rows, columns),
    )
    if top < of_a:
        i = span(top * ROWS, ROWS)
        _pull_back_side(
            a, b, a_scale, d_a_scale, distances, pulls, item, i, left, features, FEATURES
        )
    else:
        j = span((top - of_a) * ROWS, ROWS)
        _pull_back_side(
            b,
            a,
            b_scale,
            d_b_scale,
            transposed(distances),
            transposed(pulls),
            item,
            j,
            left,
            features,
            FEATURES,
        )


@planned
def _plan(items: int, rows: int, columns: int, features: int) -> tuple[Launch, Launch]:
    """The launch for the distances, and the one for their gradient."""

    def of_pairs(tile: Tile) -> int:
        return items * tiles(rows, tile.rows) * tiles(columns, tile.columns)

    def of_sides(tile: Tile) -> int:
        down = tiles(rows, tile.rows) + tiles(columns, tile.rows)
        return items * down * tiles(max(features, 1), tile.columns)

    pairs = (DIRECT_TILES if columns <= MOST_DIRECT else PRODUCT_TILES).pick(of_pairs)
    sides, sizes = (
        GRADIENT_TILES.pick(of_sides),
        {"rows": rows, "columns": columns, "features": features},
    )
    return (
        Launch(
            _distances,
            of_pairs(pairs),
            ROWS=pairs.rows,
            COLUMNS=pairs.columns,
            **sizes,
            **pairs.options(),
        ),
        Launch(
            _pull_back,
            of_sides(sides),
            ROWS=sides.rows,
            FEATURES=sides.columns,
            **sizes,
            **sides.options(),
        ),
    )


def forward(out: Tensor, a: Tensor, b: Tensor, *scales: Tensor | None) -> None:
    measure, _ = _plan(out.shape[:-2].numel(), a.shape[-2], b.shape[-2], a.shape[-1])
    named = dict(zip(("a_scale", "b_scale", "pair_scale"), map(dense, scales), strict=True))
    of_gradient = dict.fromkeys(("a_notes", "b_notes", "d_out", "pulls", "d_pair_scale"))
    measure(dense(a), b_data=dense(b), out=out, **named, **of_gradient)


def backward(
    d_in: list[Tensor], d_out: list[Tensor], a: Tensor, b: Tensor, *scales: Tensor | None
) -> None:
    if d_out[0].numel() == 0:
        for gradient in d_in:
            gradient.zero_()
        return
    a, b, d_distances, a_scale, b_scale, pair_scale = map(dense, (a, b, d_out[0], *scales))
    of_scales = iter(d_in[2:])
    d_a_scale, d_b_scale, d_pair_scale = (
        None if scale is None else next(of_scales) for scale in scales
    )
    a_notes, b_notes = (side.new_empty(*side.shape[:-1], 2) for side in (a, b))
    distances = a.new_empty(d_distances.shape)
    pulls = d_distances if pair_scale is None else a.new_empty(distances.shape)

    measure, pull_back = _plan(a.shape[:-2].numel(), a.shape[-2], b.shape[-2], a.shape[-1])
    measure(
        a,
        b_data=b,
        a_scale=a_scale,
        b_scale=b_scale,
        pair_scale=pair_scale,
        out=distances,
        a_notes=a_notes,
        b_notes=b_notes,
        d_out=d_distances,
        pulls=pulls,
        d_pair_scale=d_pair_scale,
    )
    pull_back(
        distances,
        pull_data=pulls,
        a=Side(a, a_notes, d_in[0]),
        b=Side(b, b_notes, d_in[1]),
        a_scale=a_scale,
        b_scale=b_scale,
        d_a_scale=d_a_scale,
        d_b_scale=d_b_scale,
    )


def route_of(a: Tensor, b: Tensor, *_: Tensor | None) -> Route:
    return a.dtype, b.shape[-2] <= MOST_DIRECT


def sample(draw: Draw, is_direct: bool = True) -> list[Tensor]:
    rows, columns = 19, 5 if is_direct else MOST_DIRECT + 3
    scales = [1 + draw(2, *shape).abs() for shape in ([rows], [columns], [rows, columns])]
    return [draw(2, rows, 37), draw(2, columns, 37), *scales]
