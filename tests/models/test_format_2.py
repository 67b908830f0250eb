"""What users have stored must keep its meaning. Migrate such files; do not make them again."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import railkern
from railkern.diagnosis import classify
from tests.format_2 import make

FILES = Path(make.__file__).parent
EXPECTED = json.loads((FILES / "expected.json").read_text())


@pytest.mark.parametrize("name", make.SETS)
def test_released_example_sets_name_what_they_named(name, tmp_path):
    signal, diagnoser = make.SETS[name], railkern.load(FILES / f"{name}.examples")
    diagnoser.add("worn", signal(2, 60))
    diagnoser.save(tmp_path / "added")
    for path in (FILES / f"{name}.examples", tmp_path / "added"):
        diagnoser = railkern.load(path)
        verdicts = [diagnoser.diagnose(signal(kind, 50)) for kind in make.KINDS.values()]
        assert [each.label for each in verdicts] == EXPECTED[name]
        assert verdicts[0].rise == pytest.approx(0, abs=0.5)
        assert (diagnoser.views == ["residual"]) == (name == "coupled")


def test_a_released_classifier_names_what_it_named():
    model = railkern.load(FILES / "classifier.model")
    labels = [classify(model, make.hum(kind, 50)).label for kind in make.KINDS.values()]
    assert labels == EXPECTED["classifier"]


def test_a_monitors_state_keeps_its_history_and_its_limits(tmp_path):
    """From 0.3.0: five days of `make.hum(0, day)[:1, :600]`, with a baseline of four."""
    (tmp_path / "plant/pump").mkdir(parents=True)
    np.savez(tmp_path / "plant/pump/2030-01-06", x=5 * make.hum(0, 6)[:1, :600], fs=1000)
    state = shutil.copy(FILES / "monitor.state", tmp_path)
    (found,) = railkern.monitor(tmp_path / "plant", 4, state=state)
    assert [each.state for each in found.history] == ["baseline"] * 4 + ["healthy", "high"]
    assert found.since == "2030-01-06T00:00:00"
