"""Models and diagnosers as graphs of standard operators, to run where railkern is not installed."""

import copy
import json
import os
from pathlib import Path
from typing import Any

import torch

from railkern import extras, storage
from railkern.diagnosis import Diagnoser
from railkern.diagnosis.graph import OUTPUTS, Graph
from railkern.models.trained import Features, as_model

SUFFIXES = (".onnx", ".pt2")


def to_program(model: Any, *, lesser: bool = False) -> torch.export.ExportedProgram:
    """Maps raw windows ``(B, C, L)``, for any B, to features, or to a classifier's logits.

    A :class:`Diagnoser` maps a signal ``(C, samples)`` to its label, confidence, score and
    probabilities. The label is an index into its ``classes``, or -1 for unknown. One that compares
    shaft orders or coupled sensors is refused, unless you ask for a ``lesser`` graph.
    """
    if isinstance(model, Diagnoser):
        signal = torch.randn(len(model.channels), 4 * model.window, generator=torch.Generator())
        return torch.export.export(
            Graph(model, lesser), (signal,), dynamic_shapes=({1: torch.export.Dim.DYNAMIC},)
        )
    model = as_model(model)
    network = copy.deepcopy(model.network).cpu().eval().requires_grad_(False)
    return torch.export.export(
        network if model.is_classifier else Features(network),
        (torch.zeros(2, len(model.channels), model.window),),
        dynamic_shapes=({0: torch.export.Dim.DYNAMIC},),
    )


def to_onnx(model: Any, path: str | os.PathLike[str], *, lesser: bool = False) -> None:
    """The same as one ONNX file, with its channels, rate and classes. Needs the extra [onnx]."""
    model = model if isinstance(model, Diagnoser) else as_model(model)
    inputs, outputs = (
        (["signal"], OUTPUTS) if isinstance(model, Diagnoser) else (["windows"], ["features"])
    )
    try:
        graph = torch.onnx.export(
            to_program(model, lesser=lesser),
            input_names=inputs,
            output_names=outputs,
            verbose=False,
        )
    except ModuleNotFoundError as error:
        raise ValueError(f"ONNX {extras.needs(error, 'onnx')}") from error
    assert graph is not None
    about = {"channels": model.channels, "fs": model.fs, "window": model.window}
    if isinstance(model, Diagnoser) or model.is_classifier:
        about["classes"] = list(map(str, model.classes))
    graph.model.metadata_props.update({key: json.dumps(value) for key, value in about.items()})
    with storage.replacing(storage.prepared(Path(path))) as file:
        file.write(graph.model_proto.SerializeToString())


def export(model: Any, path: str | os.PathLike[str], *, lesser: bool = False) -> None:
    """As ONNX, or as a ``torch.export`` archive, whichever the suffix of ``path`` names."""
    path = Path(path)
    if path.suffix.lower() not in SUFFIXES:
        raise ValueError(f"the file to write must end in {' or '.join(SUFFIXES)}, got {path}")
    if path.suffix.lower() == ".onnx":
        to_onnx(model, path, lesser=lesser)
        return
    program = to_program(model, lesser=lesser)
    with storage.replacing(storage.prepared(path)) as file:
        torch.export.save(program, file)
