"""Each row's standardised envelope and unit phasors, in one launch for window-sized rows."""

from typing import NamedTuple

import torch
import triton
import triton.language as tl
from torch import Tensor

from railkern.ops.gpu.launch import along_rows, is_window, launch, tiles
from railkern.ops.gpu.rows import (
    centre,
    centred,
    hilbert,
    hilbert_of_window,
    hilbert_table,
    measure,
)
from railkern.ops.gpu.tiles import matrix, matrix_at, program, read, span, write, zeros
from railkern.ops.synchrony.reference import FLAT_ENVELOPE


class Features(NamedTuple):
    """What the pair sums need of each row.

    Attributes:
        planes: ``(3 or 4, rows, L)``: the envelope less its mean, at unit norm; the phase's cosine
            and sine; and for the gradient 1 / envelope. All are 0 for a constant row.
        facts: ``(3, rows)``: 1 unless the row is constant; the factor that gave the envelope unit
            norm; and the size that centring took out.
    """

    planes: Tensor
    facts: Tensor


@triton.jit
def _features(
    x_data: tl.tensor,
    source: tl.tensor,
    planes: tl.tensor,
    facts: tl.tensor,
    rows: tl.tensor,
    length: tl.tensor,
    FLAT: tl.constexpr,
    WINDOW: tl.constexpr,
    INVERSE: tl.constexpr,
    ROWS: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    """``source`` is the Hilbert table for a window, and otherwise the centred rows' transform."""
    x, i = matrix(x_data, rows, length), span(program() * ROWS, ROWS)
    envelope = matrix_at(planes, 0, rows, length)
    c, total = measure(x, i, BLOCK), zeros(x, ROWS, BLOCK)
    live = (c.std != 0).to(c.std.dtype)
    for start in tl.range(0, length, BLOCK, disable_licm=True):  # hoisting would spill registers
        t = span(start, BLOCK)
        if WINDOW:
            im = hilbert_of_window(x, i, t, c, source)
        else:
            im = read(matrix(source, rows, length), i, t)
        re = centred(x, i, t, c)
        magnitude = tl.sqrt(re * re + im * im)
        inverse = tl.where(magnitude == 0, 0, 1 / magnitude)
        total += magnitude
        write(envelope, i, t, magnitude)
        write(
            matrix_at(planes, 1, rows, length),
            i,
            t,
            tl.where(magnitude == 0, live[:, None], re * inverse),
        )
        write(matrix_at(planes, 2, rows, length), i, t, im * inverse)
        if INVERSE:
            write(matrix_at(planes, 3, rows, length), i, t, inverse)
    tl.debug_barrier()

    mean = tl.sum(total, 1) / length
    total, squares = zeros(x, ROWS, BLOCK), zeros(x, ROWS, BLOCK)
    for start in range(0, length, BLOCK):
        t = span(start, BLOCK)
        deviation = tl.where(t[None, :] < length, read(envelope, i, t) - mean[:, None], 0)
        total += deviation
        squares += deviation * deviation
    offset = tl.sum(total, 1) / length
    variance = tl.sum(squares, 1) / length - offset * offset
    gain = tl.where(variance <= (FLAT * mean) * (FLAT * mean), 0, 1 / tl.sqrt(variance * length))
    for start in range(0, length, BLOCK):
        t = span(start, BLOCK)
        unit = (read(envelope, i, t) - (mean + offset)[:, None]) * gain[:, None]
        tl.debug_barrier()
        write(envelope, i, t, unit)
    tl.store(facts + i, live, i < rows)
    tl.store(facts + rows + i, gain, i < rows)
    tl.store(facts + rows + rows + i, c.size, i < rows)


def features(x: Tensor, for_gradient: bool = False) -> Features:
    """Of dense rows ``(rows, L)``."""
    found = Features(x.new_empty(3 + for_gradient, *x.shape), x.new_empty(3, len(x)))
    if is_window(x):
        source = hilbert_table(x.shape[-1], x.device)
        programs, layout = (
            tiles(len(x), 32),
            {"ROWS": 32, "BLOCK": 32, "num_warps": 8, "num_stages": 1},
        )
    else:
        source = hilbert(centre(x)[0]).contiguous()
        programs, layout = along_rows(x)
    flat = FLAT_ENVELOPE * torch.finfo(x.dtype).eps
    launch(
        _features, programs, x, source, *found, *x.shape, flat, is_window(x), for_gradient, **layout
    )
    return found
