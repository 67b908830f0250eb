"""The stages between and after the transforms, for a tile of rows of any length."""

import math
from typing import NamedTuple

import triton
import triton.language as tl

from railkern.ops.gpu.tiles import Matrix, read, span, write, zeros
from railkern.ops.sensor_perturb import philox, reference

ROUNDS, TURN = tl.constexpr(philox.ROUNDS), tl.constexpr(2 * math.pi)
BIN_STREAM, NOISE_STREAM = tl.constexpr(reference.BIN_STREAM), tl.constexpr(reference.NOISE_STREAM)


class Spectrum(NamedTuple):
    """Bins 1 to L // 2 of each row."""

    re: Matrix
    im: Matrix


class Amplitudes(NamedTuple):
    """Of each row."""

    cutoff: tl.tensor
    mean: tl.tensor
    std: tl.tensor


@triton.jit
def spectrum_at(
    first_bin: tl.tensor, rows: tl.tensor, bins: tl.tensor, stride: tl.tensor
) -> Spectrum:
    return Spectrum(
        Matrix(first_bin, rows, bins, stride, 2), Matrix(first_bin + 1, rows, bins, stride, 2)
    )


@triton.jit
def spectrum_of_rfft(data: tl.tensor, rows: tl.tensor, length: tl.tensor) -> Spectrum:
    return spectrum_at(data + 2, rows, length // 2, 2 * (length // 2 + 1))


@triton.jit
def clear_first_bin(s: Spectrum, i: tl.tensor) -> None:
    """Zero bin 0, which lies before a spectrum that the FFT library made."""
    tl.store(
        s.re.data + i[:, None] * s.re.row_stride + span(-2, 2)[None, :], 0, i[:, None] < s.re.rows
    )


@triton.jit
def _box_muller(
    first: tl.tensor, second: tl.tensor, dtype: tl.constexpr
) -> tuple[tl.tensor, tl.tensor]:
    radius = tl.sqrt(-2 * tl.log(((first >> 8) + 1).to(dtype) * 2.0**-24))
    angle = (second >> 8).to(dtype) * 2.0**-24 * TURN
    return radius * tl.cos(angle), radius * tl.sin(angle)


@triton.jit
def normal(
    like: Matrix,
    seed: tl.tensor,
    STREAM: tl.constexpr,
    i: tl.tensor,
    start: tl.tensor,
    BLOCK: tl.constexpr,
) -> tl.tensor:
    """Positions ``start`` on of the draws that ``philox.normal_like`` gives rows ``i``."""
    zero = tl.zeros((i.shape[0], BLOCK // 4), tl.uint32)
    block, row = span(start // 4, BLOCK // 4).to(tl.uint32)[None, :], i[:, None]
    low, high = row.to(tl.uint32), (row >> 32).to(tl.uint32)
    w0, w1, w2, w3 = tl.philox(
        tl.load(seed), zero + block, zero + STREAM, zero + low, zero + high, ROUNDS
    )
    n0, n1 = _box_muller(w0, w1, like.data.dtype.element_ty)
    n2, n3 = _box_muller(w2, w3, like.data.dtype.element_ty)
    return tl.join(tl.join(n0, n2), tl.join(n1, n3)).reshape(i.shape[0], BLOCK)


@triton.jit
def read_bins(s: Spectrum, i: tl.tensor, k: tl.tensor) -> tuple[tl.tensor, tl.tensor, tl.tensor]:
    re, im = read(s.re, i, k), read(s.im, i, k)
    return re, im, tl.sqrt(re * re + im * im)


@triton.jit
def write_bins(s: Spectrum, i: tl.tensor, k: tl.tensor, re: tl.tensor, im: tl.tensor) -> None:
    tl.debug_barrier()  # the bins are replaced in place, and other threads may still need them
    write(s.re, i, k, re)
    write(s.im, i, k, im)


@triton.jit
def measure_amplitudes(
    s: Spectrum, i: tl.tensor, threshold: tl.tensor, BLOCK: tl.constexpr
) -> Amplitudes:
    bins = s.re.columns
    total, peak = zeros(s.re, i.shape[0], BLOCK), zeros(s.re, i.shape[0], BLOCK)
    for start in range(0, bins, BLOCK):
        amplitude = read_bins(s, i, span(start, BLOCK))[2]
        total += amplitude
        peak = tl.maximum(peak, amplitude)
    mean, squares = tl.sum(total, 1) / bins, zeros(s.re, i.shape[0], BLOCK)
    for start in range(0, bins, BLOCK):
        k = span(start, BLOCK)
        deviation = tl.where(k[None, :] < bins, read_bins(s, i, k)[2] - mean[:, None], 0)
        squares += deviation * deviation
    cutoff = tl.full((), threshold, mean.dtype) * tl.max(peak, 1)
    return Amplitudes(cutoff[:, None], mean[:, None], tl.sqrt(tl.sum(squares, 1) / bins)[:, None])


@triton.jit
def change_of_bins(
    amplitude: tl.tensor, a: Amplitudes, step: tl.tensor
) -> tuple[tl.tensor, tl.tensor]:
    """Each selected bin's change as a share of itself, and 1 / amplitude; 0 for the others."""
    inverse = tl.where((amplitude >= a.cutoff) & (amplitude > 0), 1 / amplitude, 0)
    return tl.maximum(step, -amplitude) * inverse, inverse


@triton.jit
def reshape_spectrum(
    s: Spectrum,
    i: tl.tensor,
    seed: tl.tensor,
    threshold: tl.tensor,
    strength: tl.tensor,
    BLOCK: tl.constexpr,
) -> None:
    """Replace the spectrum with the change to it."""
    a = measure_amplitudes(s, i, threshold, BLOCK)
    for start in range(0, s.re.columns, BLOCK):
        k = span(start, BLOCK)
        re, im, amplitude = read_bins(s, i, k)
        step = (
            tl.full((), strength, re.dtype)
            * a.std
            * normal(s.re, seed, BIN_STREAM, i, start, BLOCK)
        )
        gain, _ = change_of_bins(amplitude, a, step)
        write_bins(s, i, k, gain * re, gain * im)


@triton.jit
def add_change(
    x: Matrix,
    change: Matrix,
    out: Matrix,
    i: tl.tensor,
    size: tl.tensor,
    hiss: tl.tensor,
    seed: tl.tensor,
    BLOCK: tl.constexpr,
) -> None:
    """out = x + size * (change / L + hiss * noise). ``change`` may be ``out``."""
    for start in range(0, x.columns, BLOCK):
        t = span(start, BLOCK)
        noise = hiss[:, None] * normal(x, seed, NOISE_STREAM, i, start, BLOCK)
        y = read(x, i, t) + size[:, None] * (read(change, i, t) / x.columns + noise)
        tl.debug_barrier()
        write(out, i, t, y)
