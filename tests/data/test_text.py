import gzip
import zipfile

import numpy as np
import pytest

from railkern.data.quality import problems_of
from railkern.data.readers import read
from railkern.data.readers import text as text_reader
from railkern.data.sensors import Sensors
from tests.tables import NAMES, TIME, X, check, table


@pytest.fixture
def saved(tmp_path):
    def save(text, name="x.csv"):
        (tmp_path / name).write_bytes(text.encode())
        return tmp_path / name

    return save


LABVIEW = "LabVIEW Measurement\t\nSeparator\tTab\nTime\t10:00:00.5\n***End_of_Header***\t\n\t\n"
SEGMENT = (
    "Channels\t2\t\t\nY_Unit_Label\tg\tg\t\nX_Dimension\tTime\tTime\t\nX0\t0\t0\t\n"
    "Delta_X\t0.005\t0.005\t\n***End_of_Header***\t\t\t\nX_Value\tleft\tright\tComment\n"
)


def in_segments(row, size):
    lines = table("", row).splitlines(True)
    return LABVIEW + "\t\n".join(SEGMENT + "".join(lines[n : n + size]) for n in range(0, 60, size))


EUROPEAN = table().replace(",", ";").replace(".", ",")
TEXTS = {
    "plain": table(),
    "tabs": table().replace(",", "\t"),
    "semicolons and decimal commas": EUROPEAN,
    "quoted decimal commas": '"' + EUROPEAN.strip().replace(";", '","').replace("\n", '"\n"') + '"',
    "bom and crlf": "\ufeff" + table().replace("\n", "\r\n"),
    "titles": table(above="Rig 4, run 2\n,,\nGain,10,\n\n"),
    "a title of numbers": table(above="2026,5,17\n"),
    "units": table("time,left,right\ns,m/s2,m/s2"),
    "empty rows": table(between="\n,,\n\n"),
    "trailing delimiters": table().replace("\n", ",\n"),
    "spaces": table("  time   left   right", " {t:7.3f} {a:9.4f} {b:9.4f} "),
    "savetxt": table("# time left right", "{t:.6e} {a:+.6e} {b:+.6e}"),
    "an index": table(",TIME,left,right", "{n},{t:.3f},{a},{b}"),
    "typographic minus signs": table().replace("-", "\N{MINUS SIGN}"),
    "a total": table("time,left,right,state", "{t:.3f},{a},{b},ok") + ",1,2,Total\n",
    "milliseconds": table("left,Time [ms],right", "{a},{ms},{b}"),
    "dates and a label": table("when,left,right,state", "2026-01-01T00:00:00.{ms:03}Z,{a},{b},ok"),
    "an unlisted unit": table("time,left,right\nms,g,furlongs", "{ms},{a},{b}"),
    "four header lines": table(
        '"TOA5","rig"\nTIMESTAMP,RECORD,left,right\nTS,RN,g,g\n,,Smp,Smp',
        '"2026-01-01 00:00:00.{ms:03}",{n},{a},{b}',
    ),
    "group names": table("Axis,Motor,Motor\ntime,left,right"),
    "a gain for each channel": table("time,left,right\nGain,10,10"),
    "a rule under the header": table("time left right\n---- ---- -----", "{t:.3f} {a} {b}"),
    "names with units, by spaces": table("Time (s) left right", "{t:.3f} {a} {b}"),
    "spaces and decimal commas": table("time left right", "{t:.3f} {a} {b}").replace(".", ","),
    "commas padded with tabs": table().replace(",", ",\t"),
    "row names from R": table('"left","right"', '"{n}",{a},{b}', "# fs = 200\n"),
    "a local date": table("Zeit;left;right", "02.01.2026 10:00:00,{ms:03};{a};{b}"),
    "date and time apart": table("Date,Time,left,right", "1/2/2026,23:59:59.{ms:03} PM,{a},{b}"),
    "microseconds by name": table("t_us,left,right", "{ms}000,{a},{b}"),
    "a counter and a clock": table("Unnamed: 0,seq,millis,left,right", "{n},{n},{ms},{a},{b}"),
    "a rate in a comment": table("left,right", "{a},{b}", "# Sampling frequency: 0.2 kHz, FS=2\n"),
    "a rate below its name": table("left,right", "{a},{b}", "Gain,SampleRate,Unit\n10,200,g\n"),
    "an interval": table("left;right", "{a};{b}", "Sample interval [ms];5\n"),
    "a column of rates": table("left,right,fs", "{a},{b},200"),
    "a speed": table("time,left,right,Speed (rpm)", "{t:.3f},{a},{b},1797"),
    "extra cells in the first row": table().replace(f"{X[1, 0]}\n", f"{X[1, 0]},1,2,3\n", 1),
    "a sparse column": table("time,left,right,note", "{t:.3f},{a},{b},").replace(",\n", ",7\n", 1),
    "a cut last line": table() + "0.3,1",
    "a footer": table() + "End of measurement\nRows;60\n",
    "a comment among the rows": table().replace("\n0.200", "\n# paused, 1\n0.200"),
    "a header again": table().replace("\n0.050", "\ntime,left,right\n0.050"),
    "long": table("time,axis,value", "{t:.3f},left,{a}\n{t:.3f},right,{b}"),
    "a label before the names": table("Columns,time,left,right"),
    "a class number": table("time,left,right,label", "{t:.3f},{a},{b},2"),
    "raw counts": table("left,right\nLSB,furlongs", "{a},{b}", "fs,200\n"),
    "melted": table("time,variable,value", "{t:.3f},left,{a}") + table("", "{t:.3f},right,{b}"),
    "labview": in_segments("\t{a}\t{b}", 60),
    "labview in segments": in_segments("{t:.6f}\t{a}\t{b}", 10),
    "labview with decimal commas": in_segments("\t{a}\t{b}", 20).replace(".", ","),
    "labview, a clock each": in_segments("{t:.3f}\t{a}\t{t:.3f}\t{b}", 60).replace(
        "\tright", "\tX_Value\tright"
    ),
}


