"""Whole steps through the paper's network: 58 channels, 243 samples, width 64."""

import pytest
import torch
from torch import nn

import railkern
from bench.rivals import networks, torch_ops
from bench.work import with_backward
from railkern.data.names import numbered
from railkern.data.recordings import Recording
from railkern.data.windows import Windows
from railkern.groups import random_groups
from railkern.models import SPIMCL
from railkern.nn.grouped import share_filters
from railkern.ops.native import INSTRUCTION_SET
from railkern.training.evaluation import score_windows


def labels_of(count, device):
    return torch.arange(5, device=device).repeat(count)


def has_bfloat16(device):
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return INSTRUCTION_SET == "avx512" and torch.cpu._is_avx512_bf16_supported()


def our_model(width):
    backbone = railkern.nn.ResNet12(58, width)
    return SPIMCL(backbone, railkern.nn.InstanceScale(8 * width), pool=True)


@pytest.fixture
def width(miniature):
    return 2 if miniature else 64


@pytest.mark.parametrize("contender", ["railkern", "plain", "channels-last", "compiled"])
@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_training_step(race, precision, contender, monkeypatch, device, width, miniature):
    """Both paths, forward and backward, and a fused AdamW. The last block is never dropped."""
    is_rounded = precision == "bfloat16"
    if is_rounded and not (miniature or has_bfloat16(device)):
        pytest.skip("bfloat16 is emulated here, so nobody would use it")
    labels, truth = labels_of(5, device), labels_of(10, device)
    x = torch.randn(75, 58, 243, device=device)
    if contender == "railkern":
        monkeypatch.setattr("railkern.models.spi_mcl.DROP_RATE", 0)
        model = our_model(width).to(device)
        forward = lambda: model(x[:25], labels, x[25:], num_classes=5).log_probs  # noqa: E731
    else:
        layout = torch.contiguous_format if contender == "plain" else torch.channels_last
        model = nn.ModuleList(
            [networks.ResNet12(58, width, layout), railkern.nn.InstanceScale(8 * width)]
        ).to(device)
        jit = torch_ops.compiled if contender == "compiled" else torch_ops.eager
        episode = networks.episode(model[0], tuple(model[1].weights()), jit)
        forward = lambda: episode(x, labels, 1, False)  # noqa: E731
    optimiser = torch.optim.AdamW(model.parameters(), 1e-5, fused=True)

    def step():
        with torch.autocast(device.type, torch.bfloat16, enabled=is_rounded):
            loss = nn.functional.nll_loss(forward(), truth)
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        return loss

    assert race(step).isfinite()


@pytest.mark.parametrize("contender", ["railkern", "plain", "channels-last"])
@pytest.mark.parametrize(
    ("shape", "filters"),
    [((55, 2, 122), 16), ((200, 8, 100), 24), ((4, 3, 20000), 32), ((8, 12, 500), 128)],
    ids=str,
)
def test_other_backbones(race, shape, filters, contender, device):
    layout = torch.channels_last if contender == "channels-last" else torch.contiguous_format
    if contender == "railkern":
        network = railkern.nn.ResNet12(shape[1], filters)
    else:
        network = networks.ResNet12(shape[1], filters, layout)
    x = torch.randn(shape, device=device)
    gradients = race(with_backward(lambda: network(x), *network.to(device).parameters()))
    assert gradients[0].isfinite().all()


def inference_rival(width, contender, device):
    """With each batch norm folded into its convolution."""
    layout = torch.channels_last if contender == "channels-last" else torch.contiguous_format
    return networks.folded(networks.ResNet12(58, width).eval(), layout).to(device)


@pytest.mark.parametrize("contender", ["railkern", "plain", "channels-last"])
@torch.no_grad()
def test_one_window(race, contender, device):
    if contender == "railkern":
        network = railkern.nn.ResNet12(58).eval().to(device)
    else:
        network = inference_rival(64, contender, device)
    x = torch.randn(1, 58, 243, device=device)
    assert race(lambda: network(x)).shape == (1, 512, 16)


@pytest.mark.parametrize("contender", ["railkern", "channels-last"])
@torch.no_grad()
def test_evaluating_1000_episodes(race, contender, device, width, miniature):
    """Ten classes of 100 windows, at 5 shots. Both embed each window once, and batch episodes."""
    count, episodes = (20, 2) if miniature else (100, 1000)
    recordings = [
        Recording(torch.randn(58, count * 243), 243.0, numbered(58), str(k)) for k in range(10)
    ]
    windows = Windows(recordings, 243)
    if contender == "railkern":
        model = our_model(width).to(device)
        (score,) = race(lambda: score_windows(model, windows, shots=[5], episodes=episodes))
        assert score.confusion.sum() == 50 * episodes
        return
    network, labels = inference_rival(width, contender, device), labels_of(5, device)
    weights = tuple(railkern.nn.InstanceScale(8 * width).to(device).weights())
    perturb = torch_ops.sensor_perturb(torch_ops.eager)

    def embed(x):
        return torch.stack([network(x).mean(-1), network(perturb(x), True).mean(-1)])

    def run():
        bank = torch.cat([embed(x.to(device)) for x in windows.batches()], 1)
        found = []
        for rows in torch.randint(len(windows), (episodes, 75), device=device).split(16):
            support, query = bank[:, rows[:, :25]], bank[:, rows[:, 25:]]
            found.append(
                torch_ops.learned_soft_kmeans(support, labels, query, 5, 10, weights, False)
            )
        return torch.cat(found)

    assert race(run).shape == (episodes, 50, 5)


@pytest.mark.parametrize("contender", ["railkern", "loop", "masked"])
@pytest.mark.parametrize(("count", "taps"), [(4, 5), (4, 7), (8, 7), (12, 7)])
def test_group_convolution(race, count, taps, contender, device):
    groups = random_groups(range(58), count)
    layer = railkern.nn.UnevenGroupConv1d(
        groups, share_filters(groups, 64), taps, padding=taps // 2, device=device
    )
    x, dense, mask = (
        torch.randn(75, 58, 243, device=device),
        nn.Conv1d(58, 64, taps, padding=taps // 2, device=device),
        torch.zeros(64, 58, 1, device=device),
    )
    for inputs, outputs in zip(layer.groups, layer.output_groups, strict=True):
        mask[torch.tensor(outputs)[:, None], inputs] = 1

    def forward():
        if contender == "masked":
            return nn.functional.conv1d(x, dense.weight * mask, dense.bias, padding=taps // 2)
        with railkern.backend("auto" if contender == "railkern" else "reference"):
            return layer(x)

    gradients = race(
        with_backward(forward, x, *(dense if contender == "masked" else layer).parameters())
    )
    assert gradients[0].isfinite().all()
