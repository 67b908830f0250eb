"""Files of tensors with a JSON header. They are safetensors, so opening one runs no code."""

import json
import os
import secrets
import shutil
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import torch
from torch import Tensor

FORMAT_VERSION = 2  # earlier ones are read too
_READABLE = [str(version) for version in range(1, FORMAT_VERSION + 1)]


def write(path: Path, kind: str, header: dict[str, Any], tensors: dict[str, Tensor]) -> None:
    """Replace ``path`` in one step: a reader, or a crash, finds the old file or the new one."""
    import safetensors.torch  # here, so that models import without it

    if odd := [name for name, value in tensors.items() if not isinstance(value, Tensor)]:
        raise ValueError(f"only tensors can be saved, but {odd[0]} is none")
    # Copies, since safetensors refuses tied weights.
    dense = {name: value.detach().cpu().contiguous().clone() for name, value in tensors.items()}
    metadata = {"kind": kind, "format_version": str(FORMAT_VERSION), "header": json.dumps(header)}
    metadata["checksum"] = _checksum(metadata["header"], dense)
    with replacing(prepared(path)) as file:
        file.write(safetensors.torch.save(dense, metadata))


def prepared(path: Path) -> Path:
    """Fail now, not after the work, if ``path`` cannot be written."""
    if path.is_dir():
        raise IsADirectoryError(f"{path} is a folder; name a file")
    path.parent.mkdir(parents=True, exist_ok=True)
    if not os.access(path.parent, os.W_OK):
        raise PermissionError(f"cannot write in {path.parent}")
    return path


def is_plain(value: object) -> bool:
    """Whether a header can hold it."""
    if isinstance(value, (list, tuple)):
        return all(map(is_plain, value))
    return value is None or type(value) in (str, int, float, bool)


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A new file that takes the place of ``path`` in one step, once it is whole and on disk."""
    path = path.resolve() if path.is_symlink() else path
    draft = path.with_name(f".{path.name[:40]}.{secrets.token_hex(4)}.part")
    try:
        with draft.open("xb") as file:
            if path.exists():
                shutil.copymode(path, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    except OSError as error:
        if error.errno is None or error.filename not in (None, str(draft)):
            raise
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        draft.unlink(missing_ok=True)


def read(path: Path, kind: str) -> tuple[dict[str, Any], dict[str, Tensor]]:
    """The header and tensors of a file that :func:`write` made with this ``kind``."""
    import safetensors

    try:
        path.open("rb").close()  # safetensors calls every file that it cannot open missing
    except (FileNotFoundError, IsADirectoryError):
        raise FileNotFoundError(f"there is no {kind} file at {path}") from None
    try:
        with safetensors.safe_open(path, "pt") as file:
            metadata = file.metadata() or {}
            if metadata.get("kind") != kind:
                found = metadata.get("kind", "file of other tensors")
                raise ValueError(f"{path} is a {found}, not a {kind}")
            if (version := metadata.get("format_version")) not in _READABLE:
                raise ValueError(
                    f"{path} has format version {version}, and this railkern reads up to version "
                    f"{FORMAT_VERSION}: upgrade railkern"
                )
            # Copies, since the tensors would otherwise map a file that may be replaced.
            tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
            if damage := _damage(path, metadata, tensors):
                raise ValueError(f"{path} is damaged: {damage}")
            return json.loads(metadata["header"]), tensors
    except (safetensors.SafetensorError, json.JSONDecodeError, KeyError) as error:
        raise ValueError(f"{path} is not a {kind}, or is damaged ({error})") from error


def kind_of(path: Path) -> str | None:
    """What :func:`write` made it as, or ``None`` if it is anything else."""
    import safetensors

    try:
        with safetensors.safe_open(path, "pt") as file:
            return (file.metadata() or {}).get("kind")
    except (safetensors.SafetensorError, OSError):
        return None


def _checksum(header: str, tensors: dict[str, Tensor]) -> str:
    total = zlib.crc32(header.encode())
    for name in sorted(tensors):
        total = zlib.crc32(tensors[name].reshape(-1).view(torch.uint8).numpy().data, total)
    return f"{total:08x}"


def _damage(path: Path, metadata: dict[str, str], tensors: dict[str, Tensor]) -> str | None:
    # An example set of format 1 marks noise that it could not measure as NaN.
    checked = {name: value for name, value in tensors.items() if name != "noise"}
    if broken := [name for name, value in checked.items() if value.isnan().any()]:
        return f"{broken[0]} holds NaN"
    if metadata["format_version"] != "1":
        is_right = metadata["checksum"] == _checksum(metadata["header"], tensors)
        return None if is_right else "its checksum is wrong"
    # Format 1 has no checksum, but some values cannot occur in it.
    for name, value in checked.items():
        is_positive = name.endswith(("std", "windows"))
        if value.isinf().any() or (is_positive and (value <= 0).any()):
            return f"{name} holds impossible values"
        if name.endswith("running_var") and ((value < 0).any() or not value.any()):
            return f"{name} holds impossible values"
    with path.open("rb") as file:
        file.seek(-8, os.SEEK_END)
        return "its end is zeroed" if not any(file.read()) else None
