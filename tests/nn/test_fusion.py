"""The CPU kernels under the backbone, against the same layers run plainly in float64."""

import copy
import random

import pytest
import torch
from torch import nn

import railkern
from railkern.nn import GroupStem, ResNet12, UnevenGroupConv1d
from railkern.nn.fusion import convolve, normalize
from railkern.ops.convolution import SUPPORTED
from tests.helpers import DTYPES, threads


def results(module, run, *inputs):
    inputs = [x.detach().requires_grad_() for x in inputs]
    y = run(module, *inputs)
    mix = torch.randn(y.shape, generator=torch.Generator().manual_seed(0)).to(y)
    return [y, *torch.autograd.grad(y, [*inputs, *module.parameters()], mix), *module.buffers()]


def check(module, run, *inputs, tolerance):
    with railkern.backend("reference"):
        expected = results(copy.deepcopy(module).double(), run, *[x.double() for x in inputs])
    for actual, exact in zip(results(module, run, *inputs), expected, strict=True):
        bound = tolerance * max(exact.abs().max().item(), 0.01)
        torch.testing.assert_close(actual.to(exact), exact, rtol=0, atol=bound)


def random_convolution(seed, dtype):
    rng, (taps, stride) = random.Random(seed), sorted(SUPPORTED)[seed % 5]
    inputs, outputs = (rng.choice([1, 7, 16, 70, 150, 300]) for _ in range(2))
    conv = nn.Conv1d(
        inputs, outputs, taps, stride, rng.randint(0, 3), bias=seed % 3 == 0, dtype=dtype
    )
    return conv, torch.randn(
        rng.choice([1, 2, 9, 23]), inputs, rng.choice([3, 4, 17, 122, 401]), dtype=dtype
    )


@pytest.mark.parametrize("seed", range(50))
def test_convolution(seed):
    conv, x = random_convolution(seed, DTYPES[seed % 2])
    check(conv, convolve, x, tolerance=1e-12 if seed % 2 else 2e-5)


@pytest.mark.parametrize("seed", range(20))
def test_convolution_under_autocast(seed):
    conv, x = random_convolution(seed, torch.float32)
    with torch.autocast("cpu", torch.bfloat16):
        check(conv, convolve, x, tolerance=0.03)


@pytest.mark.parametrize("seed", range(48))
def test_batch_norm(seed):
    rng, dtype = random.Random(seed), DTYPES[seed % 2]
    norm = nn.BatchNorm1d(rng.choice([1, 5, 16, 70]), dtype=dtype).train(seed % 3 > 0)
    for tensor in (norm.weight, norm.bias, norm.running_mean):
        nn.init.normal_(tensor)
    x, residual = torch.randn(
        2, rng.randint(1, 5), norm.num_features, rng.choice([3, 16, 99]), dtype=dtype
    )
    inputs, relu = [x + rng.choice([0, 30]), residual][: rng.randint(1, 2)], rng.random() < 0.7
    if seed % 4 > 1:
        inputs = [each.mT.contiguous().mT for each in inputs]
    check(
        norm,
        lambda *args: normalize(*args, relu=relu),
        *inputs,
        tolerance=1e-10 if seed % 2 else 1e-4,
    )


@pytest.mark.parametrize("training", [False, True])
def test_the_whole_backbone(training):
    network = ResNet12(3, width=5).double().train(training)
    check(network, nn.Module.__call__, torch.randn(6, 3, 243, dtype=torch.float64), tolerance=1e-9)


@pytest.mark.parametrize("batch", [0, 1, 7])
def test_inference(batch):
    network, x = ResNet12(3, width=20), torch.randn(batch, 3, 243)
    network(torch.randn(4, 3, 243) + 1)  # moves the running statistics
    with torch.no_grad():
        fused = network.eval()(x)
        with railkern.backend("reference"):
            torch.testing.assert_close(fused, network(x), rtol=1e-4, atol=1e-5)


def test_it_ignores_the_thread_count():
    network, x, found = ResNet12(9, width=24), torch.randn(12, 9, 243), []
    for count in (1, 3):
        with threads(count):
            found.append(results(copy.deepcopy(network), nn.Module.__call__, x))
    # The stem's bias is the one sum that torch makes.
    assert [torch.equal(*pair) for pair in zip(*found, strict=True)].count(False) <= 1


@pytest.mark.parametrize("rounded", [False, True])
@pytest.mark.parametrize("layer", [nn.Conv1d(5, 7, 3), UnevenGroupConv1d([[0, 3], [1]], [2, 3], 3)])
def test_an_input_that_needs_no_gradient(layer, rounded):
    x = torch.randn(4, 5, 50)
    run = convolve if isinstance(layer, nn.Conv1d) else nn.Module.__call__
    with torch.autocast("cpu", torch.bfloat16, enabled=rounded):
        y, _, *expected = results(layer, run, x)
        mix = torch.randn(y.shape, generator=torch.Generator().manual_seed(0))
        actual = torch.autograd.grad(run(layer, x), list(layer.parameters()), mix)
    assert all(map(torch.equal, actual, expected))


@pytest.mark.parametrize("training", [False, True])
def test_the_group_stem(training):
    stem = GroupStem(((0, 2), (1,)), 6).double().train(training)
    check(stem, nn.Module.__call__, torch.randn(5, 3, 41).double(), tolerance=1e-9)
    x = torch.randn(5, 3, 41).double()
    torch.testing.assert_close(stem(x), nn.Sequential.forward(stem, x))


def test_second_derivatives():
    network = ResNet12(1, width=1).double()
    x = torch.randn(3, 1, 40, dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradgradcheck(network, x, fast_mode=True)


def test_hooks_and_replaced_layers_still_run():
    network, seen = ResNet12(2, width=2), []
    network.last_block.shortcut.conv.register_forward_hook(lambda *_: seen.append("hook"))
    network.last_block.shortcut.norm = nn.GroupNorm(1, 16)
    check(network.double(), nn.Module.__call__, torch.randn(3, 2, 40).double(), tolerance=1e-9)
    assert seen == ["hook"] * 2
