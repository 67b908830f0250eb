"""A trained embedder as a graph of standard operators, to run where railkern is not installed."""

import copy
import os

import torch
from torch import Tensor, nn

from railkern.models import TrainedModel
from railkern.models.few_shot import FewShotModel
from railkern.ops.backends import backend


class _Embedder(nn.Module):
    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = copy.deepcopy(network).cpu().eval().requires_grad_(False)

    def forward(self, windows: Tensor) -> Tensor:
        network = self.network
        return network.clean(windows) if isinstance(network, FewShotModel) else network(windows)


def to_program(model: TrainedModel) -> torch.export.ExportedProgram:
    """Maps raw windows ``(B, C, L)``, for any B, to clean features or to a classifier's logits."""
    windows = torch.zeros(2, len(model.channels), model.window)
    with backend("reference"):
        return torch.export.export(
            _Embedder(model.network), (windows,), dynamic_shapes=({0: torch.export.Dim.DYNAMIC},)
        )


def to_onnx(model: TrainedModel, path: str | os.PathLike[str]) -> None:
    """The same as one ONNX file, from ``windows`` to ``features``. Needs the extra [onnx]."""
    torch.onnx.export(
        to_program(model),
        f=path,
        input_names=["windows"],
        output_names=["features"],
        external_data=False,
        verbose=False,
    )
