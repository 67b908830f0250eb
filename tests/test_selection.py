"""The sample of Triton's cases moves on, so that every case has its turn."""

import re
import subprocess
import sys

SWEEP = """
import pytest

@pytest.mark.triton
@pytest.mark.sampled(3)
@pytest.mark.parametrize("case", range(9))
def test_sweep(case): ...
"""


def test_rotations_cover_a_sweep_and_say_how_to_repeat(tmp_path, pytestconfig):
    (tmp_path / "test_sweep.py").write_text(SWEEP)
    command = [sys.executable, "-m", "pytest", "-p", "tests.selection", "-q", "--co", tmp_path]
    command += ["--disable-plugin-autoload"]
    taken = []
    for rotation in range(3):
        option = ["--rotation", str(rotation)]
        printed = subprocess.check_output(command + option, cwd=pytestconfig.rootpath, text=True)
        assert f"pytest --cases quick --rotation {rotation}" in printed
        taken += re.findall(r"test_sweep\[(\d)]", printed)
    assert sorted(taken) == list("012345678")
