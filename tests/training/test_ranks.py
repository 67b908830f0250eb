"""Two gloo ranks on the loopback interface, started as torchrun starts them."""

import os
import socket
import subprocess
import sys
import time

import pytest
import torch

from railkern.models import TrainedModel
from tests.machines import write_folder

# Checkpoints at every step, and each rank reports its steps, last loss and sum of weights.
RANK = """
import sys, railkern.cli
from railkern.training import episodic, loop
loop.CHECKPOINT_SECONDS, losses = 0, []
def nll_loss(*args, real=episodic.nll_loss):
    losses.append(real(*args))
    return losses[-1]
def train(*args, real=episodic.train_few_shot, **kwargs):
    model = real(*args, **kwargs)
    weights = sum(float(w.detach().sum()) for w in model.network.parameters())
    print("result", len(losses), float(losses[-1].detach()), weights)
    return model
episodic.nll_loss, episodic.train_few_shot = nll_loss, train
sys.exit(railkern.cli.main())
"""


def start(folder, out):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    shared = os.environ | {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(port), "WORLD_SIZE": "2"}
    shared |= {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}
    command = [sys.executable, "-c", RANK, "train", folder, "--out", out, "--device", "cpu"]
    command += ["--episodes", "80", "--width", "2", "--window", "64"]
    return [
        subprocess.Popen(
            command,
            env=shared | {"RANK": rank, "LOCAL_RANK": rank},
            stdout=subprocess.PIPE,
            text=True,
        )
        for rank in "01"
    ]


def finish(ranks):
    outputs = [rank.communicate(timeout=120)[0] for rank in ranks]
    assert [rank.returncode for rank in ranks] == [0, 0]
    assert ["saved" in output for output in outputs] == [True, False]
    return [output.partition("result")[2].split()[:3] for output in outputs]


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="names Linux's loopback interface")
@pytest.mark.exhaustive
def test_ranks_share_episodes_and_resume_after_a_kill(tmp_path):
    data = write_folder(tmp_path / "data")
    (steps, loss, weights), (_, other_loss, other_weights) = finish(start(data, tmp_path / "whole"))
    assert (steps, weights) == ("40", other_weights)
    assert loss != other_loss

    ranks = start(data, tmp_path / "broken")
    while not (tmp_path / "broken.checkpoint").exists() and ranks[0].poll() is None:
        time.sleep(0.005)
    for rank in ranks:
        rank.kill()
        rank.communicate()
    assert int(finish(start(data, tmp_path / "broken"))[0][0]) < 40
    whole, resumed = (
        TrainedModel.load(tmp_path / name).network.state_dict() for name in ("whole", "broken")
    )
    torch.testing.assert_close(resumed, whole, rtol=0, atol=0)
