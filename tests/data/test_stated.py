"""The rates and speeds that files state, which are read whole or not at all."""

import numpy as np
import pytest
import scipy.io

from railkern.data.conditions import number_in
from railkern.data.readers import read
from tests.data.test_readers import write_tdms
from tests.tables import X, table

SPELLINGS = ["25600", "25.6 kSa/s", "25.6k", "25.6 k", "25.6kHz", "25.6 KHZ", "0.0256 MS/s"]
SPELLINGS += [
    "25,600 S/s",
    "25 600",
    "25\u00a0600 Hz",
    "25'600",
    "2.56e4",
    "25,600.0 Hz",
    "25,6 kHz",
]
SPELLINGS += ["25.6 kilohertz", "25600 samples per second", "25.6 kSamples/sec", "25.600 kHz"]


def above(tmp_path, line, delimiter=","):
    text = table(f"left{delimiter}right", f"{{a}}{delimiter}{{b}}", line + "\n")
    (tmp_path / "x.csv").write_text(text, "utf-8")
    return read(tmp_path / "x.csv")


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_rate_in_any_spelling_and_format(spelling, tmp_path):
    assert above(tmp_path, f"# Sample rate: {spelling}").fs == pytest.approx(25_600)
    assert above(tmp_path, f'Sample rate,"{spelling}"').fs == pytest.approx(25_600)
    assert above(tmp_path, f"Sample rate;{spelling}", ";").fs == pytest.approx(25_600)
    np.savez(tmp_path / "x.npz", x=X, sample_rate=spelling)
    assert read(tmp_path / "x.npz").fs == pytest.approx(25_600)
    tdms = write_tdms(tmp_path / "x.tdms", [("rig", "a", X[0], {"Sample Rate": spelling})])
    assert read(tdms).fs == pytest.approx(25_600)


@pytest.mark.parametrize(
    ("line", "fs"),
    [
        ("Sample rate,25,600 S/s", 25_600),
        ("Sample rate,25.6,kS/s", 25_600),
        ("Sample rate [kS/s],25.6", 25_600),
        ("sample_rate_khz = 25.6", 25_600),
        ("Sample rate,200,200", 200),
        ("Sample rate,200,Gain,10", 200),
        ("fs = 200 channels = 2", 200),
        ("Sampled at a sampling rate of 200 Hz.", None),
        ("Sampling rate: 200 Hz.", 200),
        ("OutputRate:,120Hz", 120),
        ("Sample rate: 500 mHz", 0.5),
        ("Sample interval: 39.0625 µs", 25_600),
        ("Sample rate,25,600", None),
        ("Sample rate: 25k6", None),
        ("Sample rate: 25,600 kHz", None),
        ("Sample rate: 2 x 1000", None),
        ("Sample rate: 1/1000", None),
        ("Sample rate: 10^4", None),
        ("Sample rate: 64 per rev", None),
        ("Sample rate,64,S/rev", None),
        ("Sample rate (S/rev): 64", None),
        ("Data rate: 115.2 kbit/s", None),
        ("FS: 16 g", None),
        ("FS: 2000", None),
    ],
)
def test_rates_above_a_table(line, fs, tmp_path):
    assert above(tmp_path, line).fs == fs


@pytest.mark.parametrize(
    ("about", "fs"), [({"Sample Rate (kHz)": 25.6}, 25_600), ({"FS": 10.0}, None)]
)
def test_tdms_properties(about, fs, tmp_path):
    assert read(write_tdms(tmp_path / "x.tdms", [("rig", "a", X[0], about)])).fs == fs


@pytest.mark.parametrize(("value", "fs"), [(16, None), (12_000, 12_000)])
def test_a_variable_called_fs_in_capitals(value, fs, tmp_path):
    scipy.io.savemat(tmp_path / "x.mat", {"x": X, "FS": value})
    assert read(tmp_path / "x.mat").fs == fs


def test_a_contradiction_is_settled_by_an_option(tmp_path):
    (tmp_path / "x.csv").write_text(table(above="# fs = 250 Hz\n"))
    assert read(tmp_path / "x.csv", fs=250).fs == 250
    assert read(tmp_path / "x.csv", time_column="time").fs == 200


def test_a_clock_with_no_unit_may_count_milliseconds(tmp_path):
    (tmp_path / "x.csv").write_text(table(above="# fs = 200 kHz\n"))
    assert read(tmp_path / "x.csv").fs == 200_000


@pytest.mark.parametrize(
    ("line", "rpm"),
    [
        ("Speed: 1,797 rpm", 1797),
        ("RPM: 1 797", 1797),
        ("Motor speed = 1.8k rpm", 1800),
        ("Shaft speed (Hz),30", 1800),
        ("Fan speed: 900", 900),
        ("Fan speed: 40 %", None),
        ("Fan speed (%),40", None),
        ("Wind speed: 7", None),
        ("wind speed (m/s),7", None),
        ("Speed: 80 km/h", None),
    ],
)
def test_speeds_above_a_table(line, rpm, tmp_path):
    assert above(tmp_path, line).speed == rpm


@pytest.mark.parametrize("name", ["wind speed (m/s)", "Speed [km/h]", "fan speed (%)", "gps_speed"])
def test_other_speeds_are_neither_the_shafts_nor_channels(name, tmp_path):
    (tmp_path / "x.csv").write_text(table(f"left,right,{name},rpm", "{a},{b},7,1500"))
    recording = read(tmp_path / "x.csv")
    assert (recording.channels, recording.speed) == (("left", "right"), 1500)


def test_a_manifests_numbers_are_read_the_same_way():
    assert number_in("25.6 kSa/s", "fs", "") == number_in("25 600", "fs", "") == 25_600
    with pytest.raises(ValueError, match="plain number"):
        number_in("1,797", "speed", "")


def test_a_point_before_three_digits_needs_other_numbers_to_settle_it(tmp_path):
    (tmp_path / "x.csv").write_text("Sample rate: 25.600 Hz\na;b\n" + "3;-7\n-2;5\n9;1\n" * 9)
    assert read(tmp_path / "x.csv").fs is None
    assert read(tmp_path / "x.csv", decimal=",").fs == 25_600
