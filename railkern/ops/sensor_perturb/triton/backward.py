import torch
import triton
import triton.language as tl
from torch import Tensor

from railkern.ops.gpu.launch import Tile, Tiles, rows_of
from railkern.ops.gpu.pieces import (
    EVERY_STAGE,
    Cut,
    Rows,
    note,
    noted,
    run_in_stages,
    this_piece,
    whole_rows,
)
from railkern.ops.gpu.rows import Centring, as_they_are, centre, centred, measure
from railkern.ops.gpu.tiles import Matrix, matrix, program, read, span, write, zeros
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
    "sensor_perturb gradient",
    Tile(32, 128, registers=255),
    Tile(16, 128, stages=1, registers=168),
    Tile(16, 128, warps=8, registers=128),
)


@triton.jit
def _copies(k: tl.tensor, length: tl.tensor) -> tl.tensor:
    """How often each bin appears in the full spectrum."""
    return tl.where(2 * (k + 1) == length, 1, 2)[None, :]


@triton.jit
def _pull_back_bins(
    s: Spectrum,
    d: Spectrum,
    r: Rows,
    a: Amplitudes,
    length: tl.tensor,
    seed: tl.tensor,
    threshold: tl.tensor,
    strength: tl.tensor,
    BLOCK: tl.constexpr,
) -> tl.tensor:
    """Takes ``d`` back through each bin's own change. Returns the gradient of the step's size."""
    i, d_step = r.i, zeros(s.re, r.i.shape[0], BLOCK)
    for start in range(r.start, r.stop, BLOCK):
        k = span(start, BLOCK)
        re, im, amplitude = read_bins(s, i, k)
        d_re, d_im = read(d.re, i, k), read(d.im, i, k)
        draws = normal(s.re, seed, BIN_STREAM, i, start, BLOCK)
        step = step_size(a, strength) * draws
        gain, inverse = change_of_bins(amplitude, a, threshold, step)
        outward = tl.where(step < -amplitude, 0, (re * d_re + im * d_im) * inverse)
        d_step += outward * draws * _copies(k, length)
        write_bins(
            d, i, k, gain * (d_re - outward * re * inverse), gain * (d_im - outward * im * inverse)
        )
    tl.debug_barrier()
    return tl.sum(d_step, 1)


@triton.jit
def _pull_back_step(
    s: Spectrum,
    d: Spectrum,
    r: Rows,
    a: Amplitudes,
    length: tl.tensor,
    d_step: tl.tensor,
    strength: tl.tensor,
    BLOCK: tl.constexpr,
) -> None:
    """Every amplitude moves the step through their std."""
    d_std = tl.full((), strength, a.std.dtype) * d_step
    i, slope = r.i, tl.where(a.std == 0, 0, d_std / (s.re.columns * a.std))[:, None]
    for start in range(r.start, r.stop, BLOCK):
        k = span(start, BLOCK)
        re, im, amplitude = read_bins(s, i, k)
        gain = tl.where(amplitude > 0, slope * (amplitude - a.mean[:, None]) / amplitude, 0)
        gain /= _copies(k, length)
        write_bins(d, i, k, read(d.re, i, k) + gain * re, read(d.im, i, k) + gain * im)


@triton.jit
def _along_noise(d_y: Matrix, r: Rows, seed: tl.tensor, BLOCK: tl.constexpr) -> tl.tensor:
    total = zeros(d_y, r.i.shape[0], BLOCK)
    for start in range(r.start, r.stop, BLOCK):
        draws = normal(d_y, seed, NOISE_STREAM, r.i, start, BLOCK)
        total += read(d_y, r.i, span(start, BLOCK)) * draws
    return tl.sum(total, 1)


@triton.jit
def _gather(
    x: Matrix,
    d_y: Matrix,
    through_bins: Matrix,
    d_x: Matrix,
    r: Rows,
    c: Centring,
    d_hiss: tl.tensor,
    noise: tl.tensor,
    BLOCK: tl.constexpr,
) -> None:
    """``through_bins`` is L times too large, and may be ``d_x``."""
    slope = tl.where(c.std == 0, 0, tl.full((), noise, c.std.dtype) * d_hiss / c.std)[:, None]
    for start in range(r.start, r.stop, BLOCK):
        t = span(start, BLOCK)
        indirect = read(through_bins, r.i, t) + slope * centred(x, r.i, t, c)
        total = read(d_y, r.i, t) + indirect / x.columns
        tl.debug_barrier()
        write(d_x, r.i, t, total)


