import json
from dataclasses import dataclass, replace

import pytest

from railkern.experiments import SIZES, Study
from railkern.experiments.few_shot import Cell, FewShotTrial, interval, write_table
from railkern.training.recipes import Recipe


@pytest.fixture
def ran():
    return []


@pytest.fixture
def square(ran):
    @dataclass(frozen=True)
    class Square:
        of: int

        def run(self, device, checkpoint, shelf):
            checkpoint.write_text("so far")
            if self.of == 3 and 3 not in ran:
                ran.append(3)
                raise KeyboardInterrupt
            ran.append(self.of)
            return {"square": self.of**2}

    return Square


def test_a_study_resumes_and_keeps_settings_with_results(tmp_path, square, ran):
    study, trials = Study(tmp_path), [square(n) for n in (1, 2, 1, 3, 4)]
    with pytest.raises(KeyboardInterrupt):
        study.complete(trials)
    assert len(list(tmp_path.glob("runs/*.checkpoint"))) == 1
    study.complete(trials)
    assert ran == [1, 2, 3, 3, 4]
    assert not list(tmp_path.glob("runs/*.checkpoint"))
    record = study.record_of(square(4))
    assert (record["settings"], record["result"]) == ({"of": 4}, {"square": 16})


def test_a_damaged_result_is_named(tmp_path, square):
    study = Study(tmp_path)
    study.complete([square(1)])
    (path,) = tmp_path.glob("runs/*")
    path.write_text("{")
    with pytest.raises(ValueError, match=f"{path.name} is damaged"):
        study.record_of(square(1))


def test_a_table_gives_the_mean_and_interval_over_seeds(tmp_path, monkeypatch):
    def run(trial, device, checkpoint, shelf):
        return {"standard/5": {"accuracy": 0.9 + 0.01 * trial.recipe.settings.seed, "ci95": 0.5}}

    monkeypatch.setattr(FewShotTrial, "run", run)
    cell = Cell(FewShotTrial("cwru", "tpn", Recipe()), 5, published=76.51)
    table, records = write_table(Study(tmp_path), "t", "Title.", [["a", "b"], ["TPN", cell]])
    assert table.read_text("utf-8").endswith("| TPN | 91.00 ± 2.48 (76.51) |\n")
    runs = json.loads(records.read_text())["runs"]
    assert [run["settings"]["recipe"]["settings"]["seed"] for run in runs] == [0, 1, 2]

    alone = Study(tmp_path, replace(SIZES["usual"], seeds=1))
    assert "90.00 ± 50.00" in write_table(alone, "t", "", [["a"], [cell]])[0].read_text("utf-8")


def test_the_interval_is_students():
    assert interval([0, 2]) == pytest.approx(12.706, abs=1e-3)
