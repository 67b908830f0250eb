"""WAV, FLAC and other audio, through soundfile. Integers are scaled to a range of -1 to 1."""

import io
import struct
from pathlib import Path

import soundfile

from railkern.data.readers import limits
from railkern.data.readers.options import Reading
from railkern.data.readers.table import Column, Role, Table


def read(path: Path, reading: Reading) -> Table:
    content, is_cut = _with_true_size(path.read_bytes())
    with soundfile.SoundFile(io.BytesIO(content)) as file:
        limits.check_values(file.frames * file.channels)
        samples = file.read(dtype="float32", always_2d=True)
    columns = [Column("", row, role=Role.CHANNEL) for row in samples.T]
    return Table(columns, float(file.samplerate), is_cut=is_cut)


def _with_true_size(wav: bytes) -> tuple[bytes, bool]:
    """A recorder that loses power leaves a wrong size in the header, which would hide samples."""
    at, name, size = 12, b"", 0
    while wav[:4] == b"RIFF" and name != b"data" and at + size + 8 <= len(wav):
        at += size + size % 2 + 8
        name, size = struct.unpack_from("<4sI", wav, at - 8)
    rest = wav[at + size + size % 2 :]
    is_chunk = rest[:3].isalnum() and int.from_bytes(rest[4:8], "little") <= len(rest)
    is_whole = at + size <= len(wav) and (is_chunk or rest[:3] in (b"", b"ID3", b"TAG"))
    if name != b"data" or is_whole:
        return wav, False
    return wav[: at - 4] + struct.pack("<I", len(wav) - at) + wav[at:], True
