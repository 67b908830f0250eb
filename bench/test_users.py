"""Whole jobs, through the interfaces that users call."""

import numpy as np
import pytest
import torch
from scipy.signal import welch

from railkern.data.simulator import simulate
from railkern.diagnosis import Diagnoser, Stream, validate
from tests.machines import machine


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


def three_channels(kind, seconds):
    """At 20 kHz."""
    samples = 20_000 * seconds
    return torch.cat([machine(kind, samples), machine(kind, samples)[1:]])


def three_classes(files=2):
    return {kind: [three_channels(kind, 2) for _ in range(files)] for kind in (1, 3, 5)}


@pytest.mark.parametrize("contender", ["railkern", "welch twice"])
@pytest.mark.parametrize("seconds", [6, 60, 600])
def test_diagnose_three_channels(race, seconds, contender):
    diagnoser, x = Diagnoser.from_examples(three_classes(), fs=20_000), three_channels(3, seconds)
    if contender == "railkern":
        assert race(lambda: diagnoser.diagnose(x, fs=20_000)).label == "3"
    else:
        assert race(lambda: [welch(x.numpy(), nperseg=2048) for _ in range(2)])[0][1].shape[0] == 3


@pytest.mark.parametrize("contender", ["railkern"])
@pytest.mark.parametrize("seconds", [2, 20])
def test_stream(race, seconds, contender):
    diagnoser, x = Diagnoser.from_examples(three_classes(), fs=20_000), three_channels(3, seconds)

    def follow():
        stream = Stream(diagnoser)
        return [span for chunk in x.split(1000, -1) for span in stream.feed(chunk)]

    assert race(follow)[-1].label == "3"


@pytest.mark.parametrize("contender", ["railkern"])
@pytest.mark.parametrize("files", [3, 30])
def test_validate(race, files, contender):
    examples = three_classes(files)
    assert race(lambda: validate(examples, fs=20_000)).figures["nearest"] == 1
