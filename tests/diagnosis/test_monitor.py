import json
from datetime import datetime

import numpy as np
import pytest
import torch

import railkern
from railkern import monitoring
from railkern.cli import main
from railkern.data import catalogue
from railkern.diagnosis.bearings import Bearing
from railkern.monitoring.condition import Snapshot, condition_of
from railkern.monitoring.sources import time_in
from railkern.plots import verdicts
from tests.machines import bearing, machine

GEOMETRY = "9,7.94,39.04,0"


def record(folder, gains, first=1):
    """A snapshot a day."""
    folder.mkdir(parents=True, exist_ok=True)
    for day, gain in enumerate(gains, first):
        np.savez(folder / f"2030-01-{day:02}.npz", x=gain * machine(1, 8000), fs=1000)
    return folder


def summary(conditions):
    return [(each.machine, each.state, each.since and each.since[:10]) for each in conditions]


@pytest.mark.parametrize(
    ("scores", "state", "onset"),
    [
        ("0 0 1 1", "watch", None),
        ("1 1 0 1 1 0", "healthy", None),
        ("0 1 1 1", "alarm", 1),
        ("0 1 3", "alarm", 1),
        ("0 1 s 1 e 1 s", "alarm", 1),
        ("3 0 0 0 0 0", "alarm", 0),
        ("3 0 0 0 0 0 0", "healthy", None),
        ("0 s s s", "standstill", None),
        ("0 e", "unknown", None),
    ],
)
def test_an_alarm_needs_persistence_or_a_jump(scores, state, onset):
    kinds = {"0": ("healthy", 0.9), "1": ("high", 1.2), "3": ("high", 3), "s": ("standstill",)}
    history = [
        Snapshot("", f"2030-01-01T{n:02}:00:00", *kinds.get(key, ("error",)))
        for n, key in enumerate(scores.split())
    ]
    found = condition_of("", history, {})
    assert (found.state, found.since) == (state, None if onset is None else history[onset].time)


def test_machines_are_ranked_and_a_steady_one_has_tight_limits(tmp_path):
    record(tmp_path / "steady", [1] * 12 + [1.2] * 3)
    record(tmp_path / "restless", [0.8, 1.2] * 6 + [1.3] * 3)
    record(tmp_path / "failed", [1] * 14 + [5])
    record(tmp_path / "off", [1, 0.001] + [1] * 12 + [0.001])
    record(tmp_path / "new", [1] * 5)
    expected = [("failed", "alarm", "2030-01-15"), ("steady", "alarm", "2030-01-13")]
    expected += [
        ("new", "learning", None),
        ("off", "standstill", None),
        ("restless", "healthy", None),
    ]
    for baseline in (12, "2030-01-13", datetime(2030, 1, 13)):
        assert summary(railkern.monitor(tmp_path, baseline)) == expected


def test_the_score_grows_with_the_damage(tmp_path):
    (found,) = railkern.monitor(record(tmp_path, [1] * 8 + [2, 4, 8, 16]), 8)
    scores = np.array([each.score for each in found.history[8:]])
    np.testing.assert_allclose(scores[1:] / scores[:-1], 2, rtol=0.1)


def test_a_dead_sensor_or_a_baseline_of_copies_is_not_healthy(tmp_path):
    np.savez(
        record(tmp_path / "dead", [1] * 9) / "2030-02-01", x=machine(1) * torch.eye(2, 1), fs=1000
    )
    first, *others = sorted(record(tmp_path / "copies", [1] * 9).iterdir())
    for each in others:
        each.write_bytes(first.read_bytes())
    found = {each.machine: each for each in railkern.monitor(tmp_path, 8)}
    assert {each.state for each in found.values()} == {"unknown"}
    assert "channel 2 is dead" in found["dead"].errors[0]
    assert "3 different snapshots" in found["copies"].errors[0]


