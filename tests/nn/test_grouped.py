import copy
import pickle
import random

import pytest
import torch
from torch import nn
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn

import railkern
from railkern.models import SPIMCL
from railkern.nn import Correlation, GroupStem, ResNet12, UnevenGroupConv1d, Whiten
from railkern.nn.grouped import share_filters
from railkern.ops.backends import backend_for
from tests.helpers import kernels_run


def test_equals_a_dense_convolution_with_a_masked_weight():
    groups = [[4, 0], [5], [1, 6, 2]]
    layer = UnevenGroupConv1d(groups, [3, 1, 2], 3, stride=2, padding=2, dilation=2)
    weight = torch.zeros(6, 7, 3)
    for conv, inputs, outputs in zip(layer.convolutions, groups, layer.output_groups, strict=True):
        weight[torch.tensor(outputs)[:, None], inputs] = conv.weight
    bias, x = torch.cat([conv.bias for conv in layer.convolutions]), torch.randn(2, 7, 20)
    torch.testing.assert_close(layer(x), nn.functional.conv1d(x, weight, bias, 2, 2, 2))


@pytest.mark.parametrize(
    ("groups", "filters", "message"),
    [
        ([[0], []], [1, 1], "non-empty"),
        ([[0, 1], [1]], [1, 1], "only one group"),
        ([[0]], [1, 2], r"got \[1, 2\]"),
        ([[0], [9]], [1, 1], r"at least 10, got \(1, 3, 8\)"),
    ],
)
def test_bad_groups(groups, filters, message):
    with pytest.raises(ValueError, match=message):
        UnevenGroupConv1d(groups, filters, 3)(torch.ones(1, 3, 8))


@pytest.mark.parametrize("seed", range(24))
@pytest.mark.sampled(3)
def test_any_groups_and_geometry(device, seed):
    rng, channels = random.Random(seed), random.Random(seed).randint(3, 40)
    used, cut = rng.sample(range(channels), rng.randint(2, channels)), rng.randint(1, 2)
    groups = [group for group in (used[:cut], used[cut::2], used[cut + 1 :: 2]) if group]
    geometry = {
        "stride": rng.randint(1, 4),
        "padding": rng.randint(0, 9),
        "dilation": rng.randint(1, 3),
    }
    layer = UnevenGroupConv1d(
        groups,
        [rng.randint(1, 20) for _ in groups],
        rng.randint(1, 7),
        bias=seed % 2 == 0,
        **geometry,
    )
    x = torch.randn(rng.choice([0, 1, 3]), rng.choice([rng.randint(19, 90), 600]), channels).mT

    def results(layer, x):
        y = layer(x.requires_grad_())
        return [y, *torch.autograd.grad(y.sin().sum(), [x, *layer.parameters()])]

    with railkern.backend("reference"):
        expected = results(copy.deepcopy(layer).double(), x.double())
    with kernels_run() as ran:
        found = results(layer.to(device), x.to(device))
    assert len(ran) == (0 if backend_for(device) == "reference" else 2)
    for actual, exact in zip(found, expected, strict=True):
        torch.testing.assert_close(actual.cpu().double(), exact, rtol=1e-4, atol=1e-4)


def test_second_derivatives():
    layer, x = UnevenGroupConv1d([[2], [0, 1]], [2, 1], 3).double(), torch.randn(2, 3, 6).double()
    assert torch.autograd.gradgradcheck(lambda x: layer(x).square(), x.requires_grad_())


SCATTERED = ([[4, 0, 13], [5, 7], [1, 6, 2]], [3, 1, 2], 3)


def test_averaging_leaves_the_groups_alone(device):
    layer, x = UnevenGroupConv1d(*SCATTERED).to(device), torch.randn(2, 14, 9, device=device)
    average = AveragedModel(layer, multi_avg_fn=get_ema_multi_avg_fn(0.9), use_buffers=True)
    for _ in range(5):
        average.update_parameters(layer)
    torch.testing.assert_close(average(x), layer(x))


@pytest.mark.parametrize("of_format_1", [False, True])
@pytest.mark.parametrize("assign", [False, True])
def test_weights_are_all_that_a_layer_built_without_memory_needs(assign, of_format_1):
    source, x = nn.Sequential(UnevenGroupConv1d(*SCATTERED)), torch.randn(2, 14, 9)
    state = source.state_dict()
    assert all(tensor.is_floating_point() for tensor in state.values())
    if of_format_1:
        state["0.order"] = torch.tensor([4, 0, 13, 5, 7, 1, 6, 2])
        state["0.table"] = torch.tensor([[0, 3, 0, 3, 0], [3, 2, 3, 1, 27], [5, 3, 4, 2, 33]])
    with torch.device("meta"):
        loaded = pickle.loads(pickle.dumps(nn.Sequential(UnevenGroupConv1d(*SCATTERED))))
    (loaded if assign else loaded.to_empty(device="cpu")).load_state_dict(state, assign=assign)
    assert torch.equal(loaded(x), source(x))


@pytest.mark.parametrize("change", [{"padding_mode": "circular"}, {"bias": False}], ids=str)
def test_a_group_whose_convolution_was_replaced(change):
    layer, x = UnevenGroupConv1d(*SCATTERED, padding=1), torch.randn(2, 14, 9)
    layer.convolutions[1] = nn.Conv1d(2, 1, 3, padding=1, **change)
    torch.testing.assert_close(layer(x)[:, 3:4], layer.convolutions[1](x[:, [5, 7]]))


def test_filters_follow_the_groups_sizes():
    assert share_filters([range(30), range(20), range(10)], 12) == [6, 4, 2]
    assert share_filters([range(100), [0]], 4) == [3, 1]


def test_a_stem_keeps_groups_apart():
    stem, x = GroupStem([[0, 2], [1]], 6).eval(), torch.randn(2, 3, 16)
    x[:, 1] = torch.nan
    assert stem(x).isnan().any(-1).any(0).tolist() == [False] * 4 + [True] * 2


def test_a_stem_before_the_backbone_keeps_the_dropped_block():
    model = SPIMCL(nn.Sequential(GroupStem([[0, 2], [1]], 4), ResNet12(4, 2)), sensor_perturb=False)
    clean, dropped = model.eval().embed(torch.randn(3, 3, 32))
    assert not torch.equal(clean, dropped)


def coupled(count):
    """Channel 1 repeats channel 0 two samples late, to one part in a hundred. Channel 2 is dead."""
    x = torch.randn(count, 3, 102)
    return torch.stack([x[:, 0, 2:], x[:, 0, :-2] + 0.01 * x[:, 1, 2:], 0 * x[:, 2, 2:]], 1)


def test_whitening_finds_a_delayed_tie_and_shows_it_break():
    whiten = Whiten(3, lags=3).fit(coupled(200))
    usual = Correlation()(whiten(coupled(50)))
    assert usual.isfinite().all()
    assert usual[:, :2, :2].mean(0).abs().max() < 0.05
    loose = coupled(50) * torch.tensor([[1], [0.95], [1]])
    assert whiten(loose).std((0, 2)).tolist() == pytest.approx([1, 5.1, 0], abs=0.3)
    with torch.autocast("cpu", torch.bfloat16):
        assert whiten(loose).dtype == torch.float32
