import json
from pathlib import Path

import numpy as np
import pytest

from railkern.diagnosis import Diagnoser
from railkern.models import TrainedModel
from tests.machines import bearing, machine, write_folder


def is_png(name):
    return Path(name).read_bytes().startswith(b"\x89PNG")


def test_diagnose(railkern, tmp_path):
    write_folder(tmp_path / "examples")
    awkward = "$\\frac{ \x1b[2J"
    (tmp_path / "examples/kind2").rename(tmp_path / "examples" / awkward)
    for name, x in {"a": machine(2), "b": machine(5), "short": machine(1, 50)}.items():
        np.save(f"{name}.npy", x)

    assert "short.npy has 50 samples" in railkern(
        "diagnose --examples examples a.npy short.npy b.npy --json --save kept", status=1
    )
    first, failed, last = json.loads(railkern.output)
    assert (first["file"], first["label"], last["label"]) == ("a.npy", awkward, None)
    assert "label" not in failed
    assert "windows of 1024 samples at 1000 Hz" in railkern.errors
    assert json.loads(railkern("diagnose --examples kept a.npy --json")) == [first]

    table = railkern("diagnose --examples kept a.npy b.npy --plot verdicts.png")
    assert "\\x1b[2J" in table.splitlines()[1]
    assert "unknown" in table.splitlines()[2]
    assert is_png("verdicts.png")


def test_validate_and_an_exit_status_for_faults(railkern, tmp_path):
    write_folder(tmp_path / "data")
    assert "named           100%" in railkern("validate data --healthy kind1 --plot confusion.png")
    assert json.loads(railkern("validate data --json"))["missed faults"] is None
    assert is_png("confusion.png")
    command = "diagnose --examples data --healthy kind1 --fail-on-fault"
    railkern(f"{command} data/kind1")
    railkern(f"{command} data/kind2", status=3)


def test_inspect(railkern):
    Path("x.csv").write_text(
        "time;a;b\n" + "".join(f"0,{n:02};{n % 3};7\n" for n in range(50)) + "0,50;;7"
    )
    report = json.loads(railkern("inspect x.csv --json"))
    assert (report["channels"], report["fs"], report["samples"]) == (["a", "b"], 100, 51)
    assert len(report["problems"]) == 2
    assert "problem: channel b is constant" in railkern("inspect x.csv")


def test_train_and_evaluate_on_a_folder(railkern, tmp_path):
    write_folder(tmp_path / "data", range(6))
    kept = "--validation-classes kind0,kind1 --test-classes kind2,kind3"
    assert "held out, 2-way" in railkern(
        f"train data --out model --episodes 3 --width 2 --groups 2 {kept}"
    )
    assert TrainedModel.load("model").training["seen"] == ["kind4", "kind5"]
    report = json.loads(railkern("evaluate model data --episodes 9 --json"))
    assert (report["ways"], report["notes"]) == (2, [])
    report = json.loads(railkern("evaluate model data --episodes 9 --solver tim --json"))
    assert (report["solver"], report["baseline"]["accuracy"] > 0.9) == ("tim", True)
    assert "another solver" in railkern("evaluate model data --solver tim --steps 2", status=1)

    (tmp_path / "data/kind3/1.npz").unlink()
    railkern("evaluate model data --episodes 9 --test-classes kind3,kind4")
    assert "only one recording of kind3" in railkern.errors
    assert "trained on classes named kind4" in railkern.errors
    assert "class kind2 has 62 windows" in railkern("evaluate model data --queries 99", status=1)


def test_groups_in_bands(railkern):
    railkern("simulate --out sim --seconds 5 --classes normal")
    broad, banded = (
        railkern(f"groups sim --measure wpli --json {band}") for band in ("", "--band 1 5")
    )
    assert "groups" in banded
    assert banded != broad
    assert "half of fs" in railkern("groups sim --band 1 500", status=1)