@triton.jit
def _pull_back_windows(
    x_data: tl.tensor,
    d_y_data: tl.tensor,
    d_x_data: tl.tensor,
    spare: tl.tensor,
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
    """The whole gradient. The spectrum of x waits in ``spare``, and its gradient in that of x."""
    x, d_y, d_x = (
        matrix(x_data, rows, LENGTH),
        matrix(d_y_data, rows, LENGTH),
        matrix(d_x_data, rows, LENGTH),
    )
    s, d = (
        spectrum_at(spare, rows, LENGTH // 2, LENGTH),
        spectrum_at(d_x_data, rows, LENGTH // 2, LENGTH),
    )
    i = span(program() * ROWS, ROWS)
    samples, bins = whole_rows(i, LENGTH), whole_rows(i, LENGTH // 2)
    c = measure(x, samples, BLOCK)
    transform(x, s, i, c, table, LENGTH, BINS)
    transform(d_y, d, i, as_they_are(c.std), table, LENGTH, BINS)
    a = measure_amplitudes(s, bins, BLOCK)
    d_step = _pull_back_bins(s, d, bins, a, LENGTH, seed, threshold, strength, BLOCK)
    _pull_back_step(s, d, bins, a, LENGTH, d_step, strength, BLOCK)
    transform_back(d, d_x, i, table, LENGTH, BINS)
    _gather(x, d_y, d_x, d_x, samples, c, _along_noise(d_y, samples, seed, BLOCK), noise, BLOCK)


@triton.jit
def _pull_back_spectra(
    data: tl.tensor,
    d_data: tl.tensor,
    length: tl.tensor,
    seed: tl.tensor,
    threshold: tl.float64,
    strength: tl.float64,
    notes: tl.tensor,
    cut: Cut,
    STAGE: tl.constexpr,
    TILE: tl.constexpr,
) -> None:
    """Turn the spectrum of the output's gradient into that of its pull-back."""
    s, d, piece = (
        spectrum_of_rfft(data, cut),
        spectrum_of_rfft(d_data, cut),
        this_piece(notes, cut, TILE),
    )
    if STAGE == EVERY_STAGE or STAGE == 0:
        note_amplitudes(piece, s, TILE[1])
    if STAGE != 0:
        a = noted_amplitudes(piece)
    if STAGE == EVERY_STAGE or STAGE == 1:
        d_step = _pull_back_bins(s, d, piece.rows, a, length, seed, threshold, strength, TILE[1])
        note(piece, (d_step,), len(a))
    if STAGE == EVERY_STAGE or STAGE == 2:
        _pull_back_step(
            s, d, piece.rows, a, length, tl.sum(noted(piece, len(a)), 1), strength, TILE[1]
        )
        clear_first_bin(d, piece)


@triton.jit
def _gather_gradient(
    centred_data: tl.tensor,
    d_y_data: tl.tensor,
    through_data: tl.tensor,
    d_x_data: tl.tensor,
    stds: tl.tensor,
    seed: tl.tensor,
    noise: tl.float64,
    notes: tl.tensor,
    cut: Cut,
    STAGE: tl.constexpr,
    TILE: tl.constexpr,
) -> None:
    piece, d_y = this_piece(notes, cut, TILE), matrix(d_y_data, cut.rows, cut.columns)
    if STAGE != 1:
        note(piece, (_along_noise(d_y, piece.rows, seed, TILE[1]),))
    if STAGE != 0:
        _gather(
            matrix(centred_data, cut.rows, cut.columns),
            d_y,
            matrix(through_data, cut.rows, cut.columns),
            matrix(d_x_data, cut.rows, cut.columns),
            piece.rows,
            as_they_are(tl.load(stds + piece.rows.i, piece.rows.i < cut.rows, 0)),
            tl.sum(noted(piece, 0), 1),
            noise,
            TILE[1],
        )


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
    rows, length = x.shape
    if is_window(x):
        launch, table = (
            plan_transforms(_pull_back_windows, TILES, rows, length),
            fourier_table(length, x.device),
        )
        launch(
            x,
            d_y_data=d_y,
            d_x_data=d_in[0],
            spare=torch.empty_like(x),
            seed=seed,
            table=table,
            threshold=threshold,
            strength=strength,
            noise=noise,
        )
        return

    centred, _, stds = centre(x)
    spectra = [torch.fft.rfft(each).contiguous() for each in (centred, d_y)]
    parts = map(torch.view_as_real, spectra)
    run_in_stages(
        _pull_back_spectra, 3, (rows, length // 2), *parts, length, seed, threshold, strength
    )
    through_bins = torch.fft.irfft(spectra[1], length, norm="forward").contiguous()
    run_in_stages(
        _gather_gradient, 2, x.shape, centred, d_y, through_bins, d_in[0], stds, seed, noise
    )
