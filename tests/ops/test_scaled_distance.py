import random

import pytest
import torch
from torch.nn.functional import normalize

from railkern import scaled_distance
from tests.helpers import (
    DTYPES,
    TOLERANCE,
    assert_gradients_match,
    assert_rows_close,
    in_float64,
    scrambled,
    threads,
)


def random_case(seed, dtype, device):
    rng = random.Random(seed)
    torch.manual_seed(seed)
    batch = [rng.randint(1, 3) for _ in range(rng.randint(0, 2))]
    rows, columns, features = rng.randint(1, 60), rng.choice([3, 5, 17, 70]), rng.randint(2, 1200)
    a, b = (
        torch.randn(*batch, n, features) * 10.0 ** torch.randint(-6, 7, (*batch, n, 1))
        for n in (rows, columns)
    )
    shapes = {"a_scale": (rows,), "b_scale": (columns,), "pair_scale": (rows, columns)}
    scales = {
        name: (0.1 + torch.rand(*batch, *shape)).to(device, dtype)
        for name, shape in shapes.items()
        if rng.random() < 0.6
    }
    return scrambled(a.to(device, dtype), rng), scrambled(b.to(device, dtype), rng), scales


def test_by_hand(device):
    a, b = torch.tensor([[3.0, 4]], device=device), torch.tensor([[0.0, 7], [0, 0]], device=device)
    distance = scaled_distance(a, b, a_scale=0.5, b_scale=0.25, pair_scale=2)
    assert distance[0].tolist() == pytest.approx([(1.2**2 + 2.4**2) / 4, 1])


@pytest.mark.parametrize("seed", range(24))
@pytest.mark.sampled(5)
def test_any_shape_layout_and_scale(device, seed):
    dtype = DTYPES[seed % 2]
    a, b, scales = random_case(seed, dtype, device)
    expected = in_float64(scaled_distance, a, b, **scales)
    assert_rows_close(
        scaled_distance(a, b, **scales), expected, TOLERANCE[dtype] / 10, expected.amax(-1)
    )


@pytest.mark.parametrize("seed", range(16))
@pytest.mark.sampled(3)
def test_gradient(device, seed):
    dtype = DTYPES[seed % 2]
    a, b, scales = random_case(seed, dtype, device)

    def distance(a, b, *values):
        return scaled_distance(a, b, **dict(zip(scales, values, strict=True)))

    assert_gradients_match(distance, a, b, *scales.values(), tolerance=TOLERANCE[dtype])


@pytest.mark.parametrize("features", [19, 130, 1100])
@pytest.mark.parametrize("few", [2, 14, 32, 100])
def test_either_side_may_be_the_long_one(few, features):
    """The kernel picks which side lies across its lanes, and must mend equal rows either way."""
    a = torch.randn(3, 700, features)
    b, scale = a[:, -few:], torch.rand(3, 700, few) + 0.5
    expected = torch.cdist(*(normalize(x.double(), dim=-1) for x in (a, b))) ** 2 / scale**2
    with threads(1):
        tall, wide = (
            scaled_distance(a, b, pair_scale=scale),
            scaled_distance(b, a, pair_scale=scale.mT),
        )
    for distance in (tall, wide.mT):
        assert_rows_close(distance, expected, 1e-5, scale=8)
        assert (distance[:, -few:].diagonal(0, 1, 2) == 0).all()
    with threads(2):
        assert torch.equal(scaled_distance(a, b, pair_scale=scale), tall)


@pytest.mark.parametrize("features", [64, 512, 16000])
def test_the_kernel_keeps_its_digits_under_a_large_offset(features):
    a, b = torch.randn(50, features) + 1000, torch.randn(20, features) + 1000
    assert_rows_close(scaled_distance(a, b), in_float64(scaled_distance, a, b), 1e-4)


def test_equal_rows_are_at_zero_with_finite_gradients(device):
    a = torch.randn(70, 100, device=device, requires_grad=True)
    distance = scaled_distance(a, a)
    assert (distance.diagonal() == 0).all()
    distance.diagonal().sum().backward()
    assert a.grad.abs().max() < 1e-5


def test_near_rows_keep_their_relative_accuracy(device):
    a = torch.randn(20, 300, device=device)
    b = a + 1e-3 * torch.randn_like(a)
    expected = in_float64(scaled_distance, a, b).float()
    torch.testing.assert_close(scaled_distance(a, b).cpu(), expected, rtol=1e-3, atol=0)


def test_rows_under_the_least_norm(device):
    a, b = torch.randn(4, 9, device=device) * 1e-14, torch.randn(3, 9, device=device)
    expected = in_float64(scaled_distance, a, b).float()
    torch.testing.assert_close(scaled_distance(a, b).cpu(), expected)
    assert_gradients_match(scaled_distance, a, b, tolerance=1e-4)


def test_leading_axes_and_scales_broadcast(device):
    a, b = torch.randn(3, 1, 6, 8, device=device), torch.randn(2, 4, 8, device=device)
    scale = torch.rand(4, device=device) + 0.5
    distance = scaled_distance(a, b, b_scale=scale)
    assert distance.shape == (3, 2, 6, 4)
    torch.testing.assert_close(distance[2, 1], scaled_distance(a[2, 0], b[1], b_scale=scale))


def test_a_nan_stays_in_its_row_or_column(device):
    a, b = torch.randn(6, 40, device=device), torch.randn(5, 40, device=device)
    expected = scaled_distance(a, b)
    a[1, 3] = b[0, 7] = expected[1] = expected[:, 0] = torch.nan
    torch.testing.assert_close(scaled_distance(a, b), expected, equal_nan=True)


@pytest.mark.parametrize(("batch", "rows", "columns"), [(0, 3, 2), (2, 0, 2), (2, 3, 0)])
def test_empty(device, batch, rows, columns):
    a = torch.randn(batch, rows, 4, device=device, requires_grad=True)
    b = torch.randn(batch, columns, 4, device=device, requires_grad=True)
    distance = scaled_distance(a, b)
    distance.sum().backward()
    assert distance.shape == (batch, rows, columns)
    assert (a.grad == 0).all()
    assert (b.grad == 0).all()
