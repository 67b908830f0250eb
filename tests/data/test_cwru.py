import hashlib
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import numpy as np
import pytest
import scipy.io

from railkern.data import cwru


@pytest.fixture
def entry(tmp_path):
    """A made-up file 99 that, like the real one, also holds its neighbour's arrays."""
    tone = np.sin(2 * np.pi * 600 * np.arange(4800) / 48_000)[:, None]
    (tmp_path / "cwru").mkdir()
    path = tmp_path / "cwru" / "99.mat"
    scipy.io.savemat(path, {"X098_DE_time": 0 * tone, "X099_DE_time": tone, "X099_FE_time": -tone})
    return cwru.Entry(
        99, "", "Normal", 0, 0, 2, 48_000, hashlib.sha256(path.read_bytes()).hexdigest()
    )


@pytest.fixture
def server(entry, tmp_path, monkeypatch):
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path / "cwru")
    with HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setattr(cwru, "URL", f"http://127.0.0.1:{server.server_port}/")
        monkeypatch.setattr("pooch.os_cache", lambda name: tmp_path / "cache")
        monkeypatch.delenv("RAILKERN_DATA", raising=False)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield server
        server.shutdown()


def test_reads_its_own_variables_at_12_khz(entry, tmp_path, monkeypatch):
    monkeypatch.setenv("RAILKERN_DATA", str(tmp_path))
    (recording,) = cwru.load([entry])
    tone = np.sin(2 * np.pi * 600 * np.arange(1200) / 12_000)
    np.testing.assert_allclose(recording.x[:, 20:-20], [tone[20:-20], -tone[20:-20]], atol=0.01)
    assert (recording.fs, recording.label) == (12_000, "normal")


def test_a_local_file_that_is_missing_or_altered(entry, tmp_path, monkeypatch):
    monkeypatch.setenv("RAILKERN_DATA", str(tmp_path))
    with pytest.raises(FileNotFoundError, match=r"98\.mat is missing"):
        cwru.fetch(entry._replace(number=98))
    with pytest.raises(ValueError, match="checksum"):
        cwru.fetch(entry._replace(sha256="0" * 64))


def test_downloads_once(entry, server, tmp_path):
    path = cwru.fetch(entry)
    assert path.is_relative_to(tmp_path / "cache")
    (tmp_path / "cwru" / "99.mat").unlink()
    assert cwru.fetch(entry) == path


def test_a_failed_or_altered_download_is_not_kept(entry, server, tmp_path):
    with pytest.raises(ValueError, match="SHA256"):
        cwru.fetch(entry._replace(sha256="0" * 64))
    with pytest.raises(OSError, match="RAILKERN_DATA"):
        cwru.fetch(entry._replace(number=98))
    assert not list((tmp_path / "cache").rglob("*.mat"))


def test_the_papers_split():
    fan, drive = cwru.faults("FE"), cwru.faults("DE")
    assert len(fan) == len(drive) == 13
    assert [entry.number for entry in fan + drive if entry.load_hp] == [316]
    assert {entry.load_hp for entry in cwru.faults("DE", load_hp=3)} == {3}


def test_the_real_files(real_data):
    train, test = cwru.training_set(), cwru.held_out_set()
    assert len({recording.label for recording in train + test}) == 27
    assert train[0].x.shape == (2, 60_985)
    assert all(120_000 < recording.x.shape[-1] < 123_000 for recording in train[1:] + test)
