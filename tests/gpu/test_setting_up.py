"""What must be right before the first kernel runs."""

import os
import shutil
import subprocess
import sys
import threading
from importlib import metadata
from pathlib import Path
from unittest import mock

import pytest
import torch

import railkern
from railkern.checks import usable_device
from railkern.cli import info
from railkern.ops.constants import lasting_copy


def test_a_table_is_not_allocated_by_the_thread_that_a_graph_may_own():
    table = mock.Mock(to=lambda device: (device, threading.get_ident()))
    device, thread = lasting_copy(table, torch.device("cuda", 1))
    assert device == torch.device("cuda", 1)
    assert thread != threading.get_ident()


@pytest.mark.parametrize(("name", "index"), [("cuda", 3), ("cuda:1", 1)])
def test_a_rank_touches_only_its_own_gpu(monkeypatch, name, index):
    monkeypatch.setenv("LOCAL_RANK", "3")
    with mock.patch("torch.zeros") as probe:
        assert usable_device(name) == torch.device("cuda", index)
    probe.assert_called_once_with(1, device=torch.device("cuda", index))


def test_info_finds_triton_under_any_distribution_name(capsys):
    triton = pytest.importorskip("triton")
    with mock.patch.object(
        metadata.Distribution, "from_name", side_effect=metadata.PackageNotFoundError
    ):
        info.run(None)
    assert f"triton {triton.__version__}" in capsys.readouterr().out


@pytest.mark.slow
@pytest.mark.exhaustive
def test_a_bare_checkout_runs_on_the_references(tmp_path):
    shutil.copytree(
        Path(railkern.__file__).parent, tmp_path / "railkern", ignore=shutil.ignore_patterns("*.so")
    )
    program = """
import railkern, torch
print(railkern.synchrony(torch.ones(1, 9)).item())
"""
    # Without the site module, an editable install cannot redirect the import.
    path = os.pathsep.join([str(tmp_path), *sys.path])
    done = subprocess.run(
        [sys.executable, "-S", "-c", program],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": path},
        capture_output=True,
        text=True,
    )
    assert done.stdout == "1.0\n"
    assert "It runs on plain PyTorch" in done.stderr


IN_ANOTHER_THREAD = """
import threading, torch
from railkern.ops.backends import backend_for
threading.Thread(target=lambda: print(backend_for(torch.device("cpu")))).start()
"""


@pytest.mark.slow
def test_the_environment_chooses_the_backend_for_every_thread():
    def python(name, *arguments):
        environment = os.environ | {"RAILKERN_BACKEND": name}
        command = [sys.executable, *arguments]
        return subprocess.run(command, env=environment, capture_output=True, text=True)

    assert python("reference", "-c", IN_ANOTHER_THREAD).stdout == "reference\n"
    assert "cpu: reference" in python("reference", "-m", "railkern", "info").stdout
    refusal = python("fast", "-m", "railkern", "info").stderr
    assert refusal.startswith("railkern info: RAILKERN_BACKEND must be one of auto, reference")


def test_within_a_choice_of_backend_a_gpus_backward_stays_on_the_thread():
    with railkern.backend("reference"):
        assert not torch.autograd.is_multithreading_enabled()
    assert torch.autograd.is_multithreading_enabled()
