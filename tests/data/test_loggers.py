"""Files as loggers and instruments leave them: each is read rightly, or refused with advice."""

import datetime
import errno
import re
import struct

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pytest
import pyuff
import soundfile
import torch

import railkern
from railkern import storage
from railkern.data.arrays import as_windows
from railkern.data.catalogue import Catalogue
from railkern.data.readers import read
from railkern.data.readers import text as text_reader
from tests.data.test_readers import write_mat73, write_tdms
from tests.data.test_text import LABVIEW, SEGMENT
from tests.tables import NAMES, TIME, X, check, table

NOISE = np.random.default_rng(1).normal(size=(4, 600)).round(4)


@pytest.fixture
def saved(tmp_path):
    def save(lines, name="x.csv"):
        (tmp_path / name).write_text(lines if isinstance(lines, str) else "\n".join(lines) + "\n")
        return tmp_path / name

    return save


def as_advised(path, cause):
    with pytest.raises(ValueError, match=cause) as refusal:
        read(path)
    return read(path, channels=re.search(r"--channels (\S+)$", str(refusal.value))[1].split(","))


@pytest.mark.parametrize("block", [200, 1 << 20])
@pytest.mark.parametrize("row", ["{t:.3f},{a},{b},ok", "{t:.3f},ok,{a},{b}"])
@pytest.mark.parametrize(
    "notes",
    [['"check bearing'], ['"check', 'a 6" pipe'], ['"one', '"two'], ['"closed, as is due"']],
)
def test_a_stray_quote_loses_no_row(notes, row, block, saved, monkeypatch):
    monkeypatch.setattr(text_reader, "HEAD_LINES", 25)
    monkeypatch.setattr(text_reader, "BLOCK", block)
    lines = table(row.format(t=0, a="left", b="right").replace("0.000", "time"), row).splitlines()
    for n, note in zip((9, 33), notes, strict=False):
        lines[n] = lines[n].replace("ok", note)
    check(saved(lines))


def test_a_rare_note_is_no_channel(saved):
    rows = [f"{x},{'greased' * (n == 101)}" for n, x in enumerate(NOISE[0])]
    assert read(saved(["a,note", *rows])).channels == ("a",)


def test_a_quoted_note_may_run_over_lines(saved):
    text = table("time,left,right,note", "{t:.3f},{a},{b},ok")
    check(saved(text.replace("ok\n0.050", '"two\nlines"\n0.050')))


@pytest.mark.parametrize("note", ['"check bearing', '"two\nlines"'])
def test_a_manifest_keeps_its_rows_after_a_quote(note, saved):
    rows = [f"{saved(table(), f'{n}.csv').name},good," for n in range(4)]
    manifest = saved(["file,label,note", rows[0] + note, *rows[1:]], "manifest.csv")
    assert len(Catalogue.of(manifest).entries) == 4


@pytest.mark.parametrize("is_held", [False, True])
@pytest.mark.parametrize("slower", [1, 3])
def test_a_row_for_each_update(is_held, slower, saved):
    cells, lines = ["0"] * 4, ["time,ax,ay,wx,wy"]
    for n in range(600):
        for at in (0, 2)[: 1 + (n % slower == 0)]:
            cells = cells if is_held else [""] * 4
            cells[at : at + 2] = map(str, NOISE[at : at + 2, n])
            lines.append(",".join([f"{n / 100 + at / 1000:.4f}", *cells]))
    path = saved(lines)
    fast = read(path) if slower > 1 and not is_held else as_advised(path, "any sensor updates")
    np.testing.assert_allclose(fast.x, NOISE[:2], atol=1e-6)
    assert (fast.fs, read(path, channels=["wx"]).fs) == (100, pytest.approx(100 / slower, rel=0.01))


@pytest.mark.parametrize("x", [NOISE.clip(-0.5, 0.5), NOISE.round(), NOISE[:, :300].repeat(2, 1)])
def test_clipped_coarse_and_polled_signals_keep_their_rows(x):
    np.testing.assert_allclose(read(x).x, x, atol=1e-6)


