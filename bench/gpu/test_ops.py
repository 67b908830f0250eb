"""The ops on a GPU, launched one by one and replayed from CUDA graphs."""

from functools import partial

import pytest
import torch

import railkern
from bench.gpu.timing import EventTimer, ceilings
from bench.ops.test_episode_ops import Task, kmeans
from bench.ops.test_signal_ops import PAPER, contend, vibration
from bench.rivals import torch_ops
from bench.work import Shape

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")

SHAPES = [PAPER, Shape(4096, 58, 243), Shape(200, 8, 100), Shape(16, 32, 1009), Shape(2, 512, 500)]
SHAPES += [Shape(1, 4, 120000)]
TASKS = [Task(), Task(episodes=4096), Task(features=16000), Task(queries=5000)]
CONTENDERS = ["railkern", "eager", "compiled"]


@pytest.fixture
def race_on_gpu(race, benchmark):
    """Times run(*draw()) by device events, and notes the least time that the card could take."""

    def time(run, draw, flops):
        timer = EventTimer(run, draw)
        race(timer.lap)
        benchmark.extra_info["milliseconds"] = timer.medians()
        bandwidth, arithmetic = ceilings()
        benchmark.extra_info["ceiling"] = max(
            (1e3 * timer.bytes_moved / bandwidth, "memory"),
            (1e3 * flops / arithmetic, "arithmetic"),
        )
        assert timer.result.isfinite().all()

    with torch.device("cuda"):
        yield time


@pytest.mark.parametrize("contender", CONTENDERS)
@pytest.mark.parametrize("shape", SHAPES, ids=str)
@pytest.mark.parametrize("op", ["sensor_perturb", "composite"])
def test_gpu(race_on_gpu, op, shape, contender):
    windows, channels, length = shape
    # Four instructions a pair and instant, which is eight operations at the multiply-add rate.
    flops = 4 * windows * channels * (channels - 1) * length * (op == "composite")
    race_on_gpu(contend(op, contender), lambda: [vibration(shape)], flops)


@pytest.mark.parametrize("contender", [*CONTENDERS, "compiled-gram"])
@pytest.mark.parametrize("task", TASKS, ids=str)
def test_gpu_soft_kmeans(race_on_gpu, task, contender):
    gram = task.episodes * (task.queries + task.ways) ** 2 * task.features
    direct = 4 * task.episodes * (task.steps + 1) * task.queries * task.ways * task.features
    race_on_gpu(kmeans(contender, task), task.draw, min(gram, direct))


@pytest.mark.parametrize("contender", CONTENDERS)
@pytest.mark.parametrize("metric", ["InstanceScale", "PairScale"])
def test_gpu_two_path_training(race_on_gpu, metric, contender):
    task = Task(steps=1)
    scale = getattr(railkern.nn, metric)(task.features)
    if contender == "railkern":
        run = partial(railkern.soft_kmeans, steps=1, scale=scale, num_classes=task.ways)
    else:
        run = getattr(torch_ops, contender)(torch_ops.learned_soft_kmeans)

    def step(support, labels, query):
        if contender == "railkern":
            leaves = [path.detach().requires_grad_() for path in (*support, *query)]
            log_probs = run(leaves[:2], labels, leaves[2:]).log_probs
        else:
            leaves = [paths.detach().requires_grad_() for paths in (support, query)]
            log_probs = run(
                leaves[0], labels, leaves[1], task.ways, 1, tuple(scale.weights()), scale.pairwise
            )
        return torch.autograd.grad(log_probs.sum(), [*leaves, *scale.parameters()])[0]

    race_on_gpu(step, partial(task.draw, 2), 0)
