from functools import partial

import pytest
import torch

import railkern
from bench.rivals import torch_ops
from bench.work import Shape, numba_ops, with_backward
from railkern.ops.synchrony import BASIC

PAPER = Shape(75, 58, 243)
SHAPES = [PAPER, Shape(1, 58, 243), Shape(55, 2, 243), Shape(200, 8, 100), Shape(32, 16, 127)]
SHAPES += [Shape(16, 32, 1009), Shape(64, 3, 1024), Shape(2, 512, 500), Shape(4, 12, 5000)]
SHAPES += [Shape(2, 6, 10007), Shape(1, 58, 59049), Shape(1, 2, 119993), Shape(1, 4, 120000)]
FEW_SHAPES = [PAPER, Shape(16, 32, 1009), Shape(1, 4, 120000)]

ALL = pytest.mark.parametrize("contender", ["railkern", "eager", "compiled", "numba"])
WITH_AUTOGRAD = pytest.mark.parametrize("contender", ["railkern", "eager", "compiled"])


def vibration(shape, dtype=torch.float32):
    tones = torch.sin(torch.rand(*shape[:-1], 1, dtype=dtype) * torch.arange(shape[-1]))
    return tones + torch.randn(shape, dtype=dtype)


def contenders(op, rivals=("eager", "compiled", "numba")):
    # Inductor has nothing to fuse in the first, and the second is nearly all transforms.
    idle = {"analytic_signal": "compiled", "envelope_spectrum": "numba"}.get(op)
    return ["railkern", *(name for name in rivals if name != idle)]


def contend(op, contender):
    if contender not in contenders(op):
        pytest.skip("it cannot gain here")
    if op in BASIC:
        name, settings = "synchrony", {"measure": op}
    else:
        name, settings = op, {"tapers": 3} if op == "log_spectrum" else {}
    if contender in ("railkern", "numba"):
        return partial(
            getattr(railkern if contender == "railkern" else numba_ops(), name), **settings
        )
    if op == "analytic_signal":
        return torch_ops.analytic_signal
    return getattr(torch_ops, name)(getattr(torch_ops, contender), **settings)


def time_and_check(race, op, contender, x):
    run = contend(op, contender)
    result, expected = race(lambda: run(x)), contend(op, "railkern")(x)
    if op == "sensor_perturb":  # the draws differ, but not their size
        result, expected = (result - x).std(), (expected - x).std()
    torch.testing.assert_close(result, expected, rtol=0.2 * (op == "sensor_perturb"), atol=2e-3)


@ALL
@pytest.mark.parametrize("shape", SHAPES, ids=str)
@pytest.mark.parametrize("op", ["sensor_perturb", "composite", "analytic_signal"])
def test_forward(race, op, shape, contender):
    time_and_check(race, op, contender, vibration(shape))


@ALL
@pytest.mark.parametrize("shape", [PAPER, Shape(55, 2, 243), Shape(64, 2, 4096)], ids=str)
def test_log_spectrum(race, shape, contender):
    time_and_check(race, "log_spectrum", contender, vibration(shape))


@WITH_AUTOGRAD
@pytest.mark.parametrize("shape", [Shape(64, 2, 4096), Shape(9, 5, 3000)], ids=str)
def test_envelope_spectrum(race, shape, contender):
    time_and_check(race, "envelope_spectrum", contender, vibration(shape))


@pytest.mark.parametrize("contender", ["railkern", "conv1d", "channels-last", "matmul"])
@pytest.mark.parametrize(
    ("shape", "lags"),
    [(PAPER, 12), (PAPER, 6), (Shape(1, 58, 243), 12), (Shape(20, 9, 3000), 12)],
    ids=str,
)
def test_whiten(race, shape, lags, contender):
    layer, x = railkern.nn.Whiten(shape[1], lags), vibration(shape)
    weight = layer.weight.normal_(std=0.05)
    last = [t.unsqueeze(2).contiguous(memory_format=torch.channels_last) for t in (x, weight)]

    def by_taps():
        runs = [x[..., lag : shape[2] - lags + lag] for lag in range(lags + 1)]
        total = weight[..., 0] @ runs[0]
        for lag in range(1, lags + 1):
            total.baddbmm_(weight[..., lag].contiguous().expand(len(x), -1, -1), runs[lag])
        return total

    run = {
        "railkern": lambda: layer(x),
        "conv1d": lambda: torch.conv1d(x, weight),
        "channels-last": lambda: torch.conv2d(*last)[:, :, 0],
        "matmul": by_taps,
    }[contender]
    torch.testing.assert_close(race(run), layer(x), rtol=0, atol=1e-3)


@ALL
@pytest.mark.parametrize("shape", [PAPER, Shape(2, 512, 500)], ids=str)
@pytest.mark.parametrize("op", ["envelope", "plv"])
def test_measure(race, op, shape, contender):
    time_and_check(race, op, contender, vibration(shape))


@ALL
@pytest.mark.parametrize("shape", FEW_SHAPES, ids=str)
@pytest.mark.parametrize("op", ["sensor_perturb", "composite", "analytic_signal"])
def test_float64(race, op, shape, contender):
    time_and_check(race, op, contender, vibration(shape, torch.float64))


@WITH_AUTOGRAD
@pytest.mark.parametrize("shape", FEW_SHAPES, ids=str)
@pytest.mark.parametrize("op", ["sensor_perturb", "composite", "plv", "analytic_signal"])
def test_backward(race, op, shape, contender):
    run, x = contend(op, contender), vibration(shape)
    (gradient,) = race(with_backward(lambda: run(x), x))
    assert gradient.isfinite().all()