@pytest.mark.parametrize("text", TEXTS.values(), ids=TEXTS)
def test_text_as_people_save_it(text, tmp_path):
    (tmp_path / "x.CSV").write_bytes(text.encode())
    check(tmp_path / "x.CSV")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp1252"])
def test_encodings(encoding, tmp_path):
    (tmp_path / "x.tsv").write_bytes(table("time,Lüfter µm,right").encode(encoding))
    check(tmp_path / "x.tsv", ("Lüfter µm", "right"))


@pytest.mark.parametrize(
    "text",
    [
        table("", "{a},{b}"),
        table("", "{t:.3f},{a},{b}"),
        table("0,1", "{a},{b}"),
        table(",0,1", "{n},{a},{b}"),
        "\n".join(",".join(map(str, row)) for row in X),
    ],
)
def test_text_without_names(text, tmp_path):
    (tmp_path / "x.csv").write_text(text)
    check(tmp_path / "x.csv", ("1", "2"), None)
    check(tmp_path / "x.csv", fs=200, channels=NAMES)


def test_one_column_with_decimal_commas(tmp_path):
    (tmp_path / "x.csv").write_text(table("left", "{a}").replace(".", ","))
    np.testing.assert_allclose(read(tmp_path / "x.csv").x, X[:1], atol=1e-6)


