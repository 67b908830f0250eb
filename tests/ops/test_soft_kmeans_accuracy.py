"""A bound on the worst error of soft k-means, in values and gradients, at any size of feature.

The steps magnify rounding in an episode that hangs in the balance, so no fixed tolerance can be
both tight and true. Each episode's bound is instead how far its float64 result moves when its
inputs, distances and softmax sums are disturbed by one float32 rounding.
"""

from unittest import mock

import pytest
import torch
from torch.nn.functional import nll_loss

import railkern
from railkern import soft_kmeans
from railkern.ops.backends import backend_for
from railkern.ops.soft_kmeans import reference
from tests.helpers import threads
from tests.ops.test_soft_kmeans import episode, every_metric, make_scale, moved

EPSILON = torch.finfo(torch.float32).eps
ROUNDINGS = 32  # the most that any episode may err by


def rounded(x):
    """Differs from x by about one rounding, and passes its gradient on."""
    return x + (x * EPSILON * torch.randn_like(x)).detach()


def results(paths, labels, **settings):
    """Each episode's log probabilities, probabilities, prototypes and gradients, flattened."""
    support, query = ([x.detach().requires_grad_() for x in side] for side in paths)
    found = soft_kmeans(support, labels.to(query[0].device), query, **settings)
    log_probs = found.log_probs.flatten(0, 1)
    truth = torch.arange(len(log_probs), device=log_probs.device) // 3 % 5  # mostly not the nearest
    gradients = torch.autograd.grad(nll_loss(log_probs, truth), support + query)
    parts = {
        "log_probs": [found.log_probs],
        "probs": [found.log_probs.exp()],
        "prototypes": found.prototypes,
        "gradients": gradients,
    }
    return {
        name: torch.cat([x.detach().cpu().double().flatten(1) for x in tensors], 1)
        for name, tensors in parts.items()
    }


def disturbed(paths, labels, **settings):
    refine = reference.refine

    def with_rounded_distances(*args):
        return refine(*args[:-1], lambda *rows: rounded(args[-1](*rows)))

    def with_a_rounded_sum(logits, axis):
        logits = logits - logits.amax(axis, keepdim=True).detach()
        total = logits.exp().sum(axis, keepdim=True)
        return logits - (total + (total.float() - total).detach()).log()

    with (
        mock.patch.object(reference, "refine", with_rounded_distances),
        mock.patch.object(torch.Tensor, "log_softmax", with_a_rounded_sum),
    ):
        return results([list(map(rounded, side)) for side in paths], labels, **settings)


def worst_errors(device, metric, size, steps, paths, episodes):
    """In units of what one rounding does, for each kind of result."""
    support, labels, query = episode("cpu", queries=30, features=64, batch=(paths, episodes))
    inputs, scale = [support * size, query * size], make_scale(metric, 64, hidden=8)
    found = results([x.to(device) for x in inputs], labels, steps=steps, scale=moved(scale, device))
    wide = [x.double() for x in inputs]
    settings = {"steps": steps, "scale": moved(scale, torch.float64)}
    with railkern.backend("reference"):
        exact = results(wide, labels, **settings)
        nearby = [disturbed(wide, labels, **settings) for _ in range(4)]

    def in_roundings(name):
        gaps = torch.stack([each[name] - exact[name] for each in nearby])
        rounding = gaps.abs().amax((0, 2)) + EPSILON * exact[name].abs().amax(1)
        return ((found[name] - exact[name]).abs().amax(1) / rounding).max().item()

    return {name: in_roundings(name) for name in exact}


@every_metric
@pytest.mark.parametrize("size", [1e-3, 0.1, 1, 100, 1e3])
@pytest.mark.parametrize(("steps", "paths"), [(0, 2), (3, 2), (10, 1)])
@pytest.mark.sampled(12, rest=6)
def test_no_episode_errs_by_more_than_a_few_roundings(device, metric, size, steps, paths):
    episodes = 2 if backend_for(device) == "triton" else 8  # the interpreter is slow
    errors = worst_errors(device, metric, size, steps, paths, episodes)
    assert all(error <= ROUNDINGS for error in errors.values()), errors


@pytest.mark.parametrize(
    ("ways", "queries", "features", "steps"),
    [(257, 129, 64, 3), (100, 77, 200, 10), (40, 1300, 24, 30), (600, 35, 900, 1)],
)
def test_many_classes_get_the_same_bits_on_any_threads(ways, queries, features, steps):
    support, labels, query = episode("cpu", ways, 1, queries, features, batch=(1, 1))
    found = []
    for count in (1, 2, 3):
        with threads(count):
            found.append(results([support / 8, query / 8], labels, steps=steps))
    torch.testing.assert_close(found[1:], found[:1] * 2, rtol=0, atol=0)
