"""The ops as citizens of PyTorch: dispatcher, compiler and function transforms."""

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map_only

import railkern
from tests.ops.cases import CASES

every_op = pytest.mark.parametrize("case", CASES.values(), ids=CASES)


class Calls(TorchDispatchMode):
    """Records the calls of railkern's own ops."""

    def __init__(self):
        super().__init__()
        self.seen = []

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        if op.namespace == "railkern":
            self.seen.append((op, args))
        return op(*args, **(kwargs or {}))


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
@pytest.mark.parametrize("device", ["cpp", "triton"], indirect=True)
@pytest.mark.sampled(2)
def test_opcheck(device, case):
    with Calls() as calls:
        loss(case)(*case.inputs(device=device, batch=1, requires_grad=True)).backward()
    for (op, args), differentiable in zip(calls.seen, (True, False), strict=True):

        def leaf(x, differentiable=differentiable):
            return x.detach().clone().requires_grad_(differentiable and x.is_floating_point())

        report = torch.library.opcheck(op, tree_map_only(torch.Tensor, leaf, args))
        assert set(report.values()) == {"SUCCESS"}


@pytest.mark.slow
@every_op
def test_compiles_as_one_graph_for_any_size(case):
    torch.compiler.reset()
    compiled = torch.compile(loss(case), fullgraph=True, backend="aot_eager")
    for grow in (1, 2):
        inputs = case.inputs(grow=grow, requires_grad=True)
        actual, expected = compiled(*inputs), loss(case)(*inputs)
        torch.testing.assert_close(actual, expected)
        torch.testing.assert_close(
            *(torch.autograd.grad(out, inputs) for out in (actual, expected))
        )


@pytest.mark.slow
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
