import torch
import triton
import triton.language as tl
from torch import Tensor

from railkern.ops.gpu.launch import along_rows, launch, rows_of
from railkern.ops.gpu.rows import centre
from railkern.ops.gpu.tiles import matrix, program, read, span, write, zeros
from railkern.ops.sensor_perturb.triton.stages import (
    BIN_STREAM,
    NOISE_STREAM,
    change_of_bins,
    clear_first_bin,
    measure_amplitudes,
    normal,
    read_bins,
    spectrum_of_rfft,
    write_bins,
)


@triton.jit
def _pull_back_spectra(
    data: tl.tensor,
    d_data: tl.tensor,
    seed: tl.tensor,
    rows: tl.tensor,
    length: tl.tensor,
    threshold: tl.float64,
    strength: tl.float64,
    ROWS: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    """Turn the spectrum of the output's gradient into that of its pull-back."""
    s, d = spectrum_of_rfft(data, rows, length), spectrum_of_rfft(d_data, rows, length)
    i, bins = span(program() * ROWS, ROWS), length // 2
    a = measure_amplitudes(s, i, threshold, BLOCK)
    scale, d_step = tl.full((), strength, a.std.dtype), zeros(s.re, ROWS, BLOCK)
    for start in range(0, bins, BLOCK):
        k = span(start, BLOCK)
        re, im, amplitude = read_bins(s, i, k)
        d_re, d_im = read(d.re, i, k), read(d.im, i, k)
        draws = normal(s.re, seed, BIN_STREAM, i, start, BLOCK)
        gain, inverse = change_of_bins(amplitude, a, scale * a.std * draws)
        silenced = scale * a.std * draws < -amplitude
        outward = tl.where(silenced, 0, (re * d_re + im * d_im) * inverse)
        d_step += outward * draws * tl.where(2 * (k + 1) == length, 1, 2)[None, :]
        write_bins(
            d, i, k, gain * (d_re - outward * re * inverse), gain * (d_im - outward * im * inverse)
        )
    tl.debug_barrier()

    # Every amplitude moves the step through their std.
    slope = tl.where(a.std == 0, 0, scale * tl.sum(d_step, 1)[:, None] / (bins * a.std))
    for start in range(0, bins, BLOCK):
        k = span(start, BLOCK)
        re, im, amplitude = read_bins(s, i, k)
        gain = tl.where(amplitude > 0, slope * (amplitude - a.mean) / amplitude, 0)
        gain /= tl.where(2 * (k + 1) == length, 1, 2)[None, :]
        write_bins(d, i, k, read(d.re, i, k) + gain * re, read(d.im, i, k) + gain * im)
    clear_first_bin(d, i)


@triton.jit
def _gather_gradient(
    d_out: tl.tensor,
    through_bins: tl.tensor,
    centred: tl.tensor,
    stds: tl.tensor,
    d_x: tl.tensor,
    seed: tl.tensor,
    rows: tl.tensor,
    length: tl.tensor,
    noise: tl.float64,
    ROWS: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    i, d_y = span(program() * ROWS, ROWS), matrix(d_out, rows, length)
    d_std = zeros(d_y, ROWS, BLOCK)
    for start in range(0, length, BLOCK):
        d_std += read(d_y, i, span(start, BLOCK)) * normal(d_y, seed, NOISE_STREAM, i, start, BLOCK)
    std = tl.load(stds + i, i < rows, 0)
    slope = tl.where(std == 0, 0, tl.full((), noise, std.dtype) * tl.sum(d_std, 1) / (length * std))
    for start in range(0, length, BLOCK):
        t = span(start, BLOCK)
        total = read(d_y, i, t) + read(matrix(through_bins, rows, length), i, t)
        total += slope[:, None] * read(matrix(centred, rows, length), i, t)
        write(matrix(d_x, rows, length), i, t, total)


def backward(
    d_in: list[Tensor],
    d_out: list[Tensor],
    x: Tensor,
    seed: Tensor,
    threshold: float,
    strength: float,
    noise: float,
) -> None:
    if x.numel() == 0 or x.shape[-1] == 1:
        d_in[0].copy_(d_out[0])
        return
    x, d_y = rows_of(x), rows_of(d_out[0])
    programs, layout = along_rows(x)
    centred, _, stds = centre(x)
    spectra = [torch.fft.rfft(each).contiguous() for each in (centred, d_y)]
    parts = map(torch.view_as_real, spectra)
    launch(_pull_back_spectra, programs, *parts, seed, *x.shape, threshold, strength, **layout)
    through_bins = torch.fft.irfft(spectra[1], x.shape[-1]).contiguous()
    arrays = (d_y, through_bins, centred, stds, d_in[0], seed)
    launch(_gather_gradient, programs, *arrays, *x.shape, noise, **layout)
