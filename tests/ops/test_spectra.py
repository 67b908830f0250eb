import math
import random

import numpy as np
import pytest
import torch

import railkern
from railkern import envelope_spectrum, log_spectrum
from railkern.ops.filter_bank import filter_bank
from railkern.ops.lagged_dots import lagged_dots
from railkern.ops.window_statistics import window_statistics
from tests.helpers import (
    DTYPES,
    LENGTHS,
    TOLERANCE,
    assert_gradients_match,
    assert_rows_close,
    in_float64,
    kernels_run,
    random_signals,
    scrambled,
    threads,
)

with_and_without_kernels = pytest.mark.parametrize("device", ["cpp", "reference"], indirect=True)


def check_amplitudes(x, tapers):
    """Against the level that the row's spread gives a bin, beside rounding of the logarithm."""
    actual = log_spectrum(x, tapers=tapers, floor=0).double().exp()
    expected = in_float64(log_spectrum, x, tapers=tapers, floor=0).exp()
    usual = x.double().std(-1, correction=0, keepdim=True) * math.sqrt(x.shape[-1] / 2)
    assert ((actual - expected).abs() <= TOLERANCE[x.dtype] * (usual + expected / 10)).all()


@with_and_without_kernels
@pytest.mark.parametrize("tapers", [1, 3])
def test_log_spectrum_follows_the_definition(device, tapers):
    x = np.random.default_rng(0).normal(3, size=(9, 100))
    shapes = np.sin(np.pi * np.arange(1, tapers + 1)[:, None, None] * (np.arange(100) + 0.5) / 100)
    expected = np.log(np.sqrt((abs(np.fft.rfft(shapes * x)) ** 2).mean(0)) + 0.5)
    actual = log_spectrum(torch.from_numpy(x), tapers=tapers, floor=0.5)
    np.testing.assert_allclose(actual, expected, atol=1e-12)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("length", LENGTHS)
def test_log_spectrum_at_any_length(length, dtype):
    for rows in (1, 19):
        check_amplitudes(torch.randn(rows, length, dtype=dtype), tapers=1 + length % 4)


@with_and_without_kernels
@pytest.mark.parametrize("seed", range(16))
def test_log_spectrum_in_any_shape_layout_and_scale(device, seed):
    check_amplitudes(random_signals(seed, DTYPES[seed % 2], device), tapers=1 + seed % 3)


@with_and_without_kernels
@pytest.mark.parametrize("size", [1e-30, 1e30])
def test_extreme_sizes(device, size):
    x = torch.randn(3, 300)
    check_amplitudes(size * x, tapers=2)
    torch.testing.assert_close(envelope_spectrum(size * x), envelope_spectrum(x), rtol=0, atol=1e-3)


@pytest.mark.parametrize("shape", [(19, 16), (2, 67), (9, 243), (1, 1024), (1, 10007)], ids=str)
def test_log_spectrums_gradient(shape):
    x = torch.randn(shape, dtype=torch.float64) * 7 + 100
    assert_gradients_match(lambda x: log_spectrum(x, tapers=3), x, tolerance=1e-9)


@with_and_without_kernels
@pytest.mark.parametrize("op", [log_spectrum, envelope_spectrum])
def test_dead_channels_stay_finite(device, op):
    x = torch.zeros(2, 256).index_fill(0, torch.tensor(1), 9.8).requires_grad_()
    (gradient,) = torch.autograd.grad(op(x).sum(), x)
    assert gradient.isfinite().all()
    with torch.no_grad():
        assert op(x).flatten()[0] == pytest.approx(math.log(1e-3) if op is log_spectrum else 0)


@with_and_without_kernels
@pytest.mark.parametrize("op", [log_spectrum, envelope_spectrum])
@pytest.mark.parametrize("bad", [torch.nan, torch.inf])
def test_a_nan_stays_in_its_window(device, op, bad):
    x = torch.randn(9, 2, 300)
    expected = op(x)
    x[4, 1, 9] = bad
    expected[(4, 1) if op is log_spectrum else 4] = torch.nan
    torch.testing.assert_close(op(x), expected, rtol=0, atol=0, equal_nan=True)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("length", [n for n in LENGTHS if n >= 256])
def test_envelope_spectrum_matches_float64(length, dtype):
    rng = random.Random(length)
    shape = (rng.randint(1, 7), rng.randint(1, 4))
    x = (torch.randn(*shape, length) + 1000) * 10.0 ** torch.randint(-8, 9, (*shape, 1))
    x = scrambled(x.to(dtype), rng)
    with kernels_run() as names, threads(3):
        actual = envelope_spectrum(x)
    with threads(1):
        assert torch.equal(envelope_spectrum(x), actual)
    assert names == ["envelope_spectrum"]
    assert_rows_close(actual, in_float64(envelope_spectrum, x), TOLERANCE[dtype], scale=1)