def test_bad_files_are_reported_and_hide_no_alarm(tmp_path, capsys):
    folder = record(tmp_path / "pump", [1] * 9)
    (folder / "2030-01-10.npz").write_bytes(b"broken")
    np.savez(folder / "no time.npz", x=machine(1))
    assert main(["monitor", str(tmp_path), "--baseline", "8"]) == 1
    record(folder, [9], first=11)
    capsys.readouterr()
    assert main(["monitor", str(tmp_path), "--baseline", "8", "--json"]) == 3
    printed, errors = capsys.readouterr()
    (found,) = json.loads(printed)
    assert set(found) == {"machine", "state", "since", "score", "part", "history"}
    assert (found["state"], len(found["history"]), errors.count("\n")) == ("alarm", 12, 2)


def test_a_machine_with_no_files_is_an_error(tmp_path):
    assert main(["monitor", str(tmp_path), "--baseline", "8"]) == 1


def test_odd_files_in_the_baseline_cost_only_themselves(tmp_path):
    folder = record(tmp_path, [1] * 10 + [5])
    np.savez(folder / "2030-01-02", x=machine(1, 12), fs=1000)
    np.savez(folder / "2030-01-03", x=torch.randn(3, 8000), fs=1000)
    (found,) = railkern.monitor(folder, 10)
    assert (found.state, len(found.errors)) == ("alarm", 2)


def test_a_manifest_with_a_bearing_and_a_missing_file(tmp_path):
    rows = ["file,machine,time,speed,bearing"]
    for n in range(9):
        x = bearing(5.415, 1800, 1.1).x[0] if n == 8 else 0.1 * torch.randn(60_000)
        np.savez(tmp_path / str(n), x=x, fs=12_000)
        rows.append(f'{n}.npz,<b>fan</b>,2030-01-01T0{n}:00+01:00,1800,"{GEOMETRY}"')
    (tmp_path / "plant.csv").write_text("\n".join([*rows, "gone.npz,<b>fan</b>,2030-01-02,,"]))
    (found,) = railkern.monitor(tmp_path / "plant.csv", 8)
    assert (found.since, found.part) == ("2030-01-01T08:00:00+01:00", "inner race")
    assert "gone.npz" in found.errors[0]

    page = tmp_path / "page.html"
    main(["monitor", str(tmp_path / "plant.csv"), "--baseline", "8", "--report", str(page)])
    assert "&lt;b&gt;fan" in page.read_text()
    assert "<b>" not in page.read_text()
    assert page.read_text().count('src="data:') == page.read_text().count("src=") == 2


def test_a_state_file_measures_only_what_is_new(tmp_path, monkeypatch):
    folder, state = record(tmp_path / "plant/pump", [1] * 5), tmp_path / "state"
    railkern.monitor(folder.parent, 8, state=state)
    record(folder, [1] * 4 + [1.4] * 2, first=6)
    railkern.monitor(folder.parent, 8, state=state)
    record(folder, [1.4], first=12)
    whole = railkern.monitor(folder.parent, 8)
    for old in sorted(folder.iterdir())[:9]:
        old.unlink()
    seen = []
    monkeypatch.setattr(catalogue, "read", lambda p, **k: seen.append(p) or railkern.read(p, **k))
    (found,) = railkern.monitor(folder.parent, 8, state=state)
    assert (found.state, found.history) == ("alarm", whole[0].history)
    assert [path.name for path in seen] == ["2030-01-12.npz"]
    with pytest.raises(ValueError, match="was made with"):
        railkern.monitor(folder.parent, 9, state=state)


def test_an_interrupted_run_keeps_the_machines_that_it_finished(tmp_path, monkeypatch):
    plant, state = tmp_path / "plant", tmp_path / "state"
    finished, _ = (record(plant / name, [1] * 9) for name in "ab")

    def read(path, **options):
        if path.parent.name == "b":
            raise KeyboardInterrupt
        return railkern.read(path, **options)

    with monkeypatch.context() as patch:
        patch.setattr(catalogue, "read", read)
        patch.setattr(monitoring, "SAVE_EVERY", 0)
        with pytest.raises(KeyboardInterrupt):
            railkern.monitor(plant, 8, state=state)
    for each in finished.iterdir():
        each.unlink()
    assert [len(each.history) for each in railkern.monitor(plant, 8, state=state)] == [9, 9]


