import torch
import triton
import triton.language as tl
from torch import Tensor

from railkern.ops.gpu.launch import Tile, Tiles, rows_of
from railkern.ops.gpu.pieces import Cut, Rows, run_in_stages, this_piece, whole_rows
from railkern.ops.gpu.rows import centre, measure
from railkern.ops.gpu.tiles import Matrix, matrix, program, read, span, write
from railkern.ops.gpu.windows import fourier_table, is_window
from railkern.ops.sensor_perturb.triton.stages import (
    BIN_STREAM,
    NOISE_STREAM,
    Amplitudes,
    Spectrum,
    change_of_bins,
    clear_first_bin,
    measure_amplitudes,
    normal,
    note_amplitudes,
    noted_amplitudes,
    read_bins,
    spectrum_at,
    spectrum_of_rfft,
    step_size,
    write_bins,
)
from railkern.ops.sensor_perturb.triton.transforms import plan_transforms, transform, transform_back

TILES = Tiles(
    "sensor_perturb",
    Tile(32, 128, registers=255),
    Tile(16, 128, stages=1, registers=168),
    Tile(16, 128, warps=8, registers=128),
)


@triton.jit
def _reshape_spectrum(
    s: Spectrum,
    r: Rows,
    a: Amplitudes,
    seed: tl.tensor,
    threshold: tl.tensor,
    strength: tl.tensor,
    BLOCK: tl.constexpr,
) -> None:
    """Replace the spectrum with the change to it."""
    for start in range(r.start, r.stop, BLOCK):
        k = span(start, BLOCK)
        re, im, amplitude = read_bins(s, r.i, k)
        step = step_size(a, strength) * normal(s.re, seed, BIN_STREAM, r.i, start, BLOCK)
        gain, _ = change_of_bins(amplitude, a, threshold, step)
        write_bins(s, r.i, k, gain * re, gain * im)


@triton.jit
def _add_change(
    x: Matrix,
    change: Matrix,
    out: Matrix,
    r: Rows,
    size: tl.tensor,
    hiss: tl.tensor,
    seed: tl.tensor,
    BLOCK: tl.constexpr,
) -> None:
    """out = x + size * (change / L + hiss * noise). ``change`` may be ``out``."""
    for start in range(r.start, r.stop, BLOCK):
        t = span(start, BLOCK)
        noise = hiss[:, None] * normal(x, seed, NOISE_STREAM, r.i, start, BLOCK)
        y = read(x, r.i, t) + size[:, None] * (read(change, r.i, t) / x.columns + noise)
        tl.debug_barrier()
        write(out, r.i, t, y)


@triton.jit
def _perturb_windows(
    x_data: tl.tensor,
    out_data: tl.tensor,
    seed: tl.tensor,
    table: tl.tensor,
    threshold: tl.float64,
    strength: tl.float64,
    noise: tl.float64,
    rows: tl.tensor,
    LENGTH: tl.constexpr,
    ROWS: tl.constexpr,
    BINS: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    """The whole op. Between stages, each row waits in its own part of the output."""
    x, out = matrix(x_data, rows, LENGTH), matrix(out_data, rows, LENGTH)
    s, i = spectrum_at(out_data, rows, LENGTH // 2, LENGTH), span(program() * ROWS, ROWS)
    samples, bins = whole_rows(i, LENGTH), whole_rows(i, LENGTH // 2)
    c = measure(x, samples, BLOCK)
    transform(x, s, i, c, table, LENGTH, BINS)
    _reshape_spectrum(s, bins, measure_amplitudes(s, bins, BLOCK), seed, threshold, strength, BLOCK)
    transform_back(s, out, i, table, LENGTH, BINS)
    _add_change(x, out, out, samples, c.size, tl.full((), noise, tl.float32) * c.std, seed, BLOCK)


@triton.jit
def _reshape_spectra(
    data: tl.tensor,
    seed: tl.tensor,
    threshold: tl.float64,
    strength: tl.float64,
    notes: tl.tensor,
    cut: Cut,
    STAGE: tl.constexpr,
    TILE: tl.constexpr,
) -> None:
    s, piece = spectrum_of_rfft(data, cut), this_piece(notes, cut, TILE)
    if STAGE != 1:
        note_amplitudes(piece, s, TILE[1])
    if STAGE != 0:
        _reshape_spectrum(
            s, piece.rows, noted_amplitudes(piece), seed, threshold, strength, TILE[1]
        )
        clear_first_bin(s, piece)


@triton.jit
def _add_changes(
    x_data: tl.tensor,
    change_data: tl.tensor,
    out_data: tl.tensor,
    sizes: tl.tensor,
    stds: tl.tensor,
    seed: tl.tensor,
    noise: tl.float64,
    notes: tl.tensor,
    cut: Cut,
    STAGE: tl.constexpr,
    TILE: tl.constexpr,
) -> None:
    r, x = this_piece(notes, cut, TILE).rows, matrix(x_data, cut.rows, cut.columns)
    change, out = matrix(change_data, x.rows, x.columns), matrix(out_data, x.rows, x.columns)
    size, std = tl.load(sizes + r.i, r.i < x.rows, 0), tl.load(stds + r.i, r.i < x.rows, 0)
    _add_change(x, change, out, r, size, tl.full((), noise, std.dtype) * std, seed, TILE[1])


def forward(
    out: Tensor, x: Tensor, seed: Tensor, threshold: float, strength: float, noise: float
) -> None:
    if x.numel() == 0 or x.shape[-1] == 1:
        out.copy_(x)
        return
    x = rows_of(x)
    rows, length = x.shape
    if is_window(x):
        launch = plan_transforms(_perturb_windows, TILES, rows, length)
        launch(
            x,
            out_data=out,
            seed=seed,
            table=fourier_table(length, x.device),
            threshold=threshold,
            strength=strength,
            noise=noise,
        )
        return

    centred, sizes, stds = centre(x)
    spectrum = torch.fft.rfft(centred).contiguous()
    parts = torch.view_as_real(spectrum)
    run_in_stages(_reshape_spectra, 2, (rows, length // 2), parts, seed, threshold, strength)
    change = torch.fft.irfft(spectrum, length, norm="forward").contiguous()
    run_in_stages(_add_changes, 1, x.shape, x, change, out, sizes, stds, seed, noise)
