import numpy as np
import pytest
import torch

from railkern import synchrony
from railkern.ops.synchrony import BASIC
from tests.helpers import DTYPES, TOLERANCE, assert_gradients_match, in_float64, random_signals

every_measure = pytest.mark.parametrize("measure", BASIC)


def check_against_float64(x, measure, **settings):
    actual = synchrony(x, measure, **settings)
    expected = in_float64(synchrony, x, measure, **settings)
    assert actual.dtype == x.dtype
    torch.testing.assert_close(
        actual.cpu().double(), expected, rtol=0, atol=TOLERANCE[x.dtype] / 10
    )


@every_measure
def test_follows_the_definition(device, measure):
    x = np.random.default_rng(0).normal(3, size=(7, 101))
    z = pytest.importorskip("scipy.signal").hilbert(x - x.mean(-1, keepdims=True))
    gap = np.angle(z)[:, None] - np.angle(z)
    envelope, phase = np.corrcoef(abs(z)), (1 - abs(np.sin(gap))).mean(-1)
    expected = {
        "envelope": envelope,
        "phase": phase,
        "composite": 0.3 * envelope + 0.7 * phase,
        "plv": abs(np.exp(1j * gap).mean(-1)),
    }
    actual = synchrony(torch.from_numpy(x).to(device), measure, weight=0.3)
    np.testing.assert_allclose(actual.cpu(), expected[measure], atol=1e-12)


@every_measure
@pytest.mark.parametrize(
    "shape",
    [(1, 9), (3, 1), (3, 2), (41, 2, 33), (3, 58, 243), (131, 67), (25, 1100), (2, 3, 10007)],
    ids=str,
)
@pytest.mark.sampled(5)
def test_matches_float64(device, shape, measure):
    check_against_float64(torch.randn(shape, device=device), measure)


@pytest.mark.parametrize("seed", range(24))
@pytest.mark.sampled(5)
def test_any_shape_layout_and_scale(device, seed):
    x = random_signals(seed, DTYPES[seed // 4 % 2], device)
    check_against_float64(x, BASIC[seed % 4], weight=seed / 20 % 1)


@every_measure
@pytest.mark.sampled(0, rest=0)
def test_very_long_rows(device, measure):
    x = torch.randn(3, 1_000_000, device=device)
    x[1] += 10 * x[0]
    check_against_float64(x + 1000, measure)


@pytest.mark.parametrize("size", [1e-30, 1e30])
def test_extreme_sizes(device, size):
    check_against_float64(size * torch.randn(3, 100, device=device), "composite")


@every_measure
def test_symmetric_with_a_unit_diagonal_and_silent_dead_channels(device, measure):
    x = torch.randn(37, 243, device=device)
    x[3], x[20] = 0.1, 0
    matrix = synchrony(x, measure).cpu()
    torch.testing.assert_close(matrix, matrix.mT, rtol=0, atol=1e-7)
    assert (matrix.diagonal() == 1).all()
    assert torch.equal(matrix[[3, 20]], torch.eye(37)[[3, 20]])


@every_measure
def test_an_upside_down_sensor_stays_synchronous(device, measure):
    row = torch.randn(300, device=device)
    assert synchrony(torch.stack([row, 9.8 - 4 * row]), measure)[0, 1] > 1 - 1e-5


def test_unrelated_channels_score_one_minus_two_over_pi(device):
    matrix = synchrony(torch.randn(2, 50_000, device=device), "phase")
    assert matrix[0, 1].item() == pytest.approx(1 - 2 / np.pi, abs=0.01)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_a_pure_tone_has_no_envelope_to_correlate(device, dtype):
    turns = torch.arange(243, dtype=torch.float64) * 5 % 243 / 243
    x = torch.stack([torch.sin(2 * np.pi * turns), torch.randn_like(turns)])
    assert synchrony(x.to(device, dtype), "envelope")[0, 1] == 0


def test_phase_is_zero_where_the_analytic_signal_vanishes(device):
    # The first row's z is (2, 1 + i, 0, 1 - i), and the second's is real.
    x = torch.tensor([[2.0, -1, 0, -1], [1, -1, 1, -1]], dtype=torch.float64, device=device)
    expected = 1 - 2 * np.sin(np.pi / 4) / 4
    assert synchrony(x, "phase")[0, 1].item() == pytest.approx(expected)


@every_measure
@pytest.mark.parametrize("shape", [(2, 5, 16), (23, 3, 67), (2, 19, 243), (3, 1024)], ids=str)
@pytest.mark.sampled(3)
def test_gradient(device, shape, measure):
    x = torch.randn(shape, dtype=torch.float64, device=device) * 7 + 100
    x[..., 0, :] = 1
    assert_gradients_match(lambda x: synchrony(x, measure, weight=0.3), x, tolerance=1e-9)


@every_measure
def test_float32_gradient(device, measure):
    x = torch.randn(6, 50, device=device)
    assert_gradients_match(lambda x: synchrony(x, measure), x, tolerance=1e-4)


def test_equal_channels_have_no_gradient(device):
    x = torch.randn(1, 100, device=device).repeat(2, 1).requires_grad_()
    synchrony(x).sum().backward()
    assert x.grad.abs().max() < 1e-6