@pytest.mark.parametrize(
    ("name", "values"),
    [("anomaly", [0] * 60), ("is_fault", [0] * 50 + [3] * 10), ("pump_on", [0, 1, 1] * 20)],
)
def test_flags_are_no_channels(name, values):
    check(np.rec.fromarrays([*X, values], names=[*NAMES, name]), rate=None)


def test_a_dead_sensor_is_still_a_channel():
    assert read(np.rec.fromarrays([X[0], np.zeros(60)], names=NAMES)).channels == NAMES


@pytest.mark.parametrize("start", [5000, 1_800_000_000_000])
def test_a_long_layout_with_pauses_and_no_header(start, saved):
    clock = start + np.arange(600) // 2 + 900 * (np.arange(600) >= 250)
    rows = [f"{t},{key},{NOISE[k, n]}" for n, t in enumerate(clock) for k, key in enumerate("uv")]
    recording = read(saved(rows))
    np.testing.assert_allclose(recording.x, NOISE[:2], atol=1e-6)
    assert recording.holes == ((250, 250),)


@pytest.mark.parametrize("garbled", ["1?4", "14.2", ""])
@pytest.mark.parametrize("column", range(4))
def test_one_garbled_cell_leaves_a_clock_in_columns_a_clock(column, garbled, saved):
    rows = [[9, 14, 7 + n // 250, n % 250 * 4000, *NOISE[:2, n]] for n in range(600)]
    rows[300][column] = garbled
    recording = read(saved([",".join(map(str, row)) for row in rows]))
    np.testing.assert_allclose(recording.x, NOISE[:2], atol=1e-6)


def test_unix_seconds_without_a_header(saved):
    check(saved(table("", "1900000000.{ms:03},{a},{b}")), ("1", "2"))


def test_settings_beside_the_data(saved):
    settings = ["Record Length,60", "Sample Interval,5e-3", ",", "Source,CH1"] + [","] * 56
    rows = table("", "{t:.3f},{a},{b}").splitlines()
    check(saved([f"{left},,{row}" for left, row in zip(settings, rows, strict=True)]), ("1", "2"))


def test_repeated_names_and_a_clock_called_frequency(saved):
    check(saved(table("Time (s),Volts,Volts")), ("Volts 1", "Volts 2"))
    check(saved(table("Frequency (ms),left,right", "{ms},{a},{b}")))


def test_tables_one_below_another(saved):
    blocks = [
        table(",table,_time,_value,_field", f",{n},{{t:.3f}},{{{key}}},{name}", "#types,a,b,c,d\n")
        for n, (key, name) in enumerate(zip("ab", NAMES, strict=True))
    ]
    check(saved("\n".join(blocks)))


@pytest.mark.parametrize("row", ["\t{a}\t{b}", "{t:.3f}\t{a}\t{b}"])
@pytest.mark.parametrize(("later", "holes"), [("10:00:00.15", ()), ("10:01:00", ((30, 30),))])
def test_labview_segments_are_joined_only_if_they_follow_on(later, holes, row, saved):
    lines = table("", row).splitlines(True)
    first, second = (
        SEGMENT.replace("X0", f"Time\t{time}\t{time}\t\nX0") for time in ("10:00:00", later)
    )
    path = saved(LABVIEW + first + "".join(lines[:30]) + "\t\n" + second + "".join(lines[30:]))
    check(path)
    assert read(path).holes == holes


def test_a_labview_file_shorter_than_its_header(saved):
    rows = "".join(table("", "\t{a}\t{b}").splitlines(True)[:5])
    recording = read(saved(LABVIEW + SEGMENT + rows))
    np.testing.assert_allclose(recording.x, X[:, :5], atol=1e-6)


def write_uff(path, sets):
    usual = {"binary": 0, "func_type": 1, "rsp_dir": 3, "ref_dir": 0, "ref_node": 0, "x": TIME}
    usual |= {"abscissa_spacing": 1, "abscissa_spec_data_type": 17, "ordinate_spec_data_type": 12}
    made = [pyuff.prepare_58(**usual | each, orddenom_spec_data_type=0) for each in sets]
    pyuff.UFF(str(path)).write_datasets(made, "overwrite")
    return path


def test_uff_runs_tachometers_and_axes(tmp_path):
    run = [{"rsp_node": n + 1, "data": x} for n, x in enumerate(X)]
    twice = write_uff(tmp_path / "runs.uff", run + [each | {"data": TIME} for each in run])
    np.testing.assert_allclose(as_advised(twice, "several runs").x, X, atol=1e-4)
    tachometer = {"rsp_node": 1, "data": 1500 + X[0], "ordinate_spec_data_type": 19}
    check(path := write_uff(tmp_path / "x.uff", [tachometer, *run]), ("1Z", "2Z"))
    assert read(path).speed == pytest.approx(1500, abs=1)
    with pytest.raises(ValueError, match="not a time history"):
        read(write_uff(tmp_path / "y.uff", [run[0] | {"abscissa_spec_data_type": 19}]))


def test_tdms_scales_are_applied_or_refused(tmp_path):
    about = {"NI_Number_Of_Scales": 1, "NI_Scale[0]_Scale_Type": "Linear"}
    about |= {"NI_Scale[0]_Linear_Slope": 0.5, "NI_Scale[0]_Linear_Y_Intercept": 0.0}
    channels = [("rig", name, 2 * x, about) for name, x in zip(NAMES, X, strict=True)]
    check(write_tdms(tmp_path / "x.tdms", channels), rate=None)
    about["NI_Scale[0]_Scale_Type"] = "Reciprocal"
    with pytest.raises(ValueError, match="scale that cannot be applied"):
        read(write_tdms(tmp_path / "x.tdms", channels))


@pytest.fixture
def h5py():
    return pytest.importorskip("h5py", reason="h5py has no build for Python 3.15 yet")


@pytest.mark.parametrize("factor", [1e-4, [1e-4, 5e-5]])
def test_packed_hdf5(h5py, factor, tmp_path):
    with h5py.File(tmp_path / "x.h5", "w") as file:
        file["x"] = ((X.T - 3) / factor).round().astype(np.int32).T
        file["x"].attrs.update(scale_factor=factor, add_offset=3.0, fs="200 Hz", channels=NAMES)
    check(tmp_path / "x.h5")


@pytest.mark.filterwarnings("ignore:.*pickle")
@pytest.mark.parametrize("layout", ["fixed", "table"])
def test_a_pandas_frame_in_hdf5(h5py, layout, tmp_path):
    stamps = pd.date_range("2026", periods=60, freq="5ms", tz="UTC")
    frame = pd.DataFrame({"left": X[0], "note": "ok", "right": X[1]})
    frame.set_index(stamps).to_hdf(tmp_path / "x.h5", key="a", format=layout)
    check(tmp_path / "x.h5")
    frame.assign(when=stamps).to_hdf(tmp_path / "x.h5", key="b", format=layout)
    check(tmp_path / "x.h5", table="b")
    frame.to_hdf(tmp_path / "x.h5", key="c", format=layout)
    check(tmp_path / "x.h5", rate=None, table="c")


def test_text_of_three_axes_in_mat_73(h5py, tmp_path):
    def fill(file):
        file["data"], file["notes"] = X.T, np.full((2, 3, 4), 65, np.uint16)
        file["notes"].attrs["MATLAB_class"] = np.bytes_("char")

    write_mat73(h5py, tmp_path / "x.mat", fill)
    check(tmp_path / "x.mat", ("1", "2"), None)


def test_mdf_groups_have_their_own_clocks(tmp_path):
    asammdf = pytest.importorskip("asammdf", reason="it is left out under Python 3.15")
    with asammdf.MDF() as file:
        file.append([asammdf.Signal(x, TIME, "g", name) for name, x in zip(NAMES, X, strict=True)])
        file.append([asammdf.Signal(X[0, :9], 10 * TIME[:9], "°C", "oil")])
        file.save(tmp_path / "x.mf4")
    with pytest.raises(ValueError, match=r"differ in length or rate.*--table"):
        read(tmp_path / "x.mf4")
    check(tmp_path / "x.mf4", table=1)
    check(tmp_path / "x.mf4", channels=NAMES)


@pytest.mark.parametrize("kind", [pa.time64("us"), pa.time32("ms"), pa.string_view()])
def test_parquet_clocks(kind, tmp_path):
    stamps = [datetime.datetime(2026, 1, 1, 9, 0, 0, 5000 * n) for n in range(60)]
    cells = [each.isoformat() if kind == pa.string_view() else each.time() for each in stamps]
    columns = {"when": pa.array(cells, kind), "left": X[0], "right": X[1]}
    pyarrow.parquet.write_table(pa.table(columns), tmp_path / "x.parquet")
    check(tmp_path / "x.parquet")


@pytest.mark.parametrize(
    ("stated", "tail", "samples"),
    [
        (None, b"", 60),
        (None, b"LIST\4\0\0\0INFO", 60),
        (0, b"", 60),
        (120, b"", 60),
        (999, b"1", 60),
    ],
)
def test_a_wav_after_a_power_cut(stated, tail, samples, tmp_path):
    soundfile.write(tmp_path / "x.wav", X.T / 4, 200, "PCM_24")
    wav = (tmp_path / "x.wav").read_bytes()
    at = wav.index(b"data") + 4
    size = wav[at : at + 4] if stated is None else struct.pack("<I", stated)
    (tmp_path / "x.wav").write_bytes(wav[:at] + size + wav[at + 4 :] + tail)
    recording = read(tmp_path / "x.wav")
    np.testing.assert_allclose(4 * recording.x, X[:, :samples], atol=1e-4)
    assert bool(recording.notes) == (stated is not None)


def test_flac(tmp_path):
    soundfile.write(tmp_path / "x.flac", X.T / 4, 8000, "PCM_24")
    np.testing.assert_allclose(4 * read(tmp_path / "x.flac").x, X, atol=1e-4)


def test_a_mask_marks_missing_samples():
    x = np.ma.masked_greater((100 * X).astype(int), 150)
    assert np.array_equal(read(x).x.isnan(), x.mask)
    with pytest.raises(ValueError, match="NaN"):
        as_windows(x)


def test_a_recordings_channels_can_be_chosen():
    named = read(X, channels=NAMES)
    for channels in (["RIGHT"], [2], ["2"]):
        assert torch.equal(read(named, channels=channels).x, named.x[1:])
    assert read(read(X), channels=NAMES).channels == NAMES
    with pytest.raises(ValueError, match="lacks channel up"):
        read(named, channels=["up"])


def test_a_stream_takes_any_array():
    x = np.random.default_rng(0).normal(size=(2, 8000))
    diagnoser = railkern.Diagnoser.from_examples({"healthy": [x]}, fs=1000)
    chunks = [x, x[:, ::-1].copy()[:, ::-1], x.astype(">f8")]
    plain, *others = (railkern.Stream(diagnoser).feed(chunk) for chunk in chunks)
    assert plain
    assert all(spans == plain for spans in others)


def test_windows_of_unequal_length_are_refused_by_name():
    for windows in ([np.ones((2, 20)), np.ones((2, 30))], [torch.ones(2, 20), torch.ones(2, 30)]):
        with pytest.raises(ValueError, match="one shape"):
            as_windows(windows)


def test_saving_keeps_permissions_and_a_full_disk_names_the_path(saved):
    path = saved("old")
    path.chmod(0o640)
    with storage.replacing(path) as file:
        file.write(b"new")
    with pytest.raises(OSError, match=r"No space.*x\.csv'"), storage.replacing(path):
        raise OSError(errno.ENOSPC, "No space left on device")
    assert (path.read_text(), path.stat().st_mode & 0o777) == ("new", 0o640)


def test_an_unreadable_file_is_neither_missing_nor_damaged(saved, monkeypatch):
    def refuse(path, *_):
        raise PermissionError(errno.EACCES, "Permission denied", str(path))

    path = saved("x", "x.h5")
    monkeypatch.setattr("pathlib.Path.open", refuse)
    for open_it in (read, railkern.Diagnoser.load):
        with pytest.raises(PermissionError):
            open_it(path)
