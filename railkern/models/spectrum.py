"""The baseline that a trained model has to beat."""

from typing import Self

import torch
from torch import Tensor

from railkern.models.few_shot import FewShotModel
from railkern.nn import LogSpectrum, Standardize


class SpectrumBaseline(FewShotModel):
    """No network: a window's log spectrum, less the mean one of the training data."""

    mean: Tensor

    def __init__(self, channels: int, window: int) -> None:
        super().__init__()
        self.standardize = Standardize(channels)
        self.spectrum = LogSpectrum()
        self.scale = 0.2
        self.register_buffer("mean", torch.zeros(channels, window // 2 + 1))

    def fit(self, windows: Tensor) -> Self:
        """Take the channels' sizes and the mean spectrum from windows ``(B, C, L)``."""
        self.mean.copy_(self.spectrum(self.standardize.fit(windows)(windows)).mean(0))
        return self

    def embed(self, x: Tensor) -> list[Tensor]:
        return [(self.spectrum(self.standardize(x)) - self.mean).flatten(1)]
