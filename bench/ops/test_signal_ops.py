from functools import partial

import pytest
import torch

import railkern
from bench.rivals import torch_ops
from bench.work import Shape, numba_ops, with_backward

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


def contend(op, contender):
    if op == "analytic_signal" and contender == "compiled":
        pytest.skip("inductor has nothing to fuse here")
    if op in ("sensor_perturb", "analytic_signal"):
        name, settings = op, {}
    else:
        name, settings = "synchrony", {"measure": op}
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
