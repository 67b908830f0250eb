"""The CPU kernels under the backbone, against the same layers run plainly in float64."""

import copy
import random
from collections import Counter

import pytest
import torch
from torch import nn

import railkern
from railkern.nn import GroupStem, ResNet12, UnevenGroupConv1d
from railkern.nn.fusion import convolve, normalize
from railkern.nn.resnet import NormalizedConv
from railkern.ops.convolution import SUPPORTED
from tests.helpers import DTYPES, kernels_run, move_off_the_kink, threads

# The stem, and four blocks of four units. Each kernel runs once forward and once backward.
BACKBONE = {"convolution": 2, "training_unit": 2 * 16}


def results(module, run, *inputs):
    """By name: the output, the gradient of each input and parameter, and the buffers."""
    inputs = [x.detach().requires_grad_() for x in inputs]
    leaves = {f"input {index}": x for index, x in enumerate(inputs)}
    leaves |= dict(module.named_parameters())
    y = run(module, *inputs)
    mix = torch.randn(y.shape, generator=torch.Generator().manual_seed(0)).to(y)
    gradients = torch.autograd.grad(y, list(leaves.values()), mix)
    return {"output": y} | dict(zip(leaves, gradients, strict=True)) | dict(module.named_buffers())


def check(module, run, *inputs, tolerance, kernels):
    with railkern.backend("reference"), kernels_run() as ran:
        expected = results(copy.deepcopy(module).double(), run, *[x.double() for x in inputs])
    assert not ran
    with kernels_run() as ran:
        actual = results(module, run, *inputs)
    assert Counter(ran) == kernels
    for name, exact in expected.items():
        bound = tolerance * max(exact.abs().max().item(), 0.01)
        torch.testing.assert_close(
            {name: actual[name].to(exact)}, {name: exact}, rtol=0, atol=bound
        )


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
    check(conv, convolve, x, tolerance=1e-12 if seed % 2 else 2e-5, kernels={"convolution": 2})


@pytest.mark.parametrize("seed", range(20))
def test_convolution_under_autocast(seed):
    conv, x = random_convolution(seed, torch.float32)
    with torch.autocast("cpu", torch.bfloat16):
        check(conv, convolve, x, tolerance=0.03, kernels={"convolution": 2})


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
        kernels={"batch_norm": 2},
    )


@pytest.mark.parametrize("training", [False, True])
def test_the_whole_backbone(training):
    network = ResNet12(3, width=5).double().train(training)
    x = torch.randn(6, 3, 243, dtype=torch.float64)
    check(network, nn.Module.__call__, x, tolerance=1e-9, kernels=BACKBONE)


@pytest.mark.parametrize("batch", [0, 1, 7])
def test_inference(batch):
    network, x = ResNet12(3, width=20), torch.randn(batch, 3, 243)
    network(torch.randn(4, 3, 243) + 1)  # moves the running statistics
    with torch.no_grad(), kernels_run() as ran:
        fused = network.eval()(x)
        with railkern.backend("reference"):
            torch.testing.assert_close(fused, network(x), rtol=1e-4, atol=1e-5)
    assert Counter(ran) == ({"convolution": 1, "inference_unit": 16} if batch else {})


def test_one_value_cannot_train_a_norm():
    unit = NormalizedConv(3, 4, 3, 1)
    with pytest.raises(ValueError, match="more than 1 value per channel"):
        unit(torch.randn(1, 3, 1))
    assert unit.norm.num_batches_tracked == 0


@pytest.mark.parametrize("batch", [1, 2])
@torch.no_grad()
def test_inference_on_few_windows_ignores_the_thread_count(batch):
    network, x, found = ResNet12(9, width=40).eval(), torch.randn(batch, 9, 243), []
    for count in (1, 3):
        with threads(count):
            found.append(network(x))
    assert torch.equal(*found)


