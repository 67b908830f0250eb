"""What every op promises, on every back end."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from tests.helpers import assert_gradients_match, in_float64, threads
from tests.ops.cases import CASES, SIGNAL_CASES, SPECTRUM_CASES

EVERY_CASE = CASES | SPECTRUM_CASES
every_op = pytest.mark.parametrize("case", EVERY_CASE.values(), ids=EVERY_CASE)
every_signal_op = pytest.mark.parametrize("case", SIGNAL_CASES.values(), ids=SIGNAL_CASES)


def value_and_gradients(case, inputs):
    out = case.op(*inputs)
    return [out, *torch.autograd.grad(out, inputs, out.detach().conj().clone())]


@every_op
@pytest.mark.sampled(4)
def test_gradcheck(device, case):
    inputs = case.inputs(torch.float64, device, requires_grad=True)
    assert torch.autograd.gradcheck(case.op, inputs, fast_mode=True, check_forward_ad=True)


@every_op
@pytest.mark.sampled(4, rest=2)
def test_second_derivatives(device, case):
    inputs = case.inputs(torch.float64, device, requires_grad=True)
    assert torch.autograd.gradgradcheck(case.op, inputs, fast_mode=True)


@every_op
def test_a_broadcast_gradient(device, case):
    inputs = case.inputs(device=device)
    assert_gradients_match(lambda *x: case.op(*x).sum(-1), *inputs, tolerance=1e-3)


@every_op
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
@pytest.mark.sampled(5)
def test_half_types_are_computed_in_float32(device, case, dtype):
    inputs = case.inputs(dtype, device, requires_grad=True)
    actual, *gradients = value_and_gradients(case, inputs)
    assert actual.dtype in (dtype, torch.complex64)
    assert all(g.dtype == dtype and g.isfinite().all() for g in gradients)
    expected = in_float64(case.op, *inputs).to(actual)
    torch.testing.assert_close(actual, expected, rtol=0.02, atol=0.02)


@every_op
@pytest.mark.sampled(3)
def test_autocast_changes_nothing_in_float32(device, case):
    inputs = case.inputs(device=device)
    with torch.autocast(device.type, torch.bfloat16):
        actual = case.op(*inputs)
        from_half = case.op(*[x.bfloat16() for x in inputs])
    assert torch.equal(actual, case.op(*inputs))
    assert from_half.dtype == actual.dtype


@every_op
def test_an_empty_batch(device, case):
    inputs = case.inputs(device=device, batch=0, requires_grad=True)
    out, *gradients = value_and_gradients(case, inputs)
    assert out.shape == (0, *case.op(*case.inputs(device=device)).shape[1:])
    assert all((g == 0).all() for g in gradients)


@every_op
@pytest.mark.sampled(3)
def test_inputs_are_left_alone(device, case):
    inputs = case.inputs(device=device, grow=7, requires_grad=True)
    copies = [x.detach().clone() for x in inputs]
    value_and_gradients(case, inputs)
    assert all(map(torch.equal, inputs, copies))


@every_signal_op
@pytest.mark.parametrize("bad", [torch.nan, torch.inf])
@pytest.mark.parametrize("length", [67, 243, 1024])
@pytest.mark.sampled(5)
def test_a_nan_stays_in_its_row(device, case, bad, length):
    x = torch.randn(2, 17, length, device=device)
    clean = case.op(x)
    x[1, 4, 9] = bad
    spoiled = case.op(x)
    touched = torch.zeros_like(clean, dtype=torch.bool)
    touched[1, 4] = True
    if clean.shape[-1] == 17:
        touched = touched ^ touched.mT
    assert spoiled[touched].isnan().all()
    assert torch.equal(spoiled[~touched], clean[~touched])


@pytest.mark.parametrize("name", [*CASES, "log_spectrum", "band_synchrony"])  # kernels both ways
@pytest.mark.parametrize(("batch", "grow"), [(1, 110), (3, 41), (70, 9)])
def test_the_kernels_ignore_the_thread_count(name, batch, grow):
    case = EVERY_CASE[name]
    inputs = case.inputs(batch=batch, grow=grow, requires_grad=True)
    results = []
    for count in (1, 2, 5):
        with threads(count):
            results.append(value_and_gradients(case, inputs))
    for result in results[1:]:
        assert all(map(torch.equal, result, results[0]))


@every_op
def test_calls_from_many_threads(case):
    batches = [case.inputs(grow=grow) for grow in range(5, 25)]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda inputs: case.op(*inputs), batches))
    for inputs, result in zip(batches, results, strict=True):
        assert torch.equal(result, case.op(*inputs))
