"""The file that holds measured examples."""

from collections import defaultdict
from dataclasses import fields
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from railkern import storage
from railkern.data.sensors import Sensors
from railkern.diagnosis import migrations
from railkern.diagnosis.measure.instruments import Instruments
from railkern.diagnosis.measure.summaries import Example, Summary
from railkern.models import TrainedModel

KIND = "railkern example set"
_FACTS = [each.name for each in fields(Example) if each.name != "summary"]


def write(
    path: Path, instruments: Instruments, examples: list[Example], about: dict[str, Any]
) -> None:
    header, tensors = packed(instruments, examples)
    storage.write(path, KIND, about | header, tensors)


def packed(
    instruments: Instruments, examples: list[Example]
) -> tuple[dict[str, Any], dict[str, Tensor]]:
    model = instruments.model
    header = instruments.sensors._asdict() | {
        "window": instruments.window,
        "is_coupled": instruments.is_coupled,
        "has_one_view": instruments.own_meter is not None,
        "model": model and model.header(),
        "examples": [{name: getattr(each, name) for name in _FACTS} for each in examples],
    }
    tensors = {"scale": instruments.scale}
    tensors |= {f"weights/{k}": v for k, v in (model.network.state_dict() if model else {}).items()}
    for n, each in enumerate(examples):
        tensors[f"{n}/windows"] = each.summary.windows
        for name, value in each.summary.stats.items():
            # What is measured on the whole recording alone is one row, seen three times.
            tensors[f"{n}/{name}"] = value[:1] if value.stride(0) == 0 else value
    return header, tensors


def read(
    path: Path, backbone: nn.Module | None
) -> tuple[Instruments, list[Example], dict[str, Any]]:
    header, tensors = storage.read(path, KIND)
    return *unpacked(header, tensors, path, backbone), header


def unpacked(
    header: dict[str, Any],
    tensors: dict[str, Tensor],
    path: Path,
    backbone: nn.Module | None = None,
) -> tuple[Instruments, list[Example]]:
    groups: dict[str, dict[str, Tensor]] = defaultdict(dict)
    for key, value in tensors.items():
        group, _, name = key.rpartition("/")
        groups[group][name] = value
    try:
        model = header["model"] and TrainedModel.from_parts(
            header["model"], groups["weights"], str(path), backbone
        )
        units, window = header.get("units"), header["window"]
        sensors = Sensors(tuple(header["channels"]), header["fs"], units and tuple(units))
        if "examples" in header:
            scale, has_one_view = groups[""]["scale"], header["has_one_view"]
            examples = [
                _example(facts, groups[str(n)], window)
                for n, facts in enumerate(header["examples"])
            ]
        else:
            scale = groups["weights"].get("standardize.std", torch.ones(len(sensors.channels), 1))
            examples, has_one_view = migrations.examples_of_format_1(header, groups[""]), True
        stored = migrations.StoredView(window, scale, model) if has_one_view else None
        instruments = Instruments(
            sensors, window, scale, model, header.get("is_coupled", False), stored
        )
    except (KeyError, TypeError, RuntimeError) as error:
        raise ValueError(f"{path} is damaged ({error})") from error
    return instruments, examples


def _example(facts: dict[str, Any], tensors: dict[str, Tensor], window: int) -> Example:
    windows = tensors.pop("windows")
    stats = {name: value.expand(3, *value.shape[1:]) for name, value in tensors.items()}
    facts = facts | {"dead": tuple(facts["dead"])}
    return Example(**facts, summary=Summary(migrations.with_energy(stats, window), windows))
