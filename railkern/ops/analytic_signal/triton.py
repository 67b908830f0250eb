import torch
import triton
import triton.language as tl
from torch import Tensor

from railkern.ops.gpu.launch import is_window, launch, rows_of, tiles
from railkern.ops.gpu.rows import centre, hilbert, hilbert_of_window, hilbert_table, measure
from railkern.ops.gpu.tiles import Matrix, matrix, program, read, span, write

ROWS = tl.constexpr(32)


@triton.jit
def _analytic_windows(
    x_data: tl.tensor, out: tl.tensor, table: tl.tensor, rows: tl.tensor, LENGTH: tl.constexpr
) -> None:
    x, i = matrix(x_data, rows, LENGTH), span(program() * ROWS, ROWS)
    c = measure(x, i, 64)
    for start in tl.range(0, LENGTH, 64, disable_licm=True):
        t = span(start, 64)
        turned = c.size[:, None] * hilbert_of_window(x, i, t, c, table)
        write(Matrix(out, rows, LENGTH, 2 * LENGTH, 2), i, t, read(x, i, t))
        write(Matrix(out + 1, rows, LENGTH, 2 * LENGTH, 2), i, t, turned)


def forward(out: Tensor, x: Tensor) -> None:
    if x.numel() == 0:
        return
    x = rows_of(x)
    rows, length = x.shape
    if is_window(x):
        table, parts = hilbert_table(length, x.device), torch.view_as_real(out)
        launch(
            _analytic_windows, tiles(rows, ROWS.value), x, parts, table, rows, length, num_warps=8
        )
    else:
        centred, sizes, _ = centre(x)
        torch.complex(x, hilbert(centred).mul_(sizes[:, None]), out=out.view(x.shape))


def backward(d_in: list[Tensor], d_out: list[Tensor], x: Tensor) -> None:
    # The transform's adjoint is its negative.
    z = torch.empty_like(d_out[0], memory_format=torch.contiguous_format)
    forward(z, d_out[0].imag)
    torch.sub(d_out[0].real, z.imag, out=d_in[0])
