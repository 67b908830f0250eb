import torch
import triton
import triton.language as tl
from torch import Tensor

from railkern.ops.gpu.launch import along_rows, is_window, launch, rows_of, tile_for, tiles
from railkern.ops.gpu.rows import Centring, centre, centred, fourier_table, measure
from railkern.ops.gpu.tiles import (
    Matrix,
    matrix,
    matrix_at,
    product,
    program,
    read,
    span,
    write,
    write_column,
    zeros,
)
from railkern.ops.sensor_perturb.triton.stages import (
    Spectrum,
    add_change,
    clear_first_bin,
    reshape_spectrum,
    spectrum_at,
    spectrum_of_rfft,
    write_bins,
)

# Samples n and L - n share a cosine and negate a sine, which halves both transforms.


@triton.jit
def _mirrored(n: tl.tensor, LENGTH: tl.constexpr) -> tl.tensor:
    """L - n, or a position past the end where that is no other sample."""
    return tl.where(2 * n < LENGTH, LENGTH - n, LENGTH)


@triton.jit
def _cos_and_sin(table: tl.tensor, LENGTH: tl.constexpr) -> tuple[Matrix, Matrix]:
    return (
        matrix_at(table, 0, LENGTH // 2, LENGTH // 2),
        matrix_at(table, 1, LENGTH // 2, LENGTH // 2),
    )


@triton.jit
def _transform(
    x: Matrix,
    s: Spectrum,
    i: tl.tensor,
    c: Centring,
    table: tl.tensor,
    LENGTH: tl.constexpr,
    BINS: tl.constexpr,
) -> None:
    cos, sin = _cos_and_sin(table, LENGTH)
    k = span(0, BINS)
    im = zeros(x, i.shape[0], BINS)
    re = im + centred(x, i, span(0, 1), c)
    for start in range(0, LENGTH // 2, 16):
        n = span(start, 16)
        early, late = centred(x, i, n + 1, c), centred(x, i, _mirrored(n + 1, LENGTH), c)
        re += product(early + late, read(cos, n, k))
        im += product(late - early, read(sin, n, k))
    write_bins(s, i, k, re, im)


@triton.jit
def _transform_back(
    s: Spectrum,
    out: Matrix,
    i: tl.tensor,
    table: tl.tensor,
    LENGTH: tl.constexpr,
    BINS: tl.constexpr,
) -> None:
    cos, sin = _cos_and_sin(table, LENGTH)
    n = span(0, BINS)
    even, odd, first = (
        zeros(out, i.shape[0], BINS),
        zeros(out, i.shape[0], BINS),
        zeros(out, i.shape[0], 16),
    )
    for start in range(0, LENGTH // 2, 16):
        k = span(start, 16)
        copies = tl.where(2 * (k + 1) == LENGTH, 1, 2)[None, :]
        re = copies * read(s.re, i, k)
        first += re
        even += product(re, read(cos, k, n))
        odd += product(copies * read(s.im, i, k), read(sin, k, n))
    tl.debug_barrier()
    write_column(out, i, 0, tl.sum(first, 1))
    write(out, i, tl.where(n < LENGTH // 2, n + 1, LENGTH), even - odd)
    write(out, i, _mirrored(n + 1, LENGTH), even + odd)


@triton.jit
def _perturb_windows(
    x_data: tl.tensor,
    out_data: tl.tensor,
    seed: tl.tensor,
    table: tl.tensor,
    rows: tl.tensor,
    threshold: tl.float64,
    strength: tl.float64,
    noise: tl.float64,
    LENGTH: tl.constexpr,
    BINS: tl.constexpr,
    ROWS: tl.constexpr,
) -> None:
    """The whole op. Between stages, each row waits in its own part of the output."""
    x, out = matrix(x_data, rows, LENGTH), matrix(out_data, rows, LENGTH)
    s, i = spectrum_at(out_data, rows, LENGTH // 2, LENGTH), span(program() * ROWS, ROWS)
    c = measure(x, i, 32)
    _transform(x, s, i, c, table, LENGTH, BINS)
    tl.debug_barrier()
    reshape_spectrum(s, i, seed, threshold, strength, 32)
    tl.debug_barrier()
    _transform_back(s, out, i, table, LENGTH, BINS)
    tl.debug_barrier()
    add_change(x, out, out, i, c.size, tl.full((), noise, tl.float32) * c.std, seed, 32)


@triton.jit
def _reshape_spectra(
    data: tl.tensor,
    seed: tl.tensor,
    rows: tl.tensor,
    length: tl.tensor,
    threshold: tl.float64,
    strength: tl.float64,
    ROWS: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    s, i = spectrum_of_rfft(data, rows, length), span(program() * ROWS, ROWS)
    reshape_spectrum(s, i, seed, threshold, strength, BLOCK)
    clear_first_bin(s, i)


@triton.jit
def _add_changes(
    x: tl.tensor,
    change: tl.tensor,
    out: tl.tensor,
    sizes: tl.tensor,
    stds: tl.tensor,
    seed: tl.tensor,
    rows: tl.tensor,
    length: tl.tensor,
    noise: tl.float64,
    ROWS: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    i = span(program() * ROWS, ROWS)
    size, std = tl.load(sizes + i, i < rows, 0), tl.load(stds + i, i < rows, 0)
    add_change(
        matrix(x, rows, length),
        matrix(change, rows, length),
        matrix(out, rows, length),
        i,
        size,
        tl.full((), noise, std.dtype) * std,
        seed,
        BLOCK,
    )


def forward(
    out: Tensor, x: Tensor, seed: Tensor, threshold: float, strength: float, noise: float
) -> None:
    if x.numel() == 0 or x.shape[-1] == 1:
        out.copy_(x)
        return
    x = rows_of(x)
    rows, length = x.shape
    if is_window(x):
        table, bins = fourier_table(length, x.device), tile_for(length // 2)
        tile = 32 if bins <= 64 else 16
        settings = (threshold, strength, noise, length, bins, tile)
        launch(
            _perturb_windows,
            tiles(rows, tile),
            x,
            out,
            seed,
            table,
            rows,
            *settings,
            num_warps=8,
            num_stages=2,
            maxnreg=255,
        )
        return

    programs, layout = along_rows(x)
    rows_centred, sizes, stds = centre(x)
    spectrum = torch.fft.rfft(rows_centred).contiguous()
    parts = torch.view_as_real(spectrum)
    launch(_reshape_spectra, programs, parts, seed, rows, length, threshold, strength, **layout)
    change = torch.fft.irfft(spectrum, length, norm="forward").contiguous()
    launch(_add_changes, programs, x, change, out, sizes, stds, seed, rows, length, noise, **layout)
