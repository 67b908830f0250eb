from typing import NamedTuple

import pytest
import torch
from torch.nn.functional import embedding

import railkern
from bench.rivals import torch_ops
from bench.work import Shape, numba_ops, with_backward
from tests.real_easyfsl import import_easyfsl


class Task(NamedTuple):
    episodes: int = 1
    ways: int = 5
    shots: int = 5
    queries: int = 50
    features: int = 512
    steps: int = 10

    def __str__(self):
        return "E{} K{} shots{} M{} D{} steps{}".format(*self)

    def draw(self, *paths, dtype=torch.float32):
        batch = (*paths, self.episodes) if self.episodes > 1 else paths
        labels = torch.arange(self.ways).repeat(self.shots)
        centres = torch.randn(*batch, self.ways, self.features, dtype=dtype)
        rows = [centres[..., y, :] for y in (labels, torch.arange(self.queries) % self.ways)]
        support, query = ((x + torch.randn_like(x)) * (2 / self.features) ** 0.5 for x in rows)
        return support, labels, query


TASKS = [Task(), Task(episodes=1000), Task(features=64), Task(episodes=200, features=64)]
TASKS += [Task(shots=1, queries=75, features=16000), Task(queries=5000), Task(queries=500)]
TASKS += [Task(queries=5000, features=64), Task(16, 20, 1, 300, 640), Task(64, 10, 5, 100, 1600, 3)]
TASKS += [Task(ways=3, queries=15_000, features=200)]


def may_win(contender, task):
    """False where a rival would take far longer than another."""
    if "gram" in contender:
        return task.queries <= max(3 * task.features, 200)
    return contender != "numba" or task.ways * task.queries * task.features < 4e6


def kmeans(contender, task):
    if contender == "railkern":
        return lambda *episode: railkern.soft_kmeans(
            *episode, steps=task.steps, num_classes=task.ways
        )[0]
    if not may_win(contender, task):
        pytest.skip("at this size it only loses")
    run = torch_ops.soft_kmeans_by_gram if "gram" in contender else torch_ops.soft_kmeans
    if contender == "numba":
        run = numba_ops().soft_kmeans
    elif "compiled" in contender:
        run = torch_ops.compiled(run)
    return lambda *episode: run(*episode, task.ways, task.steps)[0]


RIVALS = ["eager", "compiled", "eager-gram", "compiled-gram"]


