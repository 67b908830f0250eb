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
from railkern.ops.gpu.launch import dense, launch, tiles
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

# A distance this far below the squares that it came from has lost too many digits.
CANCELLED = tl.constexpr(1 / 8)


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
    rows: tl.tensor,
    columns: tl.tensor,
    features: tl.tensor,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> None:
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
        distances /= scale * scale
    write(matrix_at(out, item, rows, columns), i, j, distances)


@triton.jit
def _pull_back(
    own_data: tl.tensor,
    own_notes: tl.tensor,
    other_data: tl.tensor,
    other_notes: tl.tensor,
    distances: tl.tensor,
    d_distances: tl.tensor,
    scale: tl.tensor,
    d_own: tl.tensor,
    d_scale: tl.tensor,
    rows: tl.tensor,
    others: tl.tensor,
    features: tl.tensor,
    IS_B: tl.constexpr,
) -> None:
    """The gradients of one side, a or b, over 32 rows and 64 features."""
    down, across = tl.cdiv(rows, 32), tl.cdiv(tl.maximum(features, 1), 64)
    item, left = program() // across // down, program() % across
    i, d = span(program() // across % down * 32, 32), span(left * 64, 64)
    own = Scaled(matrix_at(own_data, item, rows, features), matrix_at(own_notes, item, rows, 2))
    other = Scaled(
        matrix_at(other_data, item, others, features), matrix_at(other_notes, item, others, 2)
    )
    if IS_B:
        values = transposed(matrix_at(distances, item, others, rows))
        pulls = transposed(matrix_at(d_distances, item, others, rows))
    else:
        values, pulls = (
            matrix_at(distances, item, rows, others),
            matrix_at(d_distances, item, rows, others),
        )
    gradient, d_log_factor = pull_back_distances(own, other, values, pulls, i, d, True)
    write(matrix_at(d_own, item, rows, features), i, d, gradient)
    if scale is not None and left == 0:
        at = item * rows + i
        tl.store(d_scale + at, -d_log_factor / tl.load(scale + at, i < rows, 1), i < rows)


def forward(
    out: Tensor,
    a: Tensor,
    b: Tensor,
    *scales: Tensor | None,
    notes: tuple[Tensor | None, ...] = (None, None),
) -> None:
    rows, columns = out.shape[-2:]
    height, width = (16, 8) if columns <= 16 else (32, 32)
    programs = out.shape[:-2].numel() * tiles(rows, height) * tiles(columns, width)
    inputs = map(dense, (a, b, *scales))
    launch(_distances, programs, *inputs, out, *notes, rows, columns, a.shape[-1], height, width)


def backward(
    d_in: list[Tensor], d_out: list[Tensor], a: Tensor, b: Tensor, *scales: Tensor | None
) -> None:
    if d_out[0].numel() == 0:
        for gradient in d_in:
            gradient.zero_()
        return
    sides, (*side_scales, pair_scale) = [dense(a), dense(b)], map(dense, scales)
    notes = tuple(side.new_empty(*side.shape[:-1], 2) for side in sides)
    pulls = dense(d_out[0])
    distances = pulls.new_empty(pulls.shape)
    forward(distances, *sides, *side_scales, None, notes=notes)
    if pair_scale is not None:
        pulls = pulls / pair_scale.square()
        d_in[-1].copy_(-2 * pulls * distances / pair_scale)

    d_scales, features = iter(d_in[2:]), a.shape[-1]
    for own, other in ((0, 1), (1, 0)):
        scale, rows = side_scales[own], sides[own].shape[-2]
        inputs = (sides[own], notes[own], sides[other], notes[other], distances, pulls, scale)
        outputs = (d_in[own], None if scale is None else next(d_scales))
        programs = a.shape[:-2].numel() * tiles(rows, 32) * tiles(max(features, 1), 64)
        launch(
            _pull_back,
            programs,
            *inputs,
            *outputs,
            rows,
            sides[other].shape[-2],
            features,
            own == 1,
        )