def test_a_zip_with_stray_members(tmp_path):
    with zipfile.ZipFile(tmp_path / "x.zip", "w") as archive:
        for name, text in {
            "run/x.csv": table(),
            "__MACOSX/run/._x.csv": "?",
            "README.txt": "?",
        }.items():
            archive.writestr(name, text)
    check(tmp_path / "x.zip")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        ("just some words\nand more\n", "no rows of numbers"),
        (table() + "0.3,oops,1\n", "left holds 'oops' in row 61"),
        (table("time,left,right\n0,#DIV/0!,1"), "left holds '#DIV/0!'"),
        ("a;b\n" + "1 234,5;2\n" * 9, "a holds '1 234,5'"),
        (table("freq,a,b"), "a spectrum.*--time-column none"),
        (table("f [Hz],a,b"), "a spectrum"),
        (table("run 1,run 2", "{a},{b}"), "2 recordings"),
        (table() + table(), "runs backwards at row 61.*several recordings"),
        (table() + table("time,up,down"), "several tables"),
        (table() + "0.1,1,1\n", "runs backwards at row 61"),
        ('{"fs": 200,\n "x": [1, 2,\n 3, 4]}', "it is JSON"),
        (table(above="# fs = 250 Hz\n"), "states 250 Hz but its clock gives 200 Hz.*--fs"),
        ("a;b\n" + "1.234,5;2\n" * 9, "mixes commas and points"),
        ("a\tb\n" + "1,234\t987\n" * 9, "decimals or thousands"),
        ("12,25\n13,75\n" * 9, "one number or two; pass --decimal"),
    ],
)
def test_text_that_cannot_be_trusted(text, message, tmp_path):
    (tmp_path / "x.csv").write_text(text)
    with pytest.raises(ValueError, match=rf"x\.csv: .*{message}"):
        read(tmp_path / "x.csv")


@pytest.mark.parametrize("name", ["x.csv.gz", "x.dat", "2026.01.02.03.04.05", "x", "x.lvm"])
def test_text_under_other_names(name, tmp_path):
    pack = gzip.compress if name.endswith("gz") else bytes
    (tmp_path / name).write_bytes(pack(table().encode()))
    check(tmp_path / name)


def test_a_zip_of_several_tables(tmp_path):
    with zipfile.ZipFile(tmp_path / "x.zip", "w") as archive:
        archive.writestr("gyro.csv", table("time,a,b"))
        archive.writestr("in/acc.csv", table())
    with pytest.raises(ValueError, match=r"gyro.csv, in/acc.csv.*--table"):
        read(tmp_path / "x.zip")
    check(tmp_path / "x.zip", table="acc.csv")


@pytest.mark.parametrize(
    ("text", "options"),
    [
        (table("Time,left,right", "{ms}000.5,{a},{b}"), {"fs": 200}),
        (table("Time,left,right", "{ms}000.5,{a},{b}"), {"time_unit": "us"}),
        (table("z,left,right", "{ms},{a},{b}"), {"time_column": "z", "time_unit": "ms"}),
        (table("n,z,left,right", "{n},{t},{a},{b}"), {"time_column": 2}),
        (table(above="# rate = 50 Hz\n"), {"fs": 200}),
        (table("time,left,right\na,b,c\nd,e,f"), {"header": 1}),
        (table().replace(",", ":"), {"delimiter": ":"}),
        (table("time,left,right,x", "{t},{a},{b},1").replace("1\n", "?\n", 9), {"channels": NAMES}),
        (table("time,left,right,a,a", "{t},{a},{b},{a},{b}"), {"channels": [2, "3"]}),
        (table("freq,left,right"), {"time_column": "none", "channels": NAMES, "fs": 200}),
    ],
)
def test_what_the_user_says_wins(text, options, saved):
    check(saved(text), **options)


def test_overruling_a_stated_rate_is_said(saved):
    recording = read(saved(table("a,b", "{a},{b}", "fs,50\n")), fs=200)
    assert "it states 50 Hz, but the 200 Hz given is used" in recording.notes


def test_ambiguous_commas_are_settled_by_an_option(saved):
    path = saved("12,25\n13,75\n" * 9)
    assert read(path, decimal=",").x[0, :2].tolist() == [12.25, 13.75]
    assert read(path, delimiter=",").x[:, 0].tolist() == [12, 25]


