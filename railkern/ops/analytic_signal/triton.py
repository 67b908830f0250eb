import torch
import triton
import triton.language as tl
from torch import Tensor

from railkern.ops.gpu.launch import Tile, Tiles, rows_of
from railkern.ops.gpu.pieces import whole_rows
from railkern.ops.gpu.rows import centre, hilbert, measure
from railkern.ops.gpu.tiles import Matrix, matrix, program, read, span, write
from railkern.ops.gpu.windows import (
    hilbert_of_window,
    hilbert_table,
    is_window,
    plan_hilbert,
    route_of,
    sample_signals,
)
from railkern.ops.guard import Draw

__all__ = ["backward", "forward", "route_of", "sample"]

TILES = Tiles(
    "analytic_signal",
    Tile(32, 128, stages=1, registers=255),
    Tile(16, 128, registers=168),
    Tile(16, 128, warps=8, registers=128),
)


@triton.jit
def _analytic_windows(
    x_data: tl.tensor,
    z_data: tl.tensor,
    table: tl.tensor,
    IS_GRADIENT: tl.constexpr,
    rows: tl.tensor,
    LENGTH: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    """From x to z, or from the gradient of z to that of x."""
    x, i = matrix(x_data, rows, LENGTH), span(program() * ROWS, ROWS)
    re, im = (
        Matrix(z_data, rows, LENGTH, 2 * LENGTH, 2),
        Matrix(z_data + 1, rows, LENGTH, 2 * LENGTH, 2),
    )
    source = im if IS_GRADIENT else x
    c = measure(source, whole_rows(i, LENGTH), BLOCK)
    for start in tl.range(0, LENGTH, COLUMNS, disable_licm=True):  # hoisting would spill registers
        t = span(start, COLUMNS)
        turned = c.size[:, None] * hilbert_of_window(source, i, t, c, table, LENGTH)
        if IS_GRADIENT:
            write(x, i, t, read(re, i, t) - turned)
        else:
            write(re, i, t, read(x, i, t))
            write(im, i, t, turned)


def _run_on_windows(x: Tensor, z: Tensor, *, is_gradient: bool) -> None:
    launch = plan_hilbert(_analytic_windows, TILES, *x.shape)
    launch(
        x,
        z_data=torch.view_as_real(z),
        table=hilbert_table(x.shape[-1], x.device),
        IS_GRADIENT=is_gradient,
    )


def _hilbert(x: Tensor) -> Tensor:
    centred, sizes, _ = centre(x)
    return hilbert(centred).mul_(sizes[:, None])


def forward(out: Tensor, x: Tensor) -> None:
    if x.numel() == 0:
        return
    x = rows_of(x)
    if is_window(x):
        _run_on_windows(x, out, is_gradient=False)
    else:
        torch.complex(x, _hilbert(x), out=out.view(x.shape))


def backward(d_in: list[Tensor], d_out: list[Tensor], x: Tensor) -> None:
    """The transform's adjoint is its negative."""
    if x.numel() == 0:
        return
    d_x, d_z = rows_of(d_in[0]), rows_of(d_out[0].resolve_conj())
    if is_window(x):
        _run_on_windows(d_x, d_z, is_gradient=True)
    else:
        torch.sub(d_z.real, _hilbert(rows_of(d_z.imag)), out=d_x)


def sample(draw: Draw, as_windows: bool = True) -> tuple[Tensor]:
    return (sample_signals(draw, as_windows),)
