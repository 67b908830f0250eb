"""A Triton kernel runs only where it has been seen to work."""

import warnings
from contextlib import nullcontext
from importlib import import_module
from unittest import mock

import pytest
import torch
from torch.utils.checkpoint import checkpoint

import railkern
from railkern.cli import info
from railkern.ops.guard import Guard
from tests.gpu.interpreter import interpreting
from tests.helpers import Calls
from tests.ops.cases import CASES

pytest.importorskip("triton")
pytestmark = pytest.mark.triton

WARNING = "railkern's Triton kernels for"
SINGLE, DOUBLE = torch.float32, torch.float64
SIGNAL_ROUTES = [(SINGLE, True), (SINGLE, False), (DOUBLE, False)]
MEASURES = [(0.5, False), (0.0, False), (1.0, False), (0.0, True)]
ROUTES = {
    "analytic_signal": SIGNAL_ROUTES,
    "sensor_perturb": SIGNAL_ROUTES,
    "synchrony": [route + measure for route in SIGNAL_ROUTES for measure in MEASURES],
    "scaled_distance": [(dtype, direct) for dtype in (SINGLE, DOUBLE) for direct in (True, False)],
    "group_convolution": [(SINGLE,), (DOUBLE,)],
    "soft_kmeans": [(d, m, paths) for d in (SINGLE, DOUBLE) for m in range(4) for paths in (1, 2)],
}


@pytest.fixture
def device(monkeypatch):
    """One on which nothing has been tried."""
    for guard in Guard.by_name.values():
        monkeypatch.setattr(guard, "passed", set())
        monkeypatch.setattr(guard, "failures", {})
    with nullcontext() if torch.cuda.is_available() else interpreting(with_trials=True):
        yield torch.empty(0, device="cuda" if torch.cuda.is_available() else "cpu").device


def broken(name, way, fault):
    """After the real kernels have run, `fault` gets their first result."""
    module = import_module(f"railkern.ops.{name}.triton")
    sound = getattr(module, way)

    def run(results, *args):
        sound(results, *args)
        fault(results[0] if isinstance(results, list) else results)

    return mock.patch.object(module, way, run)


def crash(_):
    raise RuntimeError("at line 3:\n    ^\nno such instruction")


def value_and_gradients(op, inputs):
    out = op(*inputs)
    return [out, *torch.autograd.grad(out.abs().sum(), inputs)]


def assert_right(op, inputs):
    found = value_and_gradients(op, inputs)
    with railkern.backend("reference"):
        torch.testing.assert_close(found, value_and_gradients(op, inputs), rtol=1e-3, atol=1e-4)


def test_every_op_has_its_routes_listed():
    assert set(ROUTES) == set(Guard.by_name)


@pytest.mark.parametrize(
    ("name", "route"), [(name, route) for name in ROUTES for route in ROUTES[name]], ids=str
)
@pytest.mark.sampled(6, rest=2)
def test_a_sound_kernel_passes_on_a_sample_of_its_own_route(device, name, route, monkeypatch):
    monkeypatch.setattr("railkern.ops.guard.TOLERANCE", {SINGLE: 1e-4, DOUBLE: 1e-10})
    guard = Guard.by_name[name]
    assert guard._admit(device, route)
    sample = guard._module.sample(lambda *shape: torch.ones(shape, dtype=route[0]), *route[1:])
    assert guard._module.route_of(*sample) == route


@pytest.mark.parametrize(
    ("way", "fault", "reason"),
    [
        ("forward", lambda y: y.mul_(1.01), "values differ"),
        ("forward", lambda y: y.view(-1)[-1:].fill_(torch.nan), "values differ"),
        ("backward", lambda d: d.mul_(1.01), "gradients differ"),
        ("backward", crash, "no such instruction"),
    ],
    ids=["wrong", "NaN", "wrong gradient", "crash"],
)
@pytest.mark.parametrize("name", ["synchrony", "soft_kmeans"])
def test_a_broken_kernel_warns_once_and_gives_the_right_result(device, name, way, fault, reason):
    case = CASES["euclidean_kmeans" if name == "soft_kmeans" else name]
    inputs = case.inputs(device=device, requires_grad=True)
    with broken(name, way, fault), pytest.warns(RuntimeWarning, match=reason) as caught:  # noqa: PT031
        assert_right(case.op, inputs)
        assert_right(case.op, inputs)
    assert [f"{WARNING} {name}" in str(each.message) for each in caught].count(True) == 1
    assert [each.name for each in Guard.by_name.values() if each.failures] == [name]


@pytest.mark.slow
@pytest.mark.parametrize("is_compiled", [False, True])
def test_a_kernel_that_fails_after_its_trial(device, is_compiled):
    torch.compiler.reset()
    op = torch.compile(
        railkern.synchrony, fullgraph=True, backend="aot_eager", disable=not is_compiled
    )
    inputs = CASES["synchrony"].inputs(device=device, requires_grad=True)
    assert_right(op, inputs)
    assert Guard.by_name["synchrony"].passed
    with broken("synchrony", "backward", crash), pytest.warns(RuntimeWarning, match=WARNING):
        assert_right(op, inputs)
    assert_right(op, inputs)


def test_a_trial_leaves_no_trace_in_the_caller(device):
    x = torch.randn(3, 20, device=device, requires_grad=True)

    def first_call():
        torch.manual_seed(3)
        with Calls() as calls, torch.autocast(device.type), torch.device("meta"):
            y = checkpoint(railkern.sensor_perturb, x, use_reentrant=False)
        return y, torch.autograd.grad(y.sum(), x), torch.rand(2, device=device), len(calls.seen)

    torch.testing.assert_close(first_call(), first_call(), rtol=0, atol=0)
    assert len(Guard.by_name["sensor_perturb"].passed) == 1


def test_a_trial_of_gradients_runs_under_inference_mode(device):
    with torch.inference_mode():
        railkern.analytic_signal(torch.randn(9, device=device))
    assert Guard.by_name["analytic_signal"].passed


def test_no_trial_runs_during_a_capture():
    guard, card = Guard.by_name["synchrony"], torch.device("cuda", 99)
    with mock.patch("torch.cuda.is_current_stream_capturing", return_value=True):
        assert not guard._admit(card, (SINGLE,))
    assert card not in guard.failures


@pytest.mark.skipif(torch.cuda.is_available(), reason="on a card it is a device assertion")
def test_a_users_mistake_is_not_blamed_on_the_kernels(device):
    x = torch.randn(2, 4)
    with pytest.raises(ValueError, match="labels must be"):
        railkern.soft_kmeans(x, torch.tensor([0, 5]), x, num_classes=2)
    assert not Guard.by_name["soft_kmeans"].failures


def test_running_out_of_memory_is_not_blamed_on_the_kernels(device):
    fault = mock.Mock(side_effect=torch.OutOfMemoryError)
    with broken("analytic_signal", "forward", fault), pytest.raises(torch.OutOfMemoryError):
        railkern.analytic_signal(torch.randn(9, device=device))
    assert not Guard.by_name["analytic_signal"].failures


def test_info_shows_each_ops_outcome(device):
    with broken("synchrony", "forward", crash), warnings.catch_warnings(action="error"):
        lines = info._on(device).splitlines()
    assert "  synchrony: takes the reference: no such instruction" in lines
    assert sum(line.endswith(": agrees") for line in lines) == len(ROUTES) - 1
