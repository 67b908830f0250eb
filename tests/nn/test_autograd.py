"""The fused layers under the less common uses of autograd."""

import copy

import pytest
import torch
from torch.autograd.functional import jacobian
from torch.utils.checkpoint import checkpoint

import railkern
from railkern.nn import GroupStem, ResNet12
from tests.helpers import kernels_run, move_off_the_kink

NETWORKS = {"backbone": lambda: ResNet12(3, width=2), "stem": lambda: GroupStem([[2, 0], [1]], 4)}


@pytest.fixture(params=NETWORKS)
def network(request):
    return move_off_the_kink(NETWORKS[request.param]().double())


@pytest.fixture
def x():
    return torch.randn(2, 3, 20, dtype=torch.float64, requires_grad=True)


def assert_as_plain_layers(run, network):
    """Compares what `run` returns, and the gradients and buffers that it leaves."""

    def results(network):
        return [run(network), [each.grad for each in network.parameters()], network.state_dict()]

    with railkern.backend("reference"):
        expected = results(copy.deepcopy(network))
    with kernels_run() as ran:
        torch.testing.assert_close(results(network), expected)
    assert {"batch_norm", "training_unit"} & set(ran)


@pytest.mark.parametrize("training", [False, True])
def test_a_vectorized_jacobian(network, x, training):
    def run(network):
        return jacobian(lambda x: network(x)[0, :3, 0], x, vectorize=True)

    assert_as_plain_layers(run, network.train(training))


@pytest.mark.parametrize("shape", [(2, 3, 20), (1, 3, 1)], ids=str)
def test_an_eval_forward_then_a_train_forward_then_one_backward(network, x, shape):
    apart, first = copy.deepcopy(network), torch.randn(shape).double()
    (network.eval()(first).square().sum() + network.train()(x).square().sum()).backward()
    apart.eval()(first).square().sum().backward()
    apart.train()(x).square().sum().backward()
    torch.testing.assert_close(*([each.grad for each in n.parameters()] for n in (network, apart)))


@pytest.mark.parametrize("training", [False, True])
@pytest.mark.parametrize("reentrant", [False, True])
def test_checkpointing(network, x, reentrant, training):
    def run(network):
        y = checkpoint(network, x, use_reentrant=reentrant)
        y.square().sum().backward()
        return y

    assert_as_plain_layers(run, network.train(training))


def test_a_gradient_penalty_under_hooks_on_saved_tensors(network, x):
    def run(network):
        with torch.autograd.graph.save_on_cpu():
            (slope,) = torch.autograd.grad(network(x).square().sum(), x, create_graph=True)
        slope.square().sum().backward()
        return slope

    assert_as_plain_layers(run, network)