def test_simulate_groups_and_a_classifier(railkern, tmp_path):
    simulate = "simulate --out sim --seconds 20 --runs 2 --classes normal,air_spring"
    railkern(simulate)
    assert "exists" in railkern(simulate, status=1)
    path, *others = sorted(tmp_path.glob("sim/*/*.npz"))
    stored = dict(np.load(path))
    assert (stored["x"].shape, stored["fs"], len(stored["channels"]), len(others)) == (
        (58, 4860),
        243,
        58,
        5,
    )
    for path in tmp_path.glob("sim/*/*.npz"):
        stored = dict(np.load(path))
        stored["x"][5] = 0
        np.savez(path, **stored)

    report = json.loads(railkern("groups sim --groups 3 --json --plot map.png"))
    assert (len(report["groups"]), sum(map(len, report["groups"])), report["dead"]) == (
        3,
        57,
        ["body_rear_acc_z"],
    )
    railkern("groups sim --pair 11,axlebox1_acc_y --plot pair.png")

    railkern("train sim --model synchrony --groups 3 --out model --steps 150 --width 16 --lags 2")
    model = TrainedModel.load("model")
    assert [[model.channels[n] for n in group] for group in model.config.groups] == report["groups"]
    scores = json.loads(railkern("evaluate model sim --json --plot confusion.png"))
    assert min(scores[name] for name in ("accuracy", "precision", "recall", "f1")) > 0.9
    assert all(map(is_png, ["map.png", "pair.png", "confusion.png"]))
    (verdict,) = json.loads(railkern(f"diagnose --model model {path} --json"))
    assert verdict["label"] == path.parent.name
    railkern("export model --out model.pt2")
    railkern("train sim --out few-shot --episodes 2")
    assert TrainedModel.load("few-shot").config.front_end == "coherence"  # found to be coupled


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("groups nowhere", "nor a folder"),
        ("groups . ", "one folder for each class"),
        ("simulate --out s --classes wheel", "no class starts"),
        ("train cwru --out m --fs 9", "fs is for your own data"),
    ],
)
def test_errors(railkern, command, message):
    assert message in railkern(command, status=1)


def test_files_as_they_lie(railkern, tmp_path):
    rows = ["file,label,fs,load"]
    for kind in (1, 2, 3):
        for load in (0, 3):
            x = machine(kind).numpy()
            x[0, 5000] = 9.9e37
            np.savetxt(f"{kind}_{load}.csv", x.T, "%.4g", ";")
            rows.append(f"{kind}_{load}.csv,{kind},1000,{load}")
    Path("list.csv").write_text("\n".join(rows))
    select = "--where load=0 --files-where load=3 --json"
    for examples in ["list.csv", ". --pattern {label}_{load}.csv --fs 1000"]:
        verdicts = json.loads(railkern(f"diagnose --examples {examples} . {select}"))
        assert [(each["file"], each["label"]) for each in verdicts] == [
            (f"{kind}_3.csv", str(kind)) for kind in (1, 2, 3)
        ]
        assert "1 overload value" in railkern.errors
    assert [each["fs"] for each in json.loads(railkern("inspect list.csv --json"))] == [1000] * 6
    assert "1_0.csv, 1_3.csv and 4 more: channel 1 has 1 overload" in railkern("inspect .")
    railkern("train list.csv --where load=0 --out model --episodes 2 --width 2")
    assert "\r" not in railkern.errors


@pytest.mark.parametrize("plot", ["图.svg", "p" * 250 + ".png"])
def test_plots_survive_any_name(railkern, tmp_path, plot):
    write_folder(tmp_path / "examples")
    (tmp_path / "examples/kind1").rename(tmp_path / "examples/波磨\U00013000\U0010fffd")
    np.save("\udcff\x01.npy", machine(1))
    railkern(f"diagnose --examples examples \udcff\x01.npy --plot {plot}")
    assert railkern.errors.count("Glyph") == 0
    assert railkern.errors.count("font") <= 1
    assert [path.name for path in tmp_path.glob("*g")] == [plot]


def test_a_speed_is_for_the_files_and_not_the_examples(railkern):
    for name, order, resonance in [("inner", 5.4, 1), ("outer", 3.6, 2)]:
        Path("known", name).mkdir(parents=True)
        np.savez(f"known/{name}/1.npz", x=bearing(order, 900, resonance).x, fs=12_000, rpm=900)
    # At 1350 rpm, an outer race knocks as often as the inner one did at 900.
    np.save("query.npy", bearing(3.6, 1350, 1.5).x)
    command = "diagnose --examples known query.npy --fs 12000 --speed 1350 --json --save kept"
    assert json.loads(railkern(command))[0]["nearest"] == "outer"
    assert [each.speed for each in Diagnoser.load("kept").examples] == [900, 900]
    assert "--lesser" in railkern("export kept --out graph.pt2", status=1)
    railkern("diagnose --examples known query.npy --examples-speed 600 --save other")
    assert [each.speed for each in Diagnoser.load("other").examples] == [600, 600]
