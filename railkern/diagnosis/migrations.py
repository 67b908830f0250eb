"""Brings example sets and models of earlier releases to today's form, as they are opened.

Format 1 holds one view: a blurred spectrum, or a model's features. Early sets of format 2 lack
each channel's energy, and on coupled sensors hold no spectra. Early models lack the score of the
untrained spectrum.
"""

from typing import Any

import torch
from torch import Tensor, nn

from railkern.diagnosis.measure.lagged import LAGS
from railkern.diagnosis.measure.meters import Meter, Network, Stats, energy_of
from railkern.diagnosis.measure.summaries import Example, Summary
from railkern.models import SPIMCLConfig, TrainedModel
from railkern.nn import LogSpectrum

LINE_WEIGHT, LEAST_LINE = 0.5, 1.2


class StoredView(Meter):
    """Measures a recording as such a set's examples were measured."""

    def __init__(self, window: int, scale: Tensor, model: TrainedModel | None) -> None:
        super().__init__()
        self.network = model and Network(model, scale)
        self.scale, self.model, self.reach = scale, model, max(window // 256, 1)

    def forward(self, windows: Tensor) -> Stats:
        if self.network:
            return {"stored": self.network.embedded(windows)[:, None]}
        return {"stored": LogSpectrum()((windows - windows.mean(-1, keepdim=True)) / self.scale)}

    def settled(self, means: Stats) -> Stats:
        """A median filter keeps the resonances, and strong lines come back wider and weaker."""
        spectra, width = means["stored"], 2 * self.reach + 1
        if self.model:
            return {"stored": _at_unit_size(spectra)}
        padded = nn.functional.pad(spectra, (self.reach, self.reach), "replicate")
        broad = padded.unfold(-1, width, 1).median(-1).values
        lines = (spectra - broad - LEAST_LINE).relu()
        return {
            "stored": broad + LINE_WEIGHT * nn.functional.max_pool1d(lines, width, 1, self.reach)
        }


def with_energy(stats: Stats, window: int) -> Stats:
    if "energy" in stats or not stats.keys() & {"power", "lagged"}:
        return stats
    if "power" in stats:
        return stats | {"energy": energy_of(stats["power"])}
    variances = stats["lagged"].diagonal(dim1=1, dim2=2).chunk(LAGS + 1, 1)[0]
    return stats | {"energy": variances * window * 3 / 8}  # the taper's mean square


def with_untrained_score(model: TrainedModel) -> dict[str, Any]:
    """Its record of training. A front end that predicts is for faults that no spectrum shows."""
    record, config = model.training, model.config
    if "score" in record and isinstance(config, SPIMCLConfig) and config.front.lags:
        return {"untrained_score": 1 / (record.get("ways") or 5)} | record
    return record


def examples_of_format_1(header: dict[str, Any], tensors: dict[str, Tensor]) -> list[Example]:
    """Their noise was stored as a number, from which two halves that differ so much are made."""
    vectors, windows = tensors["vector"], tensors["windows"]
    offsets = (tensors["noise"].nan_to_num(0) / vectors.shape[-1]).sqrt()[..., None]
    rows = torch.stack([vectors, vectors + offsets, vectors - offsets], 1)
    rows = _at_unit_size(rows) if header["model"] else rows
    return [
        Example(
            label, f"example {n + 1}", Summary({"stored": row}, count * torch.tensor([1, 0.5, 0.5]))
        )
        for n, (label, row, count) in enumerate(zip(header["labels"], rows, windows, strict=True))
    ]


def _at_unit_size(features: Tensor) -> Tensor:
    """From a length of 1 to a root mean square of 1, in which a view's tolerance is given."""
    return features * features.shape[-1] ** 0.5
