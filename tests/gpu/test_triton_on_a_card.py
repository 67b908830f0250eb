"""What only a real GPU can show."""

import pytest
import torch
from torch.utils.checkpoint import checkpoint

import railkern
from tests.gpu.graphs import captured
from tests.ops.cases import CASES, SIGNAL_CASES

pytestmark = [
    pytest.mark.triton,
    pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU"),
]

# Finding the classes from the labels has to wait for the device.
STATIC = {name: case for name, case in CASES.items() if name != "euclidean_kmeans"}
every_static_op = pytest.mark.parametrize("case", STATIC.values(), ids=STATIC)


def value_and_gradient(case, inputs):
    out = case.op(*inputs)
    return out.detach(), torch.autograd.grad(out.abs().sum(), inputs[0])[0]


@every_static_op
def test_triton_never_waits_for_the_host(case):
    inputs = case.inputs(device="cuda", requires_grad=True)
    expected = value_and_gradient(case, inputs)
    torch.cuda.set_sync_debug_mode("error")
    try:
        actual = value_and_gradient(case, inputs)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    torch.testing.assert_close(actual, expected, rtol=0, atol=0)


@every_static_op
def test_triton_replays_in_a_cuda_graph(case):
    inputs = case.inputs(device="cuda", requires_grad=True)
    replay, results = captured(lambda: value_and_gradient(case, inputs))
    inputs[0].data.normal_()
    replay()
    torch.testing.assert_close(results, value_and_gradient(case, inputs))


def test_triton_draws_fresh_noise_at_each_replay():
    x = torch.randn(4, 243, device="cuda")
    replay, y = captured(lambda: railkern.sensor_perturb(x))
    replay()
    first = y.clone()
    replay()
    assert not torch.equal(first, y)


def test_a_checkpoint_keeps_the_chosen_backend():
    x = torch.randn(4, 243, device="cuda", requires_grad=True)
    with railkern.backend("reference"):
        y = checkpoint(railkern.synchrony, x, use_reentrant=False)
        (found,) = torch.autograd.grad(y.sum(), x)
    (expected,) = torch.autograd.grad(railkern.synchrony(x).sum(), x)
    torch.testing.assert_close(found, expected, rtol=1e-3, atol=1e-4)


@every_static_op
def test_triton_on_another_stream_and_the_last_device(case):
    device = torch.device("cuda", torch.cuda.device_count() - 1)
    inputs, side = case.inputs(device=device), torch.cuda.Stream(device)
    expected = case.op(*[2 * x for x in inputs])
    torch.cuda.synchronize(device)
    with torch.cuda.stream(side):
        torch.cuda._sleep(10_000_000)  # a kernel on the wrong stream would run before its inputs
        actual = case.op(*[2 * x for x in inputs])
    side.synchronize()
    torch.testing.assert_close(actual, expected, rtol=0, atol=0)


@pytest.mark.slow
@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_triton_under_inductor(case):
    inputs = case.inputs(device="cuda", requires_grad=True)
    compiled = case._replace(op=torch.compile(lambda *x: case.op(*x), fullgraph=True))
    results = (value_and_gradient(each, inputs) for each in (compiled, case))
    torch.testing.assert_close(*results, rtol=1e-3, atol=1e-3)


@pytest.mark.slow
def test_triton_makes_its_tables_under_reduce_overhead():
    """No other test has this length or these groups, so their tables are made in the warm-up."""
    layer = railkern.nn.UnevenGroupConv1d([[4, 0, 2], [3, 1]], [2, 9], 3, device="cuda")

    def op(x):
        return railkern.synchrony(layer(railkern.sensor_perturb(x, seed=1)))

    compiled = torch.compile(op, mode="reduce-overhead", fullgraph=True)
    with torch.no_grad():
        for x in torch.randn(4, 2, 5, 181, device="cuda"):  # warms up, records, and replays twice
            torch.testing.assert_close(compiled(x.clone()), op(x))


@pytest.mark.slow
@pytest.mark.alone
def test_triton_past_two_to_the_31_elements():
    if torch.cuda.mem_get_info()[0] < 48 << 30:
        pytest.skip("needs 48 GiB free")
    x = torch.randn(2**31 // (64 * 256) + 9, 64, 256, device="cuda")
    labels = torch.arange(4, device="cuda")
    ops = [
        railkern.synchrony,
        SIGNAL_CASES["analytic_signal"].op,
        lambda x: railkern.scaled_distance(x, x[:, :4]),
        lambda x: railkern.soft_kmeans(x[:, :4], labels, x, steps=1).log_probs,
    ]
    for op in ops:
        torch.testing.assert_close(op(x)[-2:].clone(), op(x[-2:]))
    change = railkern.sensor_perturb(x, strength=0, noise=1)[-2:] - x[-2:]
    assert change.std().item() == pytest.approx(1, abs=0.05)
