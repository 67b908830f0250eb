import copy

import numpy as np
import pytest
import torch
from torch import nn

from railkern.data.windows import Windows
from railkern.models import MAML, TPN, ProtoNet, SPIMCLConfig
from railkern.training.episodic import EpisodicSettings, fit
from railkern.training.evaluation import score_windows
from tests.machines import tones

METHODS = ["protonet", "tpn", "maml"]
LABELS, COLUMNS = torch.tensor([7, 3, 7, 9]), torch.tensor([1, 0, 1, 2])


def test_a_prototypical_network_takes_the_nearest_mean():
    support, query = torch.randn(4, 1, 16), torch.randn(6, 1, 16)
    means = torch.stack([support[k == COLUMNS, 0].mean(0) for k in range(3)])
    expected = (-torch.cdist(query[:, 0], means).square() / 4).log_softmax(-1)
    torch.testing.assert_close(ProtoNet(nn.Identity())(support, LABELS, query).log_probs, expected)


def test_tpn_reaches_what_repeated_spreading_does():
    model, x = TPN(nn.Identity(), 3, neighbours=6).double(), torch.randn(30, 1, 3).double()
    points = (nn.functional.normalize(x[:, 0]) / model.width(x)).detach().numpy()
    distances = ((points[:, None] - points) ** 2).sum(-1)
    ranks = distances.argsort(1).argsort(1)
    linked = (ranks > 0) & (ranks <= 6)
    weights = np.exp(-distances / 2) * (linked | linked.T)
    spread = weights / np.sqrt(np.outer(weights.sum(0), weights.sum(0)))
    scores = known = np.vstack([np.eye(3)[COLUMNS], np.zeros((26, 3))])
    for _ in range(3000):
        scores = known + 0.99 * spread @ scores
    shares = scores[4:] / scores[4:].sum(0)
    actual = model(x[:4], LABELS, x[4:]).log_probs.exp().detach()
    np.testing.assert_allclose(actual, shares / shares.sum(1, keepdims=True), atol=1e-8)


def small_maml():
    backbone = nn.Sequential(nn.Conv1d(2, 2, 3), nn.BatchNorm1d(2), nn.Tanh())
    model = MAML(nn.Identity(), (2, 6), backbone, 8, rate=0.3).double()
    return model, torch.randn(4, 2, 6).double(), torch.randn(5, 2, 6).double()


@pytest.mark.parametrize(("training", "steps"), [(True, 5), (False, 10)])
def test_maml_is_gradient_descent_on_the_support(training, steps):
    model, support, query = small_maml()
    head = nn.Linear(8, 3, bias=False).double()
    nn.init.zeros_(head.weight)
    twin = nn.Sequential(copy.deepcopy(model.backbone), nn.Flatten(), head)
    descent = torch.optim.SGD(twin.parameters(), 0.3)
    for _ in range(steps):
        descent.zero_grad()
        nn.functional.cross_entropy(twin(support), COLUMNS).backward()
        descent.step()
    with torch.no_grad():
        actual = model.train(training)(support, LABELS, query).log_probs
        torch.testing.assert_close(actual, twin(query).log_softmax(-1))
    assert not list(model.buffers())


def test_mamls_gradient_is_of_second_order():
    model, support, query = small_maml()
    weight, direction = model.backbone[0].weight, torch.randn(2, 2, 3).double()

    def loss(shift):
        weight.data += shift * direction
        return model(support, LABELS, query).log_probs[:, 0].sum()

    slope = (torch.autograd.grad(loss(0), weight)[0] * direction).sum().item()
    assert slope == pytest.approx((loss(1e-6) - loss(-2e-6)).item() / 2e-6, rel=1e-5)


@pytest.mark.parametrize("method", METHODS)
@torch.no_grad()
def test_episodes_in_a_batch_are_independent(method):
    windows = Windows(tones(), 64)
    model = SPIMCLConfig(width=2, method=method).build(2, 64, windows.sample()).double().eval()
    (embedded,) = model.embed(windows[:30].double())
    support, query = embedded.unflatten(0, (3, 10)).split([4, 6], 1)
    together = model.classify([support], LABELS, [query])
    assert together.classes.tolist() == [3, 7, 9]
    alone = model.classify([support[1]], LABELS, [query[1]])
    torch.testing.assert_close(together.log_probs[1], alone.log_probs)
    with pytest.raises(ValueError, match="one entry for each row"):
        model.classify([support], LABELS[:3], [query])


@pytest.mark.slow
@pytest.mark.parametrize("method", METHODS)
def test_each_learns(method):
    windows = Windows(tones(6, noise=0.7), 64)
    model = SPIMCLConfig(width=4, method=method).build(2, 64, windows.sample())
    before = score_windows(model, windows, episodes=16)[0].accuracy
    fit(model, windows, EpisodicSettings(30 if method == "maml" else 100, learning_rate=0.01))
    assert score_windows(model, windows, episodes=16)[0].accuracy > max(0.8, before + 0.05)
