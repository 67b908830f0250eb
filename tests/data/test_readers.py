import datetime
import io
import json
import re
import sys
from types import SimpleNamespace

import nptdms
import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet
import pytest
import pyuff
import scipy.io
import scipy.io.wavfile
import soundfile
import torch

from railkern.data.quality import problems_of
from railkern.data.readers import limits, read
from railkern.data.sensors import Sensors
from tests.tables import NAMES, TIME, X, check


def test_a_slow_channel_is_not_taken_for_time(tmp_path):
    warming = np.cumsum(np.random.default_rng(1).exponential(size=60))
    np.save(tmp_path / "x.npy", [warming, *X])
    assert len(read(tmp_path / "x.npy").x) == 3


def test_arrays_either_way_round(tmp_path):
    for array in (X, X.T, X[None], X.astype(">f4"), np.vstack([TIME, X]).T):
        np.save(tmp_path / "x.npy", array)
        check(tmp_path / "x.npy", ("1", "2"), None)
    check(torch.tensor(X.T, requires_grad=True), ("1", "2"), 50, fs=50)
    assert read(1e9 + X).x.std() > 0.5


def test_named_variables(tmp_path):
    for variables in [
        {"x": X.T, "fs": 200, "channels": NAMES},
        {"t": TIME, "left": X[0], "right": X[1], "rpm": 1797},
    ]:
        np.savez(tmp_path / "x.npz", **variables)
        scipy.io.savemat(tmp_path / "x.mat", variables)
        check(tmp_path / "x.npz")
        check(tmp_path / "x.mat")
    scipy.io.savemat(
        tmp_path / "x.mat", {"run": {"data": X, "Fs": 200, "names": np.array(NAMES, object)}}
    )
    check(tmp_path / "x.mat")


@pytest.fixture
def h5py():
    return pytest.importorskip("h5py", reason="h5py has no build for Python 3.15 yet")


def write_mat73(h5py, path, fill):
    with h5py.File(path, "w", userblock_size=512) as file:
        fill(file)
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")


def test_mat_73(h5py, tmp_path):
    def fill(file):
        file["data"], file["fs"] = X.T, [[200.0]]
        file["channels"] = np.array([list(name.ljust(5).encode()) for name in NAMES], np.uint16).T
        file["channels"].attrs["MATLAB_class"] = np.bytes_("char")

    write_mat73(h5py, tmp_path / "x.mat", fill)
    check(tmp_path / "x.mat")


def test_cwru_names_change_from_file_to_file(tmp_path):
    scipy.io.savemat(
        tmp_path / "99.mat",
        {"X098_DE_time": TIME, "X099_FE_time": X[1], "X099_DE_time": X[0], "X099RPM": 1750},
    )
    check(tmp_path / "99.mat", ("DE", "FE"), None)


def test_struct_arrays_and_cells(tmp_path):
    channels = np.array(
        [(n, x, "g") for n, x in zip(NAMES, X, strict=True)],
        [("Name", "O"), ("Data", "O"), ("Unit", "O")],
    )
    cells = np.empty(2, object)
    cells[:] = list(X)
    for variables in [
        {"run": {"Y": channels, "fs": 200, "rate": 30}},
        {"data": cells, "names": np.array(NAMES, object), "dt": 0.005},
        {
            "x_values": {"increment": 0.005},
            "y_values": {"values": X.T, "names": np.array(NAMES, object)},
        },
    ]:
        scipy.io.savemat(tmp_path / "x.mat", variables)
        check(tmp_path / "x.mat")


def test_a_struct_array_in_mat_73(h5py, tmp_path):
    def fill(file):
        def stored(name, value, kind):
            file[f"#refs#/{name}"] = value
            file[f"#refs#/{name}"].attrs["MATLAB_class"] = np.bytes_(kind)
            return [file[f"#refs#/{name}"].ref]

        group = file.create_group("Y")
        group.attrs["MATLAB_class"] = np.bytes_("struct")
        letters = [stored(n, np.array([list(n.encode())], np.uint16).T, "char") for n in NAMES]
        values = [stored(str(n), x[None], "double") for n, x in enumerate(X)]
        group.create_dataset("Name", data=letters, dtype=h5py.ref_dtype)
        group.create_dataset("Data", data=values, dtype=h5py.ref_dtype)
        file["handle"] = np.array([[0xDD000000, 2, 1, 1, 1, 1]], np.uint32)
        file["handle"].attrs["MATLAB_object_decode"] = 3

    write_mat73(h5py, tmp_path / "x.mat", fill)
    check(tmp_path / "x.mat", rate=None)
    assert "handle is a MATLAB object" in read(tmp_path / "x.mat").notes[0]


