"""Real launches with no card: Triton's own driver and launcher, over a stand-in for libcuda."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from tests.gpu.works import MAIN

triton = pytest.importorskip("triton")
pytestmark = [
    pytest.mark.slow,
    pytest.mark.exhaustive,
    pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler"),
    pytest.mark.skipif(torch.cuda.is_available(), reason="the real driver is loaded"),
]

WARNING = "railkern's Triton kernels for"


@pytest.fixture
def run(tmp_path, pytestconfig):
    """Gives the kernels that were launched, the other lines printed, and the warnings."""
    headers = Path(triton.__file__).parent / "backends" / "nvidia" / "include"
    source, library = Path(__file__).with_name("libcuda.c"), tmp_path / "libcuda.so.1"
    options = ["-shared", "-fPIC", "-Wl,-soname,libcuda.so.1", "-I", headers]
    subprocess.run(["cc", *options, source, "-o", library], check=True)
    card = {"TRITON_LIBCUDA_PATH": str(tmp_path), "SHARED_BYTES": "101376", "LAUNCH_STATUS": "0"}

    def launch(mode, works, **environment):
        done = subprocess.run(
            [sys.executable, "-W", "always", "-m", "tests.gpu.launch_on_stand_in", mode, *works],
            cwd=pytestconfig.rootpath,
            env={k: v for k, v in (os.environ | card | environment).items() if v is not None},
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stderr[-3000:]
        assert "FP_FUSION" not in done.stderr
        lines = done.stdout.splitlines()
        launched = [line.removeprefix("launched ") for line in lines if "launched" in line]
        warned = [line for line in done.stderr.splitlines() if WARNING in line]
        return launched, [line for line in lines if "launched" not in line], warned

    return launch


def test_the_driver_takes_every_launch_of_the_papers_shapes(run):
    launched, outcomes, warned = run("trusting", MAIN)
    assert not warned
    assert len(outcomes) == len(MAIN)
    assert 2 * len(MAIN) <= len(launched) <= 4 * len(MAIN)
    assert {"_perturb_windows", "_sum_pairs", "_convolve", "_soft_kmeans_backward"} <= set(launched)


def test_a_trial_sees_that_the_driver_computed_nothing(run):
    launched, outcomes, (warning,) = run("guarded", ["scaled_distance"] * 2)
    assert launched == ["_distances"]
    assert outcomes == ["scaled_distance agrees"] * 2
    assert "values differ" in warning


def test_a_launch_that_the_driver_refuses(run):
    _, outcomes, (warning,) = run("trusting", ["scaled_distance"] * 2, LAUNCH_STATUS="1")
    assert outcomes == ["scaled_distance agrees"] * 2
    assert "the stand-in refused" in warning


def test_a_shape_beyond_the_cards_shared_memory_takes_the_reference_alone(run):
    works = ["soft_kmeans", "scaled_distance"]
    launched, outcomes, warned = run("trusting", works, SHARED_BYTES="16384")
    assert not warned
    assert "_soft_kmeans" not in launched
    assert outcomes == ["soft_kmeans agrees", "scaled_distance was not computed"]


def test_no_c_compiler_is_one_warning_for_all_ops(run, tmp_path):
    bare = {"PATH": str(tmp_path), "CC": None, "TRITON_CACHE_DIR": str(tmp_path / "cache")}
    launched, outcomes, (warning,) = run("guarded", ["scaled_distance", "soft_kmeans"], **bare)
    assert not launched
    assert outcomes == ["scaled_distance agrees", "soft_kmeans agrees"]
    assert "C compiler" in warning
