"""The ops as citizens of PyTorch: dispatcher, compiler and function transforms."""

import pytest
import torch
from torch._dynamo.testing import CompileCounterWithBackend

import railkern
from tests.helpers import Calls, kernels_run
from tests.ops.cases import CASES

every_op = pytest.mark.parametrize("case", CASES.values(), ids=CASES)


def loss(case):
    return lambda *inputs: case.op(*inputs).abs().square().sum()


@every_op
def test_one_kernel_each_way_and_none_under_the_reference(case):
    inputs = case.inputs(requires_grad=True)
    with Calls() as calls:
        with railkern.backend("reference"):
            loss(case)(*inputs).backward()
        assert not calls.seen
        loss(case)(*inputs).backward()
    forward, backward = (op.name() for op, _ in calls.seen)
    assert backward == f"{forward}_backward"


def test_backends_nest_and_survive_errors():
    x = torch.randn(8)
    with Calls() as calls:
        with pytest.raises(TypeError), railkern.backend("reference"):  # noqa: PT012
            with railkern.backend("auto"):
                railkern.analytic_signal(x)
            railkern.analytic_signal(x)
            railkern.analytic_signal(None)
        railkern.analytic_signal(x)
    assert len(calls.seen) == 2


@pytest.mark.slow
@every_op
def test_compiles_as_one_graph_for_any_size(case):
    torch.compiler.reset()
    compiled = torch.compile(loss(case), fullgraph=True, backend="aot_eager")
    for grow in (1, 2):
        inputs = case.inputs(grow=grow, requires_grad=True)
        with kernels_run() as ran:
            actual = compiled(*inputs)
        assert len(ran) == 1
        expected = loss(case)(*inputs)
        torch.testing.assert_close(actual, expected)
        torch.testing.assert_close(
            *(torch.autograd.grad(out, inputs) for out in (actual, expected))
        )


@pytest.mark.slow
@pytest.mark.exhaustive
def test_a_whole_step_under_inductor():
    scale, labels = railkern.nn.PairScale(9), torch.tensor([4, 8])

    @torch.compile(fullgraph=True)
    def step(x):
        features = railkern.synchrony(railkern.sensor_perturb(x)).flatten(1)
        return railkern.soft_kmeans(features[:2], labels, features[2:], scale=scale).log_probs

    x = torch.randn(6, 3, 20, requires_grad=True)
    first = step(x)
    first[0, 0].backward()
    torch.testing.assert_close(first.exp().sum(-1), torch.ones(4))
    assert not torch.equal(first, step(x))
    assert x.grad.abs().sum() > 0
    assert scale.alpha.grad != 0


@pytest.mark.slow
def test_compiled_code_follows_the_backend():
    graphs = []

    def record(graph, inputs):
        graphs.append(graph.code)
        return graph

    compiled = torch.compile(lambda x: railkern.synchrony(x), fullgraph=True, backend=record)
    compiled(torch.randn(2, 9))
    with railkern.backend("reference"):
        compiled(torch.randn(2, 9))
    assert ["ops.railkern" in code for code in graphs] == [True, False]


LABELS = torch.arange(3)
SETTINGS = {
    "noise": lambda x, value: railkern.sensor_perturb(x, noise=value, seed=1),
    "all three": lambda x, value: railkern.sensor_perturb(
        x, threshold=value, strength=2 * value, noise=value / 2, seed=1
    ),
    "weight": lambda x, value: railkern.synchrony(x, weight=value),
    "scale": lambda x, value: railkern.soft_kmeans(x, LABELS, x.flip(1), scale=value).log_probs,
}


def compile_and_count(function, backend="aot_eager"):
    torch.compiler.reset()
    counter = CompileCounterWithBackend(backend)
    return torch.compile(function, fullgraph=True, backend=counter), counter


@pytest.mark.slow
@pytest.mark.parametrize(
    "backend", ["aot_eager", pytest.param("inductor", marks=pytest.mark.exhaustive)]
)
@pytest.mark.parametrize("function", SETTINGS.values(), ids=SETTINGS)
def test_a_setting_that_varies_is_compiled_once_more(function, backend):
    compiled, counter = compile_and_count(function, backend)
    x = torch.randn(3, 20, requires_grad=True)
    for step, value in enumerate([0.1, 0.2, 0.35, 0.5, 0.9]):
        with kernels_run() as ran:
            actual = compiled(x, value)
        assert len(ran) == 1
        torch.testing.assert_close(
            *([y, torch.autograd.grad(y.sin().sum(), x)] for y in (actual, function(x, value)))
        )
        assert counter.frame_count == min(step + 1, 2)


@pytest.mark.slow
def test_a_layers_noise_may_follow_a_schedule():
    layer, x = railkern.nn.SensorPerturb(), torch.randn(3, 20)
    compiled, counter = compile_and_count(layer)
    for layer.noise in (0.1, 0.2, 0.3, 0.0, 1.0):
        assert torch.equal(compiled(x, seed=1), layer(x, seed=1))
    assert counter.frame_count == 2


@pytest.mark.slow
def test_a_setting_that_varies_under_a_compiled_transform():
    gradient = torch.func.grad(lambda x, weight: railkern.synchrony(x, weight=weight).sum())
    (compiled, _), x = compile_and_count(gradient), torch.randn(2, 9)
    for weight in (0.2, 0.7):
        torch.testing.assert_close(compiled(x, weight), gradient(x, weight))


@every_op
@pytest.mark.sampled(8)
def test_batched_gradients(device, case):
    inputs = case.inputs(torch.float64, device, requires_grad=True)
    out = case.op(*inputs)
    mixes = torch.randn(2, *out.shape, dtype=out.dtype, device=device)

    def gradients(mix, **settings):
        return torch.autograd.grad(out, inputs, mix, retain_graph=True, **settings)

    expected = [torch.stack(each) for each in zip(*map(gradients, mixes), strict=True)]
    torch.testing.assert_close(gradients(mixes, is_grads_batched=True), expected)
    torch.testing.assert_close(torch.vmap(gradients)(mixes), expected)


@every_op
def test_function_transforms(case):
    inputs = case.inputs(torch.float64, requires_grad=True)
    expected = torch.autograd.grad(loss(case)(*inputs), inputs)
    torch.testing.assert_close(torch.func.grad(loss(case))(*inputs), expected[0])

    _, slope = torch.func.jvp(loss(case), tuple(inputs), expected)
    torch.testing.assert_close(slope, sum(gradient.square().sum() for gradient in expected))

    stacked = [torch.stack([x, 2 * x]).detach() for x in inputs]
    torch.testing.assert_close(torch.vmap(case.op)(*stacked)[1], case.op(*[2 * x for x in inputs]))


def test_forward_mode_on_the_bare_op_is_not_zero():
    x, tangent = torch.randn(2, 3, 12)
    _, slope = torch.func.jvp(torch.ops.railkern.analytic_signal, (x,), (tangent,))
    torch.testing.assert_close(slope, railkern.analytic_signal(tangent))


def test_second_derivative_when_one_tensor_is_two_inputs():
    a = torch.randn(3, 4, dtype=torch.float64, requires_grad=True)
    plain, graphed = (
        torch.autograd.grad(railkern.scaled_distance(a, a).sum(), a, create_graph=graph)
        for graph in (False, True)
    )
    torch.testing.assert_close(plain, graphed)


def test_a_device_without_a_kernel_takes_the_reference():
    matrix = railkern.synchrony(torch.empty(4, 3, 20, device="meta"))
    assert (matrix.shape, matrix.device.type) == ((4, 3, 3), "meta")