@pytest.mark.parametrize("clock", ["{t:.3f}", "{a}", "7"])
def test_a_columns_number_is_its_place(clock, saved):
    path = saved(table("", f"{clock},{{n}},{{b}},{{a}},{{b}}"))
    check(path, ("1", "2"), None, channels=["4", "5"])
    with pytest.raises(ValueError, match=r"column 2 is a counter\. Numbers count every column"):
        read(path, channels=["2", "3"])


@pytest.mark.parametrize(
    ("header", "names"),
    [("time,1,2", ("1", "2")), ("time,101,102", ("101", "102")), ("Time [s],0,1", ("0", "1"))],
)
def test_numbers_as_names(header, names, saved):
    check(saved(table(header)), names)
    check(saved(table("101,102", "{a},{b}")), ("101", "102"), None)


def test_settings_above_a_table_are_not_its_names(saved):
    check(saved(table("", "{a},{b}", "Device,ABC\nSample rate,200\nGain,10\n")), ("1", "2"))


@pytest.mark.parametrize("name", ["T [°C]", "T", "n", "DE_time", "id"])
def test_a_falling_column_is_not_time_running_backwards(name, saved):
    rows = [
        f"{t:.3f},{a},{80.5 - n // 20}" for n, (t, a) in enumerate(zip(TIME, X[0], strict=True))
    ]
    assert read(saved("\n".join([f"time,a,{name}", *rows]))).channels == ("a", name)


def test_speeds_and_units(saved):
    recording = read(saved(table("a [g],speed [mm/s],shaft speed (Hz)", "{a},{b},30")))
    assert (recording.units, recording.speed) == (("g", "mm/s"), 1800)
    assert read(saved(table(above="RPM: 1750\n"))).speed == 1750
    assert read(saved(table(above="RPM: 1750\n")), speed=9).speed == 9
    assert read(saved(in_segments("\t{a}\t{b}", 60))).units == ("g", "g")


def test_missing_cells_keep_their_place(saved):
    cells = [str(value) for value in X[0]]
    cells[10:13] = ["", "", ""]
    cells[30] = ""
    for width in (1, 2):
        recording = read(saved("\n".join(",".join([cell] * width) for cell in cells)))
        assert recording.x[0, 10:13].isnan().all()
    assert recording.holes == ((30, 30),)
    assert "1 empty row left out" in recording.notes


def test_rows_that_ran_together_or_fell_short_are_missing(saved):
    lines = table().splitlines()
    lines[40], lines[50] = lines[40] + lines[40], lines[50].rpartition(",")[0]
    recording = read(saved("\n".join(lines)))
    assert recording.x.isnan().nonzero().tolist() == [[1, 48]]
    assert (recording.fs, recording.holes) == (200, ((39, 39),))


def test_a_missing_cell_and_a_gap_are_reported(saved):
    recording = read(saved(table() + "9.0,,1\n"))
    assert problems_of(recording) == [
        "channel left has 1 missing value, the first at sample 61",
        "it has 1 gap, the first after sample 60",
    ]
    assert recording.fs == 200


def test_blocks_join_seamlessly(saved, monkeypatch):
    monkeypatch.setattr(text_reader, "HEAD_LINES", 25)
    monkeypatch.setattr(text_reader, "BLOCK", 200)
    for name in ("plain", "long", "a footer", "a header again", "dates and a label"):
        check(saved(TEXTS[name]))


@pytest.mark.parametrize(
    ("text", "stored"),
    [
        (table("time,left,rpm", "{t},{a},1797"), ("left", "rpm")),
        (table("time,a,b\ns,g,deg/s"), ("g", "deg/s")),
        (table("", "{n},14,{ms}{n}.5,{a}"), ("1", "2", "3")),
    ],
)
def test_what_format_1_stored_still_finds_its_columns(text, stored, saved):
    sensors = Sensors(stored, None, units=None)
    recording = sensors.conform(read(saved(text), like=sensors))
    assert any(np.allclose(row, X[0], atol=1e-4) for row in recording.x)
    assert len(recording.x) == len(stored)
