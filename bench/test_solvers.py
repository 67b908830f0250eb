"""The solvers beside easyfsl an episode at a time, and beside batched PyTorch on many."""

import random
from functools import partial

import pytest
import torch
from torch.nn.functional import normalize

from bench.rivals import solvers as rivals
from bench.rivals import torch_ops
from bench.work import Shape
from railkern import adapters
from tests.real_easyfsl import import_easyfsl
from tests.solvers.cases import NAMES, drawn_shape, episode

USUAL = Shape(5, 5, 75, 640)  # ways, shots, queries, features
DRAWN = [Shape(*drawn_shape(random.Random(seed))) for seed in range(12)]


@torch.no_grad()
def one_episode(race, name, shape, contender):
    library = adapters if contender == "railkern" else import_easyfsl().methods
    classifier = getattr(library, name)(feature_normalization=2)
    support, labels, query = episode(*shape)

    def classify():
        classifier.process_support_set(support, labels)
        return classifier(query)

    assert race(classify).shape == (shape[2], shape[0])


@pytest.mark.parametrize("contender", ["railkern", "easyfsl"])
@pytest.mark.parametrize("name", NAMES)
def test_usual(race, name, contender):
    one_episode(race, name, USUAL, contender)


@pytest.mark.parametrize("contender", ["railkern", "easyfsl"])
@pytest.mark.parametrize("shape", DRAWN, ids=str)
@pytest.mark.parametrize("name", NAMES)
def test_drawn(race, name, shape, contender):
    one_episode(race, name, shape, contender)


@pytest.mark.parametrize("contender", ["railkern", "batched", "compiled"])
@pytest.mark.parametrize("name", rivals.BATCHED)
def test_64_episodes(race, name, contender):
    support, labels, query = episode(*USUAL, batch=(64,))
    task = normalize(support, dim=-1), labels, normalize(query, dim=-1)
    expected = NAMES[name](*task)
    jit = torch_ops.compiled if contender == "compiled" else torch_ops.eager
    run = NAMES[name] if contender == "railkern" else partial(rivals.BATCHED[name], jit)
    assert (race(lambda: run(*task)).argmax(-1) == expected.argmax(-1)).float().mean() > 0.995
