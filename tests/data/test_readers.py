import io
import zipfile

import h5py
import nptdms
import numpy as np
import pyarrow as pa
import pyarrow.parquet
import pytest
import scipy.io
import scipy.io.wavfile
import torch

from railkern.data.readers import limits, read

X = np.random.default_rng(0).normal(size=(2, 60)).round(4)
TIME = np.arange(60) / 200
NAMES = ("left", "right")


def table(header="time,left,right", row="{t:.3f},{a},{b}", above="", between="\n"):
    rows = [
        row.format(t=t, a=a, b=b, n=n, ms=5 * n)
        for n, (t, a, b) in enumerate(zip(TIME, *X, strict=True))
    ]
    return above + between.join([header] * bool(header) + rows) + "\n"


def check(path, names=NAMES, rate=200, **settings):
    recording = read(path, **settings)
    np.testing.assert_allclose(recording.x, X, atol=1e-4)
    assert (recording.channels, recording.fs) == (names, rate)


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
        (table() + "0.3,oops,1\n", "left holds 'oops'"),
        (table("time,left,right\n0,#DIV/0!,1"), "left holds '#DIV/0!'"),
        ("a;b\n" + "1 234,5;2\n" * 9, "a holds '1 234,5'"),
        (table() + "0.3,1\n", "does not fit"),
        (table() + "0.1,1,1\n", "runs backwards at row 61"),
        (table("time,a,A"), "2 channels are called a"),
        ("a;b\n" + "1.234,5;2\n" * 9, "mixes commas and points"),
        ("a\tb\n" + "1,234\t987\n" * 9, "decimals or thousands"),
        ("12,25\n13,75\n" * 9, "one number or two"),
    ],
)
def test_text_that_cannot_be_trusted(text, message, tmp_path):
    (tmp_path / "x.csv").write_text(text)
    with pytest.raises(ValueError, match=rf"x\.csv: .*{message}"):
        read(tmp_path / "x.csv")


def test_a_missing_cell_and_a_gap_are_reported(tmp_path):
    (tmp_path / "x.csv").write_text(table() + "9.0,,1\n")
    recording = read(tmp_path / "x.csv")
    assert "left has 1 missing" in recording.broken_samples()
    assert (recording.fs, recording.notes[-1]) == (200, "time has 1 gaps, the first before row 61")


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


def write_mat73(path, fill):
    with h5py.File(path, "w", userblock_size=512) as file:
        fill(file)
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")


def test_mat_73(tmp_path):
    def fill(file):
        file["data"], file["fs"] = X.T, [[200.0]]
        file["channels"] = np.array([list(name.ljust(5).encode()) for name in NAMES], np.uint16).T
        file["channels"].attrs["MATLAB_class"] = np.bytes_("char")

    write_mat73(tmp_path / "x.mat", fill)
    check(tmp_path / "x.mat")


def test_cwru_names_change_from_file_to_file(tmp_path):
    scipy.io.savemat(
        tmp_path / "99.mat",
        {"X098_DE_time": TIME, "X099_FE_time": X[1], "X099_DE_time": X[0], "X099RPM": 1750},
    )
    check(tmp_path / "99.mat", ("DE", "FE"), None)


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


def test_sizes_are_refused_from_their_headers(tmp_path, monkeypatch):
    write_mat73(
        tmp_path / "x.mat", lambda file: file.create_dataset("x", (10**6, 10**6), "f4", chunks=True)
    )
    with pytest.raises(ValueError, match="past the limit"):
        read(tmp_path / "x.mat")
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
    assert recording.broken_samples() is None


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