def time_and_check(race, contender, task, dtype):
    run, episode = kmeans(contender, task), task.draw(dtype=dtype)
    result = race(lambda: run(*episode))
    torch.testing.assert_close(result, kmeans("railkern", task)(*episode), rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("contender", ["railkern", *RIVALS, "numba"])
@pytest.mark.parametrize("task", TASKS, ids=str)
def test_soft_kmeans(race, task, contender):
    time_and_check(race, contender, task, torch.float32)


@pytest.mark.parametrize("contender", ["railkern", "eager", "compiled"])
@pytest.mark.parametrize("task", TASKS[:2], ids=str)
def test_against_the_direct_form(race, task, contender):
    time_and_check(race, contender, task, torch.float32)


@pytest.mark.parametrize("contender", ["railkern", "gathered", "gathered in batches", "easyfsl"])
@pytest.mark.parametrize("steps", [0, 10])
@torch.no_grad()
def test_1000_episodes_from_a_bank(race, steps, contender):
    """5 ways, 5 shots and 75 queries. The first two rivals gather rows for railkern's own op."""
    bank, labels = torch.randn(12_000, 640) / 18, torch.arange(5).repeat(5)
    support, query = torch.randint(len(bank), (1000, 100)).split([25, 75], 1)
    settings = {"steps": steps, "num_classes": 5}

    def gathered(size):
        parts = zip(support.split(size), query.split(size), strict=True)
        rows = ([embedding(each, bank) for each in part] for part in parts)
        return torch.cat([railkern.soft_kmeans(s, labels, q, **settings)[0] for s, q in rows])

    def one_at_a_time():
        for s, q in zip(support, query, strict=True):
            classifier.process_support_set(bank[s], labels)
            yield classifier(bank[q])

    if contender == "easyfsl":
        if steps:
            pytest.skip("it has no soft k-means")
        classifier = import_easyfsl().methods.PrototypicalNetworks()
    run = {
        "railkern": lambda: railkern.soft_kmeans(support, labels, query, bank=bank, **settings)[0],
        "gathered": lambda: gathered(1000),
        "gathered in batches": lambda: gathered(16),
        "easyfsl": lambda: torch.stack(list(one_at_a_time())),
    }[contender]
    assert (race(run).argmax(-1) == gathered(16).argmax(-1)).float().mean() > 0.999


@pytest.mark.parametrize("contender", ["railkern", *RIVALS, "numba"])
@pytest.mark.parametrize("task", [Task(episodes=100)], ids=str)
def test_soft_kmeans_float64(race, task, contender):
    time_and_check(race, contender, task, torch.float64)


@pytest.mark.parametrize("contender", ["railkern", *RIVALS])
@pytest.mark.parametrize("task", [Task(episodes=100), Task(queries=5000, steps=3)], ids=str)
def test_soft_kmeans_backward(race, task, contender):
    run, (support, labels, query) = kmeans(contender, task), task.draw()
    gradients = race(with_backward(lambda: run(support, labels, query), support, query))
    assert all(gradient.isfinite().all() for gradient in gradients)


@pytest.mark.parametrize("contender", ["railkern", "eager", "compiled"])
@pytest.mark.parametrize("task", [Task(steps=1), Task(shots=1, features=8192, steps=1)], ids=str)
@pytest.mark.parametrize("metric", ["InstanceScale", "PairScale"])
def test_two_path_training(race, metric, task, contender):
    scale, (support, labels, query) = getattr(railkern.nn, metric)(task.features), task.draw(2)
    paths = [list(support.clone()), list(query.clone())]

    def ours():
        settings = {"steps": task.steps, "scale": scale, "num_classes": task.ways}
        return railkern.soft_kmeans(paths[0], labels, paths[1], **settings).log_probs

    run, leaves = ours, [*paths[0], *paths[1]]
    if contender != "railkern":
        rival = getattr(torch_ops, contender)(torch_ops.learned_soft_kmeans)
        settings = (task.ways, task.steps, tuple(scale.weights()), scale.pairwise)
        run, leaves = lambda: rival(support, labels, query, *settings), [support, query]
    race(with_backward(run, *leaves, *scale.parameters()))
    torch.testing.assert_close(run(), ours(), rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("contender", ["railkern", "eager", "compiled"])
@pytest.mark.parametrize(
    "shape",
    [
        Shape(1, 50, 5, 512),
        Shape(1000, 50, 5, 512),
        Shape(1, 5000, 20, 64),
        Shape(1, 1000, 1000, 512),
    ],
    ids=str,
)
@pytest.mark.parametrize("direction", ["forward", "backward"])
def test_scaled_distance(race, direction, shape, contender):
    batch, rows, columns, features = shape
    inputs = [torch.randn(batch, count, features) for count in (rows, columns)]
    inputs += [torch.rand(batch, count) + 0.5 for count in (rows, columns)]

    def ours(a, b, a_scale, b_scale):
        return railkern.scaled_distance(a, b, a_scale=a_scale, b_scale=b_scale)

    run = (
        ours
        if contender == "railkern"
        else getattr(torch_ops, contender)(torch_ops.scaled_distance)
    )
    race(
        with_backward(lambda: run(*inputs), *inputs)
        if direction == "backward"
        else lambda: run(*inputs)
    )
    torch.testing.assert_close(run(*inputs), ours(*inputs), rtol=1e-3, atol=1e-3)