def test_a_plain_rate_counts_only_if_no_shaft_could_have_it(tmp_path):
    for rate, fs in [(25, None), (16_000, 16_000)]:
        np.savez(tmp_path / "x.npz", x=X, rate=rate)
        assert read(tmp_path / "x.npz").fs == fs


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ({"good": {"a": X, "b": X}, "worn": {"a": X}}, "3 recordings.*--table"),
        ({"good": {"x": X[0], "y": X[1]}, "worn": {"x": X[0], "y": X[1]}}, "2 recordings"),
        ({"trial1": X[0], "trial2": X[1]}, "2 recordings"),
        ({"X": np.tile(X, (10, 1)), "y": np.arange(20) % 2}, "20 recordings, labelled by y"),
        ({"x": np.stack([X] * 3)}, "a collection of recordings"),
        ({"f": TIME, "level": abs(X[0])}, "a spectrum"),
        ({"x": X[0] + 1j * X[1]}, "complex"),
    ],
)
def test_variables_that_are_not_one_recording(variables, message, tmp_path):
    scipy.io.savemat(tmp_path / "x.mat", variables)
    with pytest.raises(ValueError, match=message):
        read(tmp_path / "x.mat")


def test_hdf5(h5py, tmp_path):
    with h5py.File(tmp_path / "x.h5", "w") as file:
        for run, fs in [("run1", 50), ("run2", 200)]:
            file[f"{run}/signal"] = X.T
            file[f"{run}/signal"].attrs.update(channels=NAMES, units="g", gains=[1.0, 2.0])
            file[run].attrs.update(sample_rate=fs, rpm=1500)
    with pytest.raises(ValueError, match="2 recordings"):
        read(tmp_path / "x.h5")
    check(tmp_path / "x.h5", table="run2")
    recording = read(tmp_path / "x.h5", table="run1")
    assert (recording.fs, recording.speed, recording.units) == (50, 1500, ("g", "g"))

    with h5py.File(tmp_path / "x.h5", "w") as file:
        file["rows"] = np.rec.fromarrays([TIME, *X], names=["time", *NAMES])
    check(tmp_path / "x.h5")


@pytest.mark.parametrize(
    ("version", "advice"),
    [
        ((3, 14), r"h5py: install railkern's extra \[formats]"),
        ((3, 15), "no build for Python 3.15"),
    ],
)
def test_a_missing_library_is_named_with_the_reason(version, advice, tmp_path, monkeypatch):
    (tmp_path / "x.h5").write_bytes(b"\x89HDF")
    monkeypatch.setitem(sys.modules, "h5py", None)
    monkeypatch.delitem(sys.modules, "railkern.data.readers.hdf5", raising=False)
    monkeypatch.setattr("railkern.extras.sys", SimpleNamespace(version_info=version))
    with pytest.raises(ValueError, match=advice):
        read(tmp_path / "x.h5")


def test_a_library_that_has_changed_is_not_blamed_on_the_file(tmp_path, monkeypatch):
    (tmp_path / "x.uff").write_text("    -1\n    15\n    -1\n")
    monkeypatch.delattr(pyuff.UFF, "get_dataset_types")
    with pytest.raises(ValueError, match=r"get_dataset_types.*may well be sound"):
        read(tmp_path / "x.uff")


