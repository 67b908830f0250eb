"""Whole jobs, through the interfaces that users call."""

import numpy as np
import pytest
import torch

from bench.ops.test_episode_ops import Task
from railkern import adapters
from railkern.data.simulator import simulate
from railkern.diagnosis import Diagnoser
from tests.real_easyfsl import import_easyfsl


@pytest.mark.parametrize("contender", ["railkern", "easyfsl"])
@pytest.mark.parametrize("task", [Task(steps=0), Task(1, 20, 5, 300, 1600, 0)], ids=str)
@torch.no_grad()
def test_prototypical_networks(race, task, contender):
    library = adapters if contender == "railkern" else import_easyfsl().methods
    classifier, (support, labels, query) = library.PrototypicalNetworks(), task.draw()

    def classify():
        classifier.process_support_set(support, labels)
        return classifier(query)

    assert torch.equal(race(classify).argmax(1), torch.arange(task.queries) % task.ways)


@pytest.mark.parametrize("contender", ["railkern"])
@pytest.mark.parametrize("suffix", ["npz", "csv"])
def test_diagnose_ten_minutes_of_58_channels(race, suffix, contender, tmp_path):
    diagnoser = Diagnoser.from_examples(
        {name: simulate(name) for name in ("normal", "air_spring_1")}
    )
    query, path = simulate("air_spring_1", 600, run=1), tmp_path / f"query.{suffix}"
    if suffix == "npz":
        np.savez(path, x=query.x, fs=query.fs, channels=query.channels)
    else:
        np.savetxt(path, query.x.T, "%.7g", ",", header=",".join(query.channels), comments="")
    assert race(lambda: diagnoser.diagnose(path)).label == "air_spring_1"
