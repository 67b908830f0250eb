"""Routes and promises that belong to the Triton kernels alone."""

import pytest
import torch

import railkern
from railkern.ops.backends import backend_for
from tests.helpers import assert_gradients_match, assert_rows_close, in_float64
from tests.ops.cases import CASES

pytestmark = pytest.mark.parametrize("device", ["triton"], indirect=True)


@pytest.mark.parametrize("length", [243, 1000])
def test_a_seed_gives_the_cpu_kernels_draws(device, length):
    x = torch.randn(5, length)
    actual = railkern.sensor_perturb(x.to(device), noise=1, seed=2**50 + 3)
    with railkern.backend("auto"):
        assert_rows_close(actual, railkern.sensor_perturb(x, noise=1, seed=2**50 + 3), 1e-4)


@pytest.mark.parametrize("name", ["instance_kmeans", "pair_kmeans"])
def test_an_episode_spread_over_programs(device, name, monkeypatch):
    from railkern.ops.soft_kmeans.triton import layout

    case = CASES[name]
    inputs = [x / 4 for x in case.inputs(torch.float64, device, batch=1, grow=14)]
    alone = case.op(*inputs)
    monkeypatch.setattr(layout, "ONE_PROGRAM_FEATURES", 0)
    assert torch.equal(case.op(*inputs), alone)
    assert_gradients_match(case.op, *inputs, tolerance=1e-9)


def test_more_classes_than_one_tile(device):
    support, query = torch.randn(2, 35, 6, dtype=torch.float64, device=device)
    labels = torch.arange(35) % 19

    def log_probs(support, query):
        return railkern.soft_kmeans(support, labels.to(query.device), query, steps=1, scale=0.5)[0]

    torch.testing.assert_close(
        log_probs(support, query).cpu(), in_float64(log_probs, support, query)
    )
    assert_gradients_match(log_probs, support, query, tolerance=1e-9)


def test_distances_on_the_tensor_cores_survive_an_offset_and_a_nan(device):
    a, b = torch.randn(2, 40, 64, device=device) + 100
    b[3, 5] = torch.nan
    expected = in_float64(railkern.scaled_distance, a, b).float()
    actual = railkern.scaled_distance(a, b).cpu()
    torch.testing.assert_close(actual, expected, rtol=1e-4, atol=0, equal_nan=True)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["sensor_perturb", "synchrony", "scaled_distance"])
def test_compiled_code_reaches_the_kernels(device, name):
    assert backend_for(device) == "triton"
    case, inputs = CASES[name], CASES[name].inputs(device=device)
    torch.compiler.reset()
    compiled = torch.compile(lambda *x: case.op(*x), fullgraph=True, backend="aot_eager")
    assert torch.equal(compiled(*inputs), case.op(*inputs))
