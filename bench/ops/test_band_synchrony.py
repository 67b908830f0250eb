"""Synchrony in five bands, at shapes of EEG and at the train's."""

from functools import partial

import pytest
import torch

import railkern
from bench.rivals import torch_ops
from bench.work import Shape, numba_ops, with_backward
from railkern.ops.bands import band_gains

BANDS = {"bands": [(1, 4), (4, 8), (8, 13), (13, 30), (30, 45)], "fs": 243}
SHAPES = [Shape(200, 64, 512), Shape(75, 58, 243), Shape(100, 19, 1000), Shape(10, 128, 2048)]
SHAPES += [Shape(1, 32, 256), Shape(20, 32, 701)]


def contend(measure, contender, x):
    gains = band_gains(x, **BANDS)
    if contender == "railkern":
        return partial(railkern.synchrony, x, measure, **BANDS)
    if contender == "numba":
        return partial(numba_ops().band_wpli, x, gains)
    return partial(torch_ops.band_synchrony(getattr(torch_ops, contender), measure, gains), x)


@pytest.mark.parametrize("shape", SHAPES, ids=str)
@pytest.mark.parametrize(
    ("measure", "contender"),
    [("plv", name) for name in ("railkern", "eager", "compiled")]
    + [("wpli", name) for name in ("railkern", "numba", "compiled")]
    + [("coherence", name) for name in ("railkern", "eager")],
)
def test_bands(race, measure, shape, contender):
    x = torch.randn(shape)
    result = race(contend(measure, contender, x))
    torch.testing.assert_close(result, contend(measure, "railkern", x)(), rtol=0, atol=2e-3)


@pytest.mark.parametrize("contender", ["railkern", "eager", "compiled"])
@pytest.mark.parametrize("shape", [Shape(16, 64, 512), Shape(75, 58, 243)], ids=str)
@pytest.mark.parametrize("measure", ["plv", "wpli", "coherence"])
def test_bands_with_backward(race, measure, shape, contender):
    if (measure, contender) in [("wpli", "eager"), ("coherence", "compiled")]:
        pytest.skip("it cannot gain here")
    x = torch.randn(shape)
    (gradient,) = race(with_backward(contend(measure, contender, x), x))
    assert gradient.isfinite().all()


@pytest.mark.parametrize("contender", ["railkern", "eager"])
@pytest.mark.parametrize("shape", SHAPES[:2], ids=str)
def test_analytic_signal_in_bands(race, shape, contender):
    x = torch.randn(shape)
    gains = 2 * band_gains(x, **BANDS)[:, None]
    ours = partial(railkern.analytic_signal, x, **BANDS)

    def eager():
        return torch.fft.ifft(torch.fft.rfft(x)[:, None] * gains, shape[-1])

    torch.testing.assert_close(race(ours if contender == "railkern" else eager), ours())