STEEP_SPECTRA = {
    "random walk": lambda noise: noise.cumsum(-1),
    "its integral": lambda noise: noise.cumsum(-1).cumsum(-1),
    "ramp": lambda noise: noise + torch.arange(noise.shape[-1]),
    "click": lambda noise: noise + 1e5 * (torch.arange(noise.shape[-1]) == 100),
    "loud tone": lambda noise: noise + 1e4 * torch.sin(0.3 * torch.arange(noise.shape[-1])),
}


@with_and_without_kernels
@pytest.mark.parametrize("shaped", STEEP_SPECTRA.values(), ids=STEEP_SPECTRA)
@pytest.mark.parametrize("shape", [(19, 1, 300), (2, 1, 10_007), (1, 2, 2**19)], ids=str)
def test_envelope_spectrum_keeps_the_phases_of_faint_bins(device, shaped, shape):
    x = shaped(torch.randn(shape))
    assert_rows_close(envelope_spectrum(x), in_float64(envelope_spectrum, x), 1e-4, scale=1)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: log_spectrum(x, tapers=0), "tapers must be at least 1, got 0"),
        (lambda x: log_spectrum(x, tapers=5000), "tapers must be at most 1024, got 5000"),
        (lambda x: log_spectrum(x, floor=-1), "floor must .* got -1"),
        (lambda x: envelope_spectrum(x[:, :255]), "256 samples or more.* got \\(2, 255\\)"),
        (lambda x: envelope_spectrum(x[:0]), "at least one channel"),
        (lambda x: envelope_spectrum(x[0]), "channels, time"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call(torch.randn(2, 300))


@pytest.mark.parametrize("seed", range(24))
def test_filter_bank_is_a_convolution(seed):
    rng, dtype = random.Random(seed), DTYPES[seed % 2]
    inputs, taps = rng.choice([1, 3, 20, 58]), rng.choice([1, 2, 7, 13, 40])
    x = torch.randn(rng.choice([1, 5, 33]), inputs, taps + rng.choice([0, 9, 230]), dtype=dtype)
    weight = torch.randn(rng.choice([1, 7, inputs]), inputs, taps, dtype=dtype)
    with threads(1):
        actual = filter_bank(scrambled(x, rng), weight)
    expected, usual = in_float64(filter_bank, x, weight), math.sqrt(inputs * taps)
    assert_rows_close(actual, expected, TOLERANCE[dtype] / 10, scale=usual)
    with threads(3):
        assert torch.equal(filter_bank(x, weight), actual)


@pytest.mark.parametrize("seed", range(12))
def test_lagged_dots_match_their_reference(seed):
    rng, dtype = random.Random(seed), DTYPES[seed % 2]
    lags, runs = rng.choice([0, 1, 6, 12]), rng.choice([1, 128, 257, 1500])
    x = torch.randn(rng.choice([0, 1, 1, 4]), rng.choice([1, 3, 20, 58]), lags + runs, dtype=dtype)
    with threads(1):
        actual = lagged_dots(scrambled(x, rng), lags)
    assert_rows_close(actual, in_float64(lagged_dots, x, lags), TOLERANCE[dtype] / 10, scale=runs)
    with threads(3):
        assert torch.equal(lagged_dots(x, lags), actual)


@pytest.mark.parametrize("seed", range(20))
def test_window_statistics_match_their_reference(seed):
    rng = random.Random(seed)
    channels, window = 1 + seed % 7, rng.choice([8, 21, 100, 243, 256, 1009, 2048])
    bands, scale = min(64, window // 2) // 4 * 4, 10.0 ** torch.randint(-8, 9, (channels, 1))
    x = (torch.randn(channels, 5 * window) + 100) * scale
    x[0, : 2 * window] = 100 * scale[0]
    starts, slots = torch.randint(4 * window + 1, (30,)), torch.randint(3, (30,))
    arguments = (x, scale, starts, slots, 4, window, bands)
    with threads(1):
        found = window_statistics(*arguments)
    with railkern.backend("reference"):
        for actual, expected in zip(found, window_statistics(*arguments), strict=True):
            torch.testing.assert_close(actual, expected, rtol=1e-3, atol=1e-4 * window)
    with threads(3):
        assert all(map(torch.equal, window_statistics(*arguments), found))


@pytest.mark.parametrize(("start", "slot"), [(-1, 0), (37, 0), (0, 2)])
def test_a_window_outside_the_signal_is_refused(start, slot):
    where = torch.tensor([start]), torch.tensor([slot])
    with pytest.raises(ValueError, match="do not fit"):
        window_statistics(torch.randn(2, 100), torch.ones(2, 1), *where, 2, 64, 4)
