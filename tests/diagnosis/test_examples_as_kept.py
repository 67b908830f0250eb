"""Copies, cuts and mistakes among the examples."""

import pytest
import torch

from railkern.data import cwru
from railkern.data.catalogue import Catalogue
from railkern.data.readers import read
from railkern.diagnosis import Diagnoser, validate
from railkern.diagnosis.detectors import panel
from tests.machines import EXAMPLES, machine


def notes_of(diagnoser):
    return {each.source: " ".join(each.notes) for each in diagnoser.notes}


@pytest.mark.parametrize("kept_as", ["a copy", "a rounded copy", "halves"])
def test_copies_and_cuts_are_not_repeats(real_data, kept_as):
    examples, queries = (
        {e.label: read(cwru.fetch(e)) for e in cwru.faults("DE", hp)} for hp in (0, 3)
    )
    name, first = next(iter(examples.items()))
    changed = {
        "a copy": {name: [first, first]},
        "a rounded copy": {name: [first, first.x.round(decimals=3)]},
        "halves": {k: [v.part(0, 60_000), v.part(60_000, 120_000)] for k, v in examples.items()},
    }[kept_as]
    counts = [
        sum(diagnoser.diagnose(query).label == label for label, query in queries.items())
        for diagnoser in map(Diagnoser.from_examples, (examples, examples | changed))
    ]
    assert counts[1] >= counts[0] >= 12


def test_a_copy_is_named_and_changes_nothing():
    examples, query = {name: machine(kind) for name, kind in EXAMPLES.items()}, machine(3)
    doubled = Diagnoser.from_examples(examples | {"ball": [examples["ball"]] * 2}, window=1024)
    assert "is a copy of" in doubled.notes[-1].notes[0]
    single = Diagnoser.from_examples(examples, window=1024)
    assert doubled.diagnose(query).score == pytest.approx(single.diagnose(query).score, rel=0.05)
    with pytest.raises(ValueError, match="no class has two recordings"):
        validate({name: [x, x] for name, x in examples.items()})


def test_one_recording_under_two_labels():
    x = machine(3)
    with pytest.raises(ValueError, match="same recording, but are labelled ball and healthy"):
        Diagnoser.from_examples({"ball": x, "healthy": [machine(1), x]})
    diagnoser = Diagnoser.from_examples({"ball": x, "healthy": machine(1)})
    with pytest.raises(ValueError, match="same recording"):
        diagnoser.add("outer", x)
    assert diagnoser.classes == ["ball", "healthy"]


@pytest.mark.parametrize("faults", [{}, {"ball": 3}], ids=len)
def test_a_fault_that_is_filed_as_healthy_gives_no_sure_pass(faults):
    stray = read(machine(5))
    examples = {"healthy": [machine(1), machine(1), stray]}
    diagnoser = Diagnoser.from_examples(examples | {k: machine(v) for k, v in faults.items()})
    assert ["unlike" in " ".join(each.notes) for each in diagnoser.notes] == [True]
    assert diagnoser.diagnose(machine(5)).confidence < 0.7
    assert diagnoser.diagnose(machine(1)).confidence > 0.9


@pytest.mark.parametrize("with_faults", [False, True])
def test_real_faults_that_are_filed_as_healthy(real_data, with_faults):
    rows = Catalogue.of(real_data / "field/adi").where("load=0").read()
    for stray in [row for row in rows if row.label != "healthy"][::5]:
        examples = {"healthy": [stray.part(0, 20_000)]}
        for row in rows:
            if row.label == "healthy" or (with_faults and row is not stray):
                examples.setdefault(row.label, []).append(row)
        diagnoser = Diagnoser.from_examples(examples)
        verdict = diagnoser.diagnose(stray.part(20_000, 40_000))
        assert verdict.label != "healthy" or verdict.confidence < 0.9
        assert "unlike" in notes_of(diagnoser)[stray.source]


def test_many_examples_are_learned_from_a_sample_and_all_are_compared(monkeypatch):
    monkeypatch.setattr(panel, "MOST_REFERENCES", 6)
    examples = {name: [machine(kind, 8000) for _ in range(12)] for name, kind in EXAMPLES.items()}
    examples["ball"][5] = machine(6.5, 8000)
    examples["healthy"][7] = machine(5, 8000)
    diagnoser = Diagnoser.from_examples(examples)
    assert [diagnoser.diagnose(machine(kind)).label for kind in (1, 3, 5)] == list(EXAMPLES)
    assert diagnoser.diagnose(machine(6.5)).nearest == "ball"
    assert "is labelled healthy, but is like outer" in diagnoser.notes[0].notes[0]


def twelve_sensors(kind):
    """Two sources, one with the kind's resonance, reach every sensor."""
    paths = torch.randn(12, 2, generator=torch.Generator().manual_seed(1))
    return paths @ machine(kind) + 0.02 * torch.randn(12, 16_000)


@pytest.mark.parametrize("faults", [(3,), (3, 5)], ids=len)
def test_the_spectra_still_count_on_coupled_sensors(faults):
    examples = {"healthy": [twelve_sensors(1) for _ in range(2)]}
    diagnoser = Diagnoser.from_examples(examples | {str(k): twelve_sensors(k) for k in faults})
    assert {"residual", "shape"} <= set(diagnoser.views)
    assert [diagnoser.diagnose(twelve_sensors(k)).label for k in faults] == list(map(str, faults))
    for verdict in (diagnoser.diagnose(twelve_sensors(k)) for k in (2, 4, 6)):
        # One fault's examples cannot show how far another would lie.
        assert verdict.label is None or (len(faults) == 1 and verdict.confidence < 0.5)
    assert not any(diagnoser.diagnose(twelve_sensors(1)).is_alarm for _ in range(10))
