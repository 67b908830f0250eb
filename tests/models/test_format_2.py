"""What users have stored must keep its meaning. Migrate such files; do not make them again."""

import json
from pathlib import Path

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
