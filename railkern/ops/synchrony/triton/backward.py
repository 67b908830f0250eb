import torch
import triton
import triton.language as tl
from torch import Tensor

from railkern.ops.analytic_signal import triton as analytic_signal
from railkern.ops.gpu.launch import dense, launch, rows_of, tile_for, tiles
from railkern.ops.gpu.tiles import (
    matrix_at,
    program,
    read,
    read_column,
    span,
    transposed,
    write,
    zeros,
)
from railkern.ops.synchrony.triton.features import features
from railkern.ops.synchrony.triton.forward import sum_pairs


@triton.jit
def _pull_back_pairs(
    planes: tl.tensor,
    d_out: tl.tensor,
    phasors: tl.tensor,
    d_planes: tl.tensor,
    windows: tl.tensor,
    channels: tl.tensor,
    length: tl.tensor,
    KINK: tl.constexpr,
    TILE: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    """For a tile of channels and instants, the gradients of the unit envelope and of the phase.

    ``phasors`` is None, or for the phase-locking value each pair's mean phasor.
    """
    down, across = tl.cdiv(channels, TILE), tl.cdiv(length, BLOCK)
    window = program() // across // down
    i, t = span(program() // across % down * TILE, TILE), span(program() % across * BLOCK, BLOCK)
    units = matrix_at(planes, window, channels, length)
    cosines = matrix_at(planes, window + windows, channels, length)
    sines = matrix_at(planes, window + windows + windows, channels, length)
    d_pairs = matrix_at(d_out, window, channels, channels)

    cos, sin = read(cosines, i, t), read(sines, i, t)
    d_unit, d_phase = zeros(units, TILE, BLOCK), zeros(units, TILE, BLOCK)
    for j in range(0, channels):
        pull = tl.where(
            i == j, 0, read_column(d_pairs, i, j) + read_column(transposed(d_pairs), i, j)
        )
        cos_j = read_column(transposed(cosines), t, j)[None, :]
        sin_j = read_column(transposed(sines), t, j)[None, :]
        gap_sin, gap_cos = sin * cos_j - cos * sin_j, cos * cos_j + sin * sin_j
        if phasors is None:
            d_unit += pull[:, None] * read_column(transposed(units), t, j)[None, :]
            side = tl.where(gap_sin > KINK, 1, tl.where(gap_sin < -KINK, -1, 0))
            d_phase -= pull[:, None] * side * gap_cos
        else:
            re = read_column(matrix_at(phasors, 2 * window, channels, channels), i, j)
            im = read_column(matrix_at(phasors, 2 * window + 1, channels, channels), i, j)
            modulus = tl.sqrt(re * re + im * im)
            pull = tl.where(modulus == 0, 0, pull / modulus)
            d_phase += (pull * im)[:, None] * gap_cos - (pull * re)[:, None] * gap_sin
    write(matrix_at(d_planes, window, channels, length), i, t, d_unit)
    write(matrix_at(d_planes, window + windows, channels, length), i, t, d_phase)


def backward(
    d_in: list[Tensor], d_out: list[Tensor], x: Tensor, weight: float, locking: bool
) -> None:
    if x.numel() == 0:
        return
    (channels, length), rows = x.shape[-2:], rows_of(x)
    windows, found, phasors = len(rows) // channels, features(rows, for_gradient=True), None
    if locking:
        weight, phasors = 0.0, x.new_empty(windows, 2, channels, channels)
        sum_pairs(phasors, found, weight, locking, parts=True)

    d_planes, tile = x.new_empty(2, *rows.shape), tile_for(channels, least=2, most=8)
    programs = windows * tiles(channels, tile) * tiles(length, 256)
    arrays = (found.planes, dense(d_out[0]), phasors, d_planes)
    kink = 2 * torch.finfo(x.dtype).eps
    launch(
        _pull_back_pairs, programs, *arrays, windows, channels, length, kink, tile, 256, num_warps=8
    )

    (unit, cos, sin, inverse), (d_unit, d_phase) = found.planes, d_planes
    _, gain, size = found.facts[..., None]
    outward = (
        (d_unit - unit * (d_unit * unit).sum(-1, keepdim=True)) * (weight * gain) * (inverse > 0)
    )
    around = d_phase * inverse * ((1 - weight) / length)
    d_z, d_rows = torch.complex(outward, around) * torch.complex(cos, sin), d_in[0].view(rows.shape)
    analytic_signal.backward([d_rows], [d_z], rows)
    d_rows.sub_(d_rows.mean(-1, keepdim=True)).div_(size)