def test_workbooks(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Pump 3, drive end"])
    midnight = datetime.datetime(2026, 1, 1)
    for title, clock in [
        ("dates", lambda t: midnight + datetime.timedelta(seconds=t)),
        ("serial", lambda t: 46_023.5 + t / 86_400),
    ]:
        sheet = book.create_sheet(title)
        for row in [["A title"], [], ["time", *NAMES], *zip(map(clock, TIME), *X, strict=True)]:
            sheet.append(list(row))
        book.save(tmp_path / f"{title}.xlsx")
    check(tmp_path / "dates.xlsx")
    check(tmp_path / "serial.xlsx", table="serial", header=3)
    with pytest.raises(ValueError, match=r"2 tables \(dates, serial\)"):
        read(tmp_path / "serial.xlsx")


def test_a_pandas_index_in_parquet(tmp_path):
    index = np.random.default_rng(0).permutation(60)
    columns = {"left": X[0], "right": X[1], "__index_level_0__": index}
    pyarrow.parquet.write_table(pa.table(columns), tmp_path / "x.parquet")
    check(tmp_path / "x.parquet", rate=None)


def write_tdms(path, channels):
    with nptdms.TdmsWriter(path) as writer:
        writer.write_segment([nptdms.ChannelObject(*each) for each in channels])
    return path


@pytest.mark.parametrize(
    ("about", "fs"),
    [({"wf_increment": 5.0, "wf_xunit_string": "ms"}, 200), ({"wf_increment": 1.0}, None)],
)
def test_tdms_increments(about, fs, tmp_path):
    channels = [("rig", name, x, about) for name, x in zip(NAMES, X, strict=True)]
    check(write_tdms(tmp_path / "x.tdms", channels), rate=fs)


def test_tdms_groups_have_their_own_clocks(tmp_path):
    slow = [("slow", "Time", 10 * TIME), ("slow", "oil", X[0])]
    fast = [("fast", "Time", TIME), ("fast", "left", X[0]), ("fast", "right", X[1])]
    path = write_tdms(tmp_path / "x.tdms", slow + fast)
    with pytest.raises(ValueError, match=r"differ in length or rate.*200 Hz.*20 Hz"):
        read(path)
    check(path, table="fast")
    assert read(path, channels=["slow/oil"]).fs == 20


def test_staggered_tdms_channels_are_aligned(tmp_path):
    def starting(ms):
        start = np.datetime64("2026-01-01T00:00:00.000") + np.timedelta64(ms, "ms")
        return {"wf_increment": 0.005, "wf_start_time": start}

    early = ("rig", "left", np.r_[np.ones(10), X[0]], starting(0))
    check(write_tdms(tmp_path / "x.tdms", [early, ("rig", "right", X[1], starting(50))]))
    with pytest.raises(ValueError, match="do not overlap"):
        read(write_tdms(tmp_path / "x.tdms", [early, ("rig", "right", X[1], starting(900))]))


def test_uff_signs_lengths_and_cuts(tmp_path):
    path = tmp_path / "x.uff"
    sets = [
        pyuff.prepare_58(
            binary=0,
            func_type=1,
            rsp_node=node,
            rsp_dir=direction,
            ref_dir=0,
            ref_node=0,
            data=values,
            x=np.arange(62) / 200,
            abscissa_spacing=1,
            abscissa_spec_data_type=17,
            ordinate_spec_data_type=12,
            orddenom_spec_data_type=0,
        )
        for node, direction, values in [(1, 3, np.r_[X[0], 0, 0]), (2, -3, np.r_[-X[1], 0, 0])]
    ]
    pyuff.UFF(str(path)).write_datasets(sets, "overwrite")
    path.write_bytes(path.read_bytes().replace(b"        62", b"        60"))
    check(path, ("1Z", "2Z"))
    as_format_1_saw_it = read(path, like=Sensors(("1Z", "2Z"), 200, units=None))
    np.testing.assert_allclose(as_format_1_saw_it.x[1], -X[1], atol=1e-4)

    path.write_bytes(path.read_bytes()[:-300])
    with pytest.raises(ValueError, match="cut short"):
        read(path)
    assert read(path, channels=["1Z"]).x.shape == (1, 60)


def test_running_out_of_memory_is_not_damage(tmp_path, monkeypatch):
    def exhausted(*_, **__):
        raise MemoryError

    scipy.io.wavfile.write(tmp_path / "x.wav", 200, X.T)
    monkeypatch.setattr(soundfile.SoundFile, "read", exhausted)
    with pytest.raises(MemoryError, match=r"x\.wav: there is not enough free memory"):
        read(tmp_path / "x.wav")


def test_wav_parquet_and_tdms(tmp_path):
    scipy.io.wavfile.write(tmp_path / "x.wav", 200, (X.T * 2**29).astype(np.int32))
    np.testing.assert_allclose(read(tmp_path / "x.wav").x * 4, X, atol=1e-6)
    pyarrow.parquet.write_table(
        pa.table({"time": TIME, "left": X[0], "right": X[1]}), tmp_path / "x.parquet"
    )
    check(tmp_path / "x.parquet")
    with nptdms.TdmsWriter(tmp_path / "x.tdms") as writer:
        rows = {"left": X[0], "right": X[1], "slow": X[0, :9]}
        writer.write_segment(
            [nptdms.ChannelObject("rig", n, x, {"wf_increment": 0.005}) for n, x in rows.items()]
        )
    check(tmp_path / "x.tdms", channels=["LEFT", "2"])
    with pytest.raises(ValueError, match=r"differ in length.*slow \(9 samples"):
        read(tmp_path / "x.tdms")


@pytest.mark.parametrize(
    "suffix", [".csv", ".zip", ".npy", ".npz", ".mat", ".wav", ".parquet", ".tdms", ".uff", ".xlsx"]
)
def test_a_damaged_file_is_named(suffix, tmp_path):
    (tmp_path / f"x{suffix}").write_bytes(bytes(range(256)) * 3)
    with pytest.raises(ValueError, match=rf"x\{suffix}: "):
        read(tmp_path / f"x{suffix}")


def test_pickles_are_refused(tmp_path):
    np.save(tmp_path / "x.npy", np.array([{}, {}]))
    np.savez(tmp_path / "x.npz", x=np.array([{}, {}]))
    for name in ("x.npy", "x.npz"):
        with pytest.raises(ValueError, match="pickled"):
            read(tmp_path / name)


def test_the_size_of_a_mat_73_is_refused_from_its_header(h5py, tmp_path):
    def fill(file):
        file.create_dataset("x", (10**6, 10**6), "f4", chunks=True)

    write_mat73(h5py, tmp_path / "x.mat", fill)
    with pytest.raises(ValueError, match="past the limit"):
        read(tmp_path / "x.mat")


def test_the_size_of_an_archive_is_refused_from_its_header(tmp_path, monkeypatch):
    packed = io.BytesIO()
    np.savez_compressed(packed, x=np.zeros(10**5))
    (tmp_path / "x.npz").write_bytes(packed.getvalue())
    monkeypatch.setattr(limits, "MOST_BYTES", 10**5)
    with pytest.raises(ValueError, match="past the limit"):
        read(tmp_path / "x.npz")


@pytest.mark.parametrize(
    ("name", "shape", "fs"),
    [
        ("formats/four_accelerometers.uff", (4, 222_400), 3200),
        ("formats/Sample_UFF58b_bin.uff", (1, 79_292), 65_536),
        ("formats/time-history-not-all-columns-filled.uff", (1, 13), 20_000),
        ("formats/raw1.tdms", (7, 2000), 50_000),
        ("formats/valve_id06_n_00000048.wav", (8, 160_000), 16_000),
        ("formats/ReferenceStateDMS_CNAt100Hz.csv.zip", (1, None), 100),
        ("cwru/97.mat", (2, 243_938), 48_000),
        ("cwru/277.mat", (3, 121_168), 12_000),
    ],
)
def test_real_instruments(real_data, name, shape, fs):
    recording = read(real_data / name)
    assert recording.x.shape == (shape[0], shape[1] or recording.x.shape[1])
    assert recording.fs == pytest.approx(fs, rel=1e-4)
    assert recording.x.isfinite().all()


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("sample_dataset58_psd.uff", "spectral density"),
        ("Digital_Input.tdms", "differ in length or rate"),
    ],
)
def test_real_files_that_are_refused(real_data, name, message):
    with pytest.raises(ValueError, match=message):
        read(real_data / "formats" / name)


@pytest.mark.parametrize("folder", ["awkward", "loggers"])
def test_files_that_are_easy_to_misread(real_data, folder):
    for name, right in json.loads((real_data / folder / "expected.json").read_text()).items():
        path = real_data / folder / name
        if path.suffix in (".h5", ".mf4") and sys.version_info >= (3, 15):
            continue
        if "refuse" in right or re.search(r"\.zip|\.json|per_update", name):
            says = right.get("says", "recordings|object|spectrum|overlap|--table|no build")
            with pytest.raises(ValueError, match=f"(?i){re.escape(name)}: .*({says})"):
                read(path)
            continue
        recording = read(path, fs=right.get("given_fs"))
        count, samples = recording.x.shape
        assert right.get("channels", count) in (count, list(recording.channels)), name
        assert right.get("samples", samples) == samples, name
        assert recording.fs in np.ravel(right.get("fs", recording.fs)), name
        assert len(recording.holes) == right.get("gaps", len(recording.holes)), name
        assert "note" not in right or recording.notes or problems_of(recording), name
