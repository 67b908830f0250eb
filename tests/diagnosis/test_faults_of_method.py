"""Ways in which a diagnosis can go wrong without a word."""

import json
from dataclasses import replace

import numpy as np
import pytest
import torch

from railkern.data import cwru
from railkern.data.catalogue import Catalogue
from railkern.data.readers import read
from railkern.diagnosis import Diagnoser, Stream, validate
from tests.machines import EXAMPLES, bearing, diagnoser_of, machine


def test_more_healthy_states_do_not_hide_a_fault():
    diagnoser = Diagnoser.from_examples({"healthy": [n * machine(n) for n in (1, 3, 6)]})
    assert [diagnoser.diagnose(n * machine(n)).label for n in (1, 3, 6)] == ["healthy"] * 3
    verdict = diagnoser.diagnose(3 * machine(2))
    assert (verdict.label, verdict.summary) == (None, "not healthy")


def test_an_example_with_a_standstill_or_other_units_is_named_and_widens_nothing():
    idle = torch.cat([1e-3 * torch.randn(2, 8000), machine(1)], -1)
    diagnoser = Diagnoser.from_examples({"healthy": [machine(1), idle, 9.81 * machine(1)]})
    notes = " ".join(note for each in diagnoser.notes for note in each.notes)
    assert "stands still from sample 1" in notes
    assert "20 dB above" in notes
    queries = [machine(1), 2 * machine(1), machine(2)]
    assert [diagnoser.diagnose(x).label for x in queries] == ["healthy", None, None]


def test_an_example_in_the_wrong_class_is_named_and_not_used():
    diagnoser = Diagnoser.from_examples(
        {"healthy": [machine(1), machine(1), machine(3)], "ball": machine(3), "outer": machine(5)}
    )
    assert "is labelled healthy, but is like ball" in diagnoser.notes[0].notes[0]
    assert {diagnoser.diagnose(machine(3)).label for _ in range(5)} == {"ball"}


def test_one_new_line_is_not_diluted_by_the_rest_of_the_spectrum():
    humming = machine(1) + torch.sin(1.3 * torch.arange(16_000))
    for kinds in ({"healthy": 1}, EXAMPLES):
        assert diagnoser_of(kinds).diagnose(humming).label is None


def test_examples_of_a_single_window():
    examples = {name: machine(kind, 1024) for name, kind in EXAMPLES.items()}
    diagnoser = Diagnoser.from_examples(examples, window=1024)
    assert [diagnoser.diagnose(machine(k, 1024)).label for k in EXAMPLES.values()] == [*EXAMPLES]


def test_overloads_cost_their_windows():
    x = machine(3)
    x[0, 5000:5003] = 9.9e37
    verdict = diagnoser_of().diagnose(x)
    assert (verdict.label, verdict.confidence > 0.9) == ("ball", True)
    json.dumps([span._asdict() for span in verdict.timeline], allow_nan=False)


@pytest.mark.parametrize("gain", [1, 30])
@pytest.mark.parametrize(("before", "during", "after"), [(16, 16, 0), (30, 10, 0), (15, 9, 15)])
def test_a_recording_that_changes_gets_the_fault_and_its_onset(before, during, after, gain):
    parts = [
        machine(1, 1000 * before),
        gain * machine(5, 1000 * during),
        machine(1)[:, : 1000 * after],
    ]
    verdict = diagnoser_of().diagnose(torch.cat(parts, -1))
    assert (verdict.label, verdict.onset) == ("outer", pytest.approx(before, abs=2.5))
    assert {span.label for span in verdict.timeline} == {"healthy", "outer"}


def test_a_stream_changes_once():
    stream = Stream(diagnoser_of())
    spans = stream.feed(torch.cat([machine(1, 20_000), machine(5, 20_000)], -1))
    labels = [span.label for span in spans]
    change = labels.index("outer")
    assert labels == ["healthy"] * change + ["outer"] * (len(labels) - change)
    assert 20 < spans[change].end < 26
    assert stream.onset == pytest.approx(20, abs=1.5)


@pytest.mark.parametrize("gain", [1e-9, 0.5, 2, 1e9])
def test_a_gain_never_changes_the_class(gain):
    diagnoser = diagnoser_of()
    fault, healthy = (diagnoser.diagnose(gain * machine(kind)) for kind in (3, 1))
    assert (fault.label, fault.rise) == ("ball", pytest.approx(20 * np.log10(gain), abs=0.5))
    assert "otherwise like it" in fault.notes[-1]
    assert (healthy.label, healthy.nearest) == ("healthy" if gain == 0.5 else None, "healthy")
    assert {1e-9: "standstill", 0.5: "healthy"}.get(gain, "louder") in healthy.summary


