"""Healthy means that all of a recording was compared, on every sensor, and matched."""

from dataclasses import replace

import pytest
import torch

from railkern.data.catalogue import Catalogue
from railkern.data.readers import read
from railkern.diagnosis import Diagnoser, Stream
from tests.machines import EXAMPLES, diagnoser_of, machine

with_and_without_faults = pytest.mark.parametrize("kinds", [EXAMPLES, {"healthy": 1}], ids=len)


def minute():
    return machine(1, 60_000)


@with_and_without_faults
def test_a_half_that_overloads(kinds):
    x = minute()
    x[:, 30_000::100] = 9.9e37
    verdict = diagnoser_of(kinds).diagnose(x)
    assert (verdict.label, verdict.is_alarm) == (None, True)
    assert verdict.summary == "like healthy, but 50% of it cannot be judged"
    assert verdict.judged == (0.5, 1, ("1", "2"))


@with_and_without_faults
@pytest.mark.parametrize("place", [3, 700, 30_000, 59_500])
def test_one_lost_sample_is_no_alarm(kinds, place):
    x = minute()
    x[0, place] = torch.nan
    assert not diagnoser_of(kinds).diagnose(x).is_alarm


@with_and_without_faults
@pytest.mark.parametrize("rows", [[0], [0, 1]], ids=len)
def test_a_sensor_that_goes_to_zero(kinds, rows):
    x = minute()
    x[rows, 10_000:] = 0
    verdict = diagnoser_of(kinds).diagnose(x)
    assert (verdict.label, verdict.sensors["1"]) == (None, "dead")


def test_a_fault_is_named_before_the_signal_ends():
    x = torch.cat([machine(3), torch.zeros(2, 16_000)], -1)
    assert diagnoser_of().diagnose(x).label == "ball"


@with_and_without_faults
@pytest.mark.parametrize(("gain", "words"), [(1e-9, "standstill"), (0.16, "16 dB quieter")])
def test_a_signal_that_is_far_too_quiet(kinds, gain, words):
    verdict = diagnoser_of(kinds).diagnose(gain * minute())
    assert (verdict.label, words in verdict.summary) == (None, True)


@with_and_without_faults
@pytest.mark.parametrize("samples", [59_000, 59_200, 59_390])
def test_a_fault_in_the_last_second(kinds, samples):
    x = torch.cat([machine(1, samples), 10 * machine(5, 1000)], -1)
    verdict = diagnoser_of(kinds).diagnose(x)
    assert verdict.label in ("outer", None)
    assert verdict.onset == pytest.approx(59, abs=3)


def humming(hertz, channel=0):
    x = machine(1)
    x[channel] += torch.sin(2 * torch.pi * hertz / 1000 * torch.arange(16_000))
    return x


def with_flaw(flaw, kind):
    whole = read(machine(kind), fs=1000, channels=["a", "b"])
    return {
        "dead": replace(whole, x=whole.x * torch.tensor([[0], [1]])),
        "missing": replace(whole, x=whole.x[1:], channels=("b",)),
        "slow": whole.resampled(500),
        None: whole,
    }[flaw]


@with_and_without_faults
@pytest.mark.parametrize("flaw", ["dead", "missing", "slow"])
def test_one_flawed_healthy_example_hides_nothing(kinds, flaw):
    examples = {name: [with_flaw(None, kind)] for name, kind in kinds.items()}
    examples["healthy"].insert(0, with_flaw(flaw, 1))
    diagnoser = Diagnoser.from_examples(examples)
    assert [diagnoser.diagnose(x).label for x in (machine(1), humming(330))] == ["healthy", None]
    assert any("lacks a channel or a band" in each.notes[0] for each in diagnoser.notes)


def test_a_channel_that_is_dead_in_a_faults_example_is_still_watched():
    diagnoser = Diagnoser.from_examples(
        {"healthy": with_flaw(None, 1), "ball": with_flaw("dead", 3)}
    )
    labels = [diagnoser.diagnose(x).label for x in (machine(1), machine(3), humming(330))]
    assert labels == ["healthy", "ball", None]


def test_a_lone_class_is_not_taken_for_healthy():
    verdict = diagnoser_of({"outer_race": 5}).diagnose(machine(5))
    assert (verdict.label, verdict.is_alarm) == ("outer_race", True)
    named = Diagnoser.from_examples({"new": machine(1)}, healthy="new")
    assert not named.diagnose(machine(1)).is_alarm


def test_good_stays_healthy(tmp_path):
    diagnoser = diagnoser_of({"good": 1})
    diagnoser.add("ball", machine(3))
    diagnoser.save(tmp_path / "examples")
    for each in (diagnoser, Diagnoser.load(tmp_path / "examples")):
        assert [each.diagnose(machine(kind)).is_alarm for kind in (1, 3)] == [False, True]


def test_a_query_too_short_to_show_a_fault():
    diagnoser = diagnoser_of({"healthy": 1})
    assert (
        diagnoser.diagnose(machine(1, diagnoser.window)).summary == "too short to pass as healthy"
    )
    spans = Stream(diagnoser).feed(machine(1, 20 * diagnoser.window))
    assert {span.label for span in spans} == {"healthy"}
    assert len(spans) > 12


@pytest.fixture(scope="module")
def rail(real_data):
    rows = Catalogue.of(real_data / "field/rail/manifest.csv").read(channels=["Left", "Right"])
    healthy = [row for row in rows if row.label == "healthy"]
    faults = [row for row in rows if row.label != "healthy"]
    return Diagnoser.from_examples(healthy[::2]), healthy[1::2], faults


def test_short_pieces_of_real_faults_pass_no_more_often(rail):
    diagnoser, _, faults = rail
    passed = [
        sum(not diagnoser.diagnose(each.part(0, samples)).is_alarm for each in faults)
        for samples in (256, 512, 1000, 2000)
    ]
    assert passed[0] == 0
    assert max(passed) <= len(faults) / 4


def test_real_pieces_that_pass_also_pass_when_joined(rail):
    diagnoser, healthy, _ = rail
    pieces = [each for each in healthy if not diagnoser.diagnose(each).is_alarm]
    assert len(pieces) > 0.8 * len(healthy)
    for first in range(len(pieces) - 4):
        x = torch.cat([each.x for each in pieces[first : first + 5]], -1)
        assert not diagnoser.diagnose(replace(pieces[0], x=x)).is_alarm