def test_it_ignores_the_thread_count():
    network, x, found = ResNet12(9, width=24), torch.randn(12, 9, 243), []
    for count in (1, 3):
        with threads(count), kernels_run() as ran:
            found.append(results(copy.deepcopy(network), nn.Module.__call__, x))
        assert Counter(ran) == BACKBONE
    # The stem's bias is the one sum that torch makes.
    torch.testing.assert_close(*(each.pop("stem.bias") for each in found), rtol=0, atol=1e-3)
    torch.testing.assert_close(*found, rtol=0, atol=0)


@pytest.mark.parametrize("rounded", [False, True])
@pytest.mark.parametrize("layer", [nn.Conv1d(5, 7, 3), UnevenGroupConv1d([[0, 3], [1]], [2, 3], 3)])
def test_an_input_that_needs_no_gradient(layer, rounded):
    x = torch.randn(4, 5, 50)
    run = convolve if isinstance(layer, nn.Conv1d) else nn.Module.__call__
    with torch.autocast("cpu", torch.bfloat16, enabled=rounded), kernels_run() as ran:
        y, _, *expected = results(layer, run, x).values()
        mix = torch.randn(y.shape, generator=torch.Generator().manual_seed(0))
        actual = torch.autograd.grad(run(layer, x), list(layer.parameters()), mix)
    assert len(ran) == 4
    assert all(map(torch.equal, actual, expected))


@pytest.mark.parametrize("training", [False, True])
def test_the_group_stem(training):
    stem = GroupStem(((0, 2), (1,)), 6).double().train(training)
    x, kernels = torch.randn(5, 3, 41).double(), {"group_convolution": 4, "batch_norm": 4}
    check(stem, nn.Module.__call__, x, tolerance=1e-9, kernels=kernels)
    torch.testing.assert_close(stem(x), nn.Sequential.forward(stem, x))


def test_second_derivatives():
    network = ResNet12(1, width=1).double()
    x = torch.randn(3, 1, 40, dtype=torch.float64, requires_grad=True)
    with kernels_run() as ran:
        assert torch.autograd.gradgradcheck(network, x, fast_mode=True)
    assert set(ran) == set(BACKBONE)


def test_hooks_and_replaced_layers_still_run():
    network, seen = ResNet12(2, width=2), []
    network.last_block.shortcut.conv.register_forward_hook(lambda *_: seen.append("hook"))
    network.last_block.shortcut.norm = nn.GroupNorm(1, 16)
    x, kernels = torch.randn(3, 2, 40).double(), {"convolution": 2, "training_unit": 2 * 15}
    check(network.double(), nn.Module.__call__, x, tolerance=1e-9, kernels=kernels)
    assert seen == ["hook"] * 2


@pytest.mark.parametrize("training", [False, True])
@pytest.mark.parametrize(
    "missing",
    [["bias"], ["weight", "bias"], ["running_mean", "running_var"], ["num_batches_tracked"]],
    ids=str,
)
def test_a_norm_that_lacks_a_tensor(missing, training):
    network, x = ResNet12(2, width=2).double().train(training), torch.randn(3, 2, 40).double()
    move_off_the_kink(network)
    for name in missing:
        setattr(network.last_block.shortcut.norm, name, None)
    is_needed = training or missing != ["num_batches_tracked"]
    kernels = {"convolution": 2 * 2, "training_unit": 2 * 15} if is_needed else BACKBONE
    check(network, nn.Module.__call__, x, tolerance=1e-9, kernels=kernels)
    expected = network(x)
    with torch.no_grad():
        torch.testing.assert_close(network(x), expected)


def test_inference_through_a_wrapped_convolution():
    network, x = ResNet12(2, width=2).eval().requires_grad_(False), torch.randn(3, 2, 40)
    expected, unit = network(x), network.last_block.shortcut
    unit.conv = nn.Sequential(unit.conv)
    with torch.no_grad():
        torch.testing.assert_close(network(x), expected)
