"""Everything in torch.ops.railkern is there on import, passes opcheck and has a reference."""

import subprocess
import sys
from functools import partial
from importlib import import_module

import pytest
import torch
from torch.utils._pytree import tree_map_only

import railkern
from railkern.ops import settings
from railkern.ops.batch_norm import batch_norm
from railkern.ops.convolution import convolution
from railkern.ops.filter_bank import filter_bank
from railkern.ops.group_convolution import group_convolution
from railkern.ops.group_convolution.layout import Layout
from railkern.ops.inference_unit import inference_unit
from railkern.ops.lagged_dots import lagged_dots
from railkern.ops.training_unit import training_unit
from railkern.ops.window_statistics import window_statistics
from tests.helpers import Calls
from tests.ops.cases import CASES, SPECTRUM_CASES, Case

LAYOUT = Layout([[2], [0, 1]], [2, 1], taps=3).to_text()


def normalized(x, weight, bias):
    return batch_norm(x, weight, bias, None, None, None, 1e-5, True, False)[0]


def normalized_as_given(x, weight, bias, residual, mean, std):
    return batch_norm(x, weight, bias, residual, mean, std**2, 0.1, True, True)[0]


def unit(x, weight, gain, bias, residual, mean, std):
    return inference_unit(x, weight, 1, 1, False, gain, bias, residual, mean, std**2, 0.1, True)


def unit_in_training(x, weight, gain, bias, residual):
    return training_unit(x, weight, 1, 1, False, gain, bias, residual, None, None, 0.1, True)[0]


def statistics(x, scale):
    starts, slots = torch.tensor([0, 8, 3]), torch.tensor([1, 0, 1])
    return window_statistics(x, 1 + scale**2, starts, slots, 2, 32, 4)


def from_a_bank(bank):
    rows = torch.tensor([[5, 0, 2], [1, 1, 4]])
    return railkern.soft_kmeans(rows, torch.tensor([0, 1, 0]), 5 - rows, bank=bank, num_classes=2)


CPU_CASES = SPECTRUM_CASES | {
    "convolution": Case(lambda x, w: convolution(x, w, 2, 1, False), [(2, 9, 3), (4, 3, 3)]),
    "batch_norm": Case(normalized, [(2, 3, 9), (3,), (3,)]),
    "given_norm": Case(normalized_as_given, [(2, 9, 3), (3,), (3,), (2, 9, 3), (3,), (3,)]),
    "complex_synchrony": Case(lambda x: railkern.synchrony(x + 1j * x.roll(1, -1)), [(2, 3, 19)]),
    "lagged_dots": Case(lambda x: lagged_dots(x, 2), [(2, 3, 19)]),
    "filter_bank": Case(filter_bank, [(2, 3, 19), (4, 3, 5)]),
    "window_statistics": Case(statistics, [(2, 40), (2, 1)]),
    "banked_kmeans": Case(from_a_bank, [(6, 5)]),
    "training_unit": Case(unit_in_training, [(2, 9, 3), (4, 3, 3), (4,), (4,), (2, 9, 4)]),
    "inference_unit": Case(unit, [(2, 9, 3), (4, 3, 3), (4,), (4,), (2, 9, 4), (4,), (4,)]),
}
EVERY_CASE = (
    CASES
    | {
        "group_convolution": Case(
            lambda *tensors: group_convolution(*tensors, LAYOUT, 2, 1, 1), [(2, 3, 9), (12,), (3,)]
        )
    }
    | CPU_CASES
)


def forward_calls(case, device="cpu"):
    """The op that a case runs and any twin of it for varying floats, each with its arguments."""
    with Calls() as calls:
        case.op(*case.inputs(device=device, batch=1))
    ((op, args),) = calls.seen
    yield op, args
    if twin := getattr(torch.ops.railkern, f"{name_of(op)}_varying", None):
        floats = [index for index, arg in enumerate(args) if isinstance(arg, float)]
        yield twin.default, tuple(settings.to_tensors(args, floats))


def backward_calls(op, args):
    """The op that gives the gradient, with its arguments, unless the reference does."""
    with Calls() as calls:
        first_gradients(op, args)
    return [(each, given) for each, given in calls.seen if each is not op]


def first_gradients(op, args):
    args = tree_map_only(torch.Tensor, partial(leaf, differentiable=True), args)
    out = op(*args)
    (out[0] if isinstance(out, list) else out).abs().square().sum().backward()
    return tree_map_only(torch.Tensor, zero_for_no_gradient, args)


def zero_for_no_gradient(x):
    return torch.zeros_like(x) if x.grad is None else x.grad


def leaf(x, differentiable):
    return x.detach().clone().requires_grad_(differentiable and x.is_floating_point())


def name_of(op):
    return op.name().removeprefix("railkern::")


def test_the_cases_reach_every_registered_op():
    reached = set()
    for case in EVERY_CASE.values():
        for call in forward_calls(case):
            reached |= {name_of(op) for op, _ in [call, *backward_calls(*call)]}
    assert reached == set(torch.ops.railkern)


@pytest.mark.parametrize("case", EVERY_CASE.values(), ids=EVERY_CASE)
def test_values_and_gradients_are_those_of_the_ops_own_reference(case):
    (op, args), *twins = forward_calls(case)
    home = name_of(op).replace("banked_kmeans", "soft_kmeans").removeprefix("band_")
    reference = getattr(import_module(f"railkern.ops.{home}.reference"), name_of(op))

    def results(function, args):
        tensors = [each for each in first_gradients(function, args) if is_float_data(each)]
        return [function(*args), tensors]

    with Calls() as calls:
        expected = results(reference, args)
    assert not calls.seen
    for call in [(op, args), *twins]:
        torch.testing.assert_close(results(*call), expected, rtol=1e-4, atol=1e-4)


def is_float_data(arg):
    return isinstance(arg, list) or (isinstance(arg, torch.Tensor) and arg.is_floating_point())


@pytest.mark.slow
@pytest.mark.parametrize(
    ("device", "name"),
    [("cpp", name) for name in EVERY_CASE]
    + [("triton", name) for name in EVERY_CASE if name not in CPU_CASES],
    indirect=["device"],
)
@pytest.mark.sampled(4)
def test_opcheck(device, name):
    for call in forward_calls(EVERY_CASE[name], device):
        for op, args in [call, *backward_calls(*call)]:
            # Where a gradient is wanted, the rows of a bank are gathered for the usual op.
            differentiable = op is call[0] and name != "banked_kmeans"
            args = tree_map_only(torch.Tensor, partial(leaf, differentiable=differentiable), args)
            assert set(torch.library.opcheck(op, args).values()) == {"SUCCESS"}


@pytest.mark.slow
@pytest.mark.parametrize("module", ["railkern.nn", "railkern.ops.analytic_signal"])
def test_any_import_registers_every_op(module):
    program = f"import {module}, torch; print(*torch.ops.railkern)"
    names = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert set(names) == set(torch.ops.railkern)
