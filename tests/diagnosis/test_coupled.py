"""Diagnosis of the simulated car, with every sensor's gain a few percent off."""

import pickle
from dataclasses import replace

import pytest
import torch

from railkern.data.simulator import CHANNELS, simulate
from railkern.diagnosis import Diagnoser, Stream
from railkern.export import to_program

FAULTS = ["coil_spring_2", "coil_spring_7", "vertical_damper_2", "yaw_damper_5"]


def run(fault, seconds=20, gain_error=0.03, **settings):
    recording = simulate(fault, seconds, **settings)
    return replace(recording, x=recording.x * (1 + gain_error * torch.randn(58, 1)))


@pytest.fixture(scope="module")
def diagnoser():
    torch.manual_seed(0)
    healthy = [run("normal", 60, run=n) for n in range(3)]
    return Diagnoser.from_examples({"normal": healthy} | {name: run(name) for name in FAULTS})


@pytest.mark.parametrize("settings", [{}, {"track": "german-low"}, {"noise": 2}])
def test_faults_are_named_with_no_model(diagnoser, settings):
    assert {"residual", "shape"} <= set(diagnoser.views)
    assert [diagnoser.diagnose(run(name, run=9, **settings)).label for name in FAULTS] == FAULTS


def test_healthy_milder_and_unseen(diagnoser, tmp_path):
    diagnoser.save(tmp_path / "examples")
    diagnoser = Diagnoser.load(tmp_path / "examples")
    assert not diagnoser.diagnose(run("normal", run=9)).is_alarm
    mild = diagnoser.diagnose(run("vertical_damper_2", severity=0.5, run=9))
    assert (mild.label, mild.severity) == ("vertical_damper_2", pytest.approx(0.5, abs=0.2))
    assert diagnoser.diagnose(run("lateral_damper_1")).label is None


def test_the_evidence_points_at_the_faults_bogie(diagnoser):
    for fault, places in [("vertical_damper_2", "bogie1"), ("coil_spring_7", "bogie2")]:
        assert next(iter(diagnoser.diagnose(run(fault, run=9)).channels)).startswith(places)


def test_speeds_between_the_healthy_examples_are_covered(diagnoser):
    outside = diagnoser.diagnose(run("normal", speed=225))
    assert (outside.label, outside.confidence <= 0.601) == (None, True)
    assert "lies outside the healthy examples' 200" in outside.notes[0]
    healthy = [run("normal", 60, speed=speed) for speed in (200, 250)]
    wider = Diagnoser.from_examples({"normal": healthy} | {name: run(name) for name in FAULTS})
    names = ["normal", "vertical_damper_2"]
    assert [wider.diagnose(run(name, speed=225)).label for name in names] == names


@pytest.mark.parametrize("fault", ["normal", "vertical_damper_2"])
@pytest.mark.parametrize("problem", ["dead", "inverted", "swapped", "drifting"])
def test_a_faulty_sensor_is_named_and_the_rest_are_judged(diagnoser, problem, fault):
    recording, names = run(fault, run=9), ["bogie2_pos5_acc_y"]
    x, row = recording.x, CHANNELS.index(names[0])
    if problem == "swapped":
        x[[row, row + 1]] = x[[row + 1, row]]
        names.append(CHANNELS[row + 1])
    else:
        x[row] *= {"dead": 0, "inverted": -1, "drifting": 1.3}[problem]
    verdict = diagnoser.diagnose(recording)
    assert (verdict.label, list(verdict.sensors), verdict.is_alarm) == (fault, names, True)
    assert verdict.sensors[names[0]].startswith(problem)


def test_a_used_diagnoser_pickles(diagnoser):
    query = simulate("air_spring_1", run=1)
    verdict = diagnoser.diagnose(query)
    assert pickle.loads(pickle.dumps(diagnoser)).diagnose(query).timeline == verdict.timeline


def test_export_says_that_it_cannot(diagnoser):
    with pytest.raises(ValueError, match="cannot be exported"):
        to_program(diagnoser)


def test_one_healthy_run_is_enough_to_see_that_sensors_are_coupled():
    diagnoser = Diagnoser.from_examples({"normal": simulate("normal", 30)})
    assert {"residual", "shape"} <= set(diagnoser.views)
    assert diagnoser.diagnose(simulate("yaw_damper_1", 20, run=1)).label is None


def test_a_stream_with_a_dead_sensor_is_not_healthy(diagnoser):
    x, stream = run("normal", run=9).x, Stream(diagnoser)
    assert stream.feed(x)[-1].label == "normal"
    x[3] = 0
    assert (stream.feed(x)[-1].label, stream.sensors) == (None, {CHANNELS[3]: "dead"})


def test_a_trace_of_a_fault_is_not_named(diagnoser):
    verdicts = [diagnoser.diagnose(run(name, run=9, severity=0.01)) for name in FAULTS]
    assert [each.label for each in verdicts] == ["normal"] * len(FAULTS)
