"""The file that lets a later run measure only new snapshots."""

import json
import zlib
from pathlib import Path

import torch

from railkern import storage
from railkern.diagnosis import Diagnoser, example_sets
from railkern.monitoring.condition import Snapshot
from railkern.monitoring.watch import Settings, Watch

KIND = "railkern monitor state"


def write(path: Path, settings: Settings, watches: dict[str, Watch]) -> None:
    machines, tensors = {}, dict[str, torch.Tensor]()
    for n, (name, watch) in enumerate(watches.items()):
        machines[name] = about = vars(watch) | {"diagnoser": None}
        if diagnoser := watch.diagnoser:
            about["diagnoser"], own = example_sets.packed(diagnoser.instruments, diagnoser.examples)
            tensors |= {f"{n}:{key}": value for key, value in own.items()}
    # A header has too little room for years of snapshots.
    packed = bytearray(zlib.compress(json.dumps(machines).encode(), 1))
    tensors["machines"] = torch.frombuffer(packed, dtype=torch.uint8)
    storage.write(path, KIND, {"settings": _as_text(settings)}, tensors)


def read(path: Path, settings: Settings) -> dict[str, Watch]:
    header, tensors = storage.read(path, KIND)
    if header["settings"] != _as_text(settings):
        raise ValueError(f"{path} was made with {header['settings']}; use those, or a new file")
    watches = {}
    for n, (name, about) in enumerate(
        json.loads(zlib.decompress(tensors["machines"].numpy())).items()
    ):
        watches[name] = watch = Watch(**about)
        watch.snapshots = {key: Snapshot(*fields) for key, fields in about["snapshots"].items()}
        if about["diagnoser"]:
            own = {k.removeprefix(f"{n}:"): v for k, v in tensors.items() if k.startswith(f"{n}:")}
            instruments, examples = example_sets.unpacked(about["diagnoser"], own, path)
            watch.diagnoser = Diagnoser(instruments, "healthy", examples)
    return watches


def _as_text(settings: Settings) -> str:
    return json.dumps(settings._asdict(), default=str, sort_keys=True)