def test_classes_that_only_level_parts_are_told_by_it():
    examples = {"healthy": machine(1), "loose": 3 * machine(1), "ball": machine(3)}
    diagnoser = Diagnoser.from_examples(examples)
    queries = [machine(1), 3 * machine(1), 3 * machine(3)]
    assert [diagnoser.diagnose(x).label for x in queries] == list(examples)


@pytest.mark.parametrize("fs", [900, 990, 1500])
def test_another_rate_is_compared_on_the_band_that_both_have(fs):
    diagnoser = diagnoser_of()
    for name, kind in EXAMPLES.items():
        assert diagnoser.diagnose(read(machine(kind), fs=1000).resampled(fs)).label == name


def test_a_dead_sensor_is_never_healthy():
    x = machine(1)
    x[0] = 0.3
    verdict = diagnoser_of().diagnose(x)
    assert (verdict.label, verdict.summary, verdict.sensors) == (None, "dead sensor", {"1": "dead"})
    assert diagnoser_of().diagnose(0 * x).label is None


def test_a_verdict_says_which_band_differs():
    verdict = diagnoser_of().diagnose(machine(3))
    rise = max(verdict.differences, key=lambda each: each.decibels)
    assert (verdict.reference, rise.channel) == ("healthy", "2")
    assert rise.low < 180 < rise.high
    assert rise.decibels == pytest.approx(17, abs=3)


def test_orders_carry_a_rhythm_to_another_speed_and_resonance():
    diagnoser = Diagnoser.from_examples(
        {"inner": bearing(5.4, 900, 1), "outer": bearing(3.6, 900, 2)}
    )
    assert diagnoser.diagnose(bearing(5.4, 1500, 1.5)).nearest == "inner"
    verdict = diagnoser.diagnose(bearing(3.6, 1300, 1.5))
    assert verdict.nearest == "outer"
    assert diagnoser.diagnose(replace(bearing(3.6, 900, 2), speed=None)).label == "outer"


def test_validation_counts_what_it_says():
    examples = {name: [machine(kind) for _ in range(3)] for name, kind in EXAMPLES.items()}
    result = validate(examples | {"twin": [machine(1), machine(1)]})
    assert len(result.trials) == 22
    # Only what may be a twin of healthy goes without a label.
    assert {t.truth for t in result.trials if t.is_known and not t.label} <= {"healthy", "twin"}
    assert result.figures["missed faults"] >= 2 / 16  # the twins, when their class is left out
    assert validate(examples).figures["named"] == 1
    with pytest.raises(ValueError, match="no condition load"):
        validate(examples, by="load")


def test_real_healthy_states_do_not_hide_heavy_faults(real_data):
    files = Catalogue.of(real_data / "field/adi").where("load=0")
    diagnoser = Diagnoser.from_examples(files.where("label=healthy").read())
    faults = files.where("label=inner_heavy,ball_heavy").read()
    assert [diagnoser.diagnose(each).label for each in faults] == [None] * 8


def test_a_real_recording_that_changes(real_data):
    entries = [cwru.catalogue()[0], *cwru.faults("DE")]
    recordings = {each.label: each for each in cwru.load(entries)}
    diagnoser = Diagnoser.from_examples({k: v.part(0, 30_000) for k, v in recordings.items()})
    healthy, outer = recordings["normal"].x[:, 30_000:], recordings["DE-OR007@6"].x[:, 60_000:]
    for samples in (30_000, 10_000):
        verdict = diagnoser.diagnose(torch.cat([healthy, outer[:, :samples]], -1))
        assert (verdict.label, verdict.onset) == ("DE-OR007@6", pytest.approx(2.58, abs=0.4))


def test_a_stream_does_not_hold_on_to_its_first_window():
    diagnoser = diagnoser_of(EXAMPLES)
    signal = torch.cat([machine(3, diagnoser.window), machine(1)], -1)
    first, second, *rest = Stream(diagnoser, memory=1).feed(signal)
    assert (first.label, second.label) == ("ball", "healthy")
    assert first.confidence <= 0.5 < rest[-1].confidence


def test_a_fault_is_not_sure_in_a_far_quieter_recording():
    diagnoser = diagnoser_of(EXAMPLES)
    usual, faint = (diagnoser.diagnose(gain * machine(3)) for gain in (1, 0.1))
    assert usual.label == faint.label == "ball"
    assert faint.confidence <= 0.7 < usual.confidence
