"""What training and evaluation need to know of an earlier model or checkpoint."""

from typing import Any

from railkern.data.splits import OwnData
from railkern.data.windows import Windows
from railkern.models import TrainedModel


def hold_out_of(header: dict[str, Any]) -> float | None:
    """Format 1 kept no recordings from a few-shot model, and did not say so."""
    usual = None if header["model"] == "synchrony" else 0.0
    share: float | None = header["training"].get("hold_out", usual)
    return share


def had_gaps(record: dict[str, Any]) -> bool:
    """Before 0.3.0, each window counted as a recording. Its run must meet the same split again."""
    return bool(record.get("has_gaps", False))


def was_trained_on(model: TrainedModel, dataset: OwnData) -> bool:
    """Format 1 stored only its classes, and a checksum of all its windows."""
    if model.is_classifier:
        record = Windows(dataset.labelled("train"), model.window).record()
        return record["data"] == model.training.get("data")
    named = {*model.training.get("seen", ()), *model.training.get("test_classes", ())}
    return named <= set(dataset.classes)