@pytest.mark.parametrize(
    "name",
    [
        "2030.01.31.14.05.00",
        "fan2_20300131_1405.csv",
        "12345678_2030-01-31T14-05-00.wav",
        "2030/01/31/14h05.npz",
        "2030-01-31 14:05",
        "log-1896098700.csv",
    ],
)
def test_times_in_names(name):
    assert time_in(name).replace(tzinfo=None) == datetime(2030, 1, 31, 14, 5)


@pytest.mark.parametrize("name", ["01-02-2030.csv", "run7.csv"])
def test_a_time_that_could_be_misread_is_refused(name):
    with pytest.raises(ValueError, match="holds no time"):
        time_in(name)


@pytest.mark.parametrize("slip", [0.98, 1.0, 1.01])
@pytest.mark.parametrize(
    ("order", "part"),
    [(3.585, "outer race"), (5.415, "inner race"), (4.714, "roller"), (0.398, "cage"), (6.3, None)],
)
def test_the_part_is_the_one_whose_lines_stand_out(order, part, slip):
    assert Bearing.of(GEOMETRY).damaged_part(bearing(slip * order, 1800, 1.1)) == part


def test_neither_noise_nor_the_shafts_harmonics_name_a_part():
    near_seven = Bearing(16, 0.331, 2.815, 15.17)
    assert near_seven.damaged_part(bearing(7, 1800, 1.1)) is None
    assert near_seven.damaged_part(railkern.read(torch.randn(9000), fs=20_000, speed=2000)) is None


@pytest.mark.parametrize("text", ["9,40,8,0", "9,8", "nine,8,40,0", "9.5,8,40,0"])
def test_an_impossible_bearing_is_refused(text):
    with pytest.raises(ValueError, match="ROLLERS,DIAMETER,PITCH,ANGLE"):
        Bearing.of(text)


def test_diagnose_names_the_part_and_an_alarm_outranks_a_bad_file(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "known/healthy").mkdir(parents=True)
    np.savez("known/healthy/1", x=0.1 * torch.randn(60_000), fs=12_000, rpm=1800)
    np.savez("new", x=bearing(3.585, 1800, 1.1).x, fs=12_000, rpm=1800)
    command = f"diagnose --examples known new.npz gone.npz --fail-on-fault --bearing {GEOMETRY}"
    assert main(command.split()) == 3
    printed, errors = capsys.readouterr()
    assert "; outer race" in printed
    assert "gone.npz" in errors


def test_a_long_healthy_history_tightens_diagnosis():
    history, query = [machine(1) for _ in range(12)], machine(1)
    few, many = (railkern.Diagnoser.from_examples({"healthy": history[:n]}) for n in (3, 12))
    assert not many.diagnose(query).is_alarm
    assert (few.diagnose(1.3 * query).is_alarm, many.diagnose(1.3 * query).is_alarm) == (
        False,
        True,
    )


def test_a_plot_of_many_verdicts_shows_the_worst_on_the_channel_that_it_names(monkeypatch):
    diagnoser, drawn = railkern.Diagnoser.from_examples({"healthy": machine(1)}), []
    found = [diagnoser.diagnose(machine(kind)) for kind in (1, 1, 4)]
    monkeypatch.setattr(verdicts, "MOST_FILES", 1)
    monkeypatch.setattr(verdicts, "save", lambda figure, _: drawn.append(figure))
    verdicts.plot_verdicts(found, "unused.png")
    assert "not healthy" in drawn[0].axes[0].get_title("left")
    assert found[2].spectra.channel == found[2].differences[0].channel


def test_bearings_that_were_run_to_failure(real_data):
    worst, *others = railkern.monitor(real_data / "lives/ims", 12, bearing="16,0.331,2.815,15.17")
    assert (worst.machine, worst.part) == ("bearing_1", "outer race")
    assert "2030-01-04T12" <= worst.since <= "2030-01-04T20:00:00" < min(e.since for e in others)
    assert {each.state for each in railkern.monitor(real_data / "lives/femto", 16)} == {"alarm"}
