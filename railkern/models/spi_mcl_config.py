"""The SPI-MCL models that the command line trains and a model file can store."""

from dataclasses import dataclass
from typing import Literal, get_args

import torch
from torch import Tensor, nn

from railkern.groups import Groups
from railkern.models.inputs import normalizer
from railkern.models.spi_mcl import SPIMCL
from railkern.nn import (
    Correlation,
    EnvelopeSpectrum,
    GroupStem,
    InstanceScale,
    LogSpectrum,
    PairScale,
    ResNet12,
)

FrontEnd = Literal["spectrum", "waveform", "residual", "envelope"]
FRONT_ENDS = get_args(FrontEnd)
STEM_WIDTH = 64


class Reweigh(nn.Module):
    """The least backbone: a learned weight for each input, and a fixed overall size."""

    def __init__(self, features: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.ones(features))

    def forward(self, x: Tensor) -> Tensor:
        # Unit length would be too small for the all-class loss to make use of.
        return 20 * nn.functional.normalize(self.weight * x.flatten(1))


@dataclass(frozen=True)
class SPIMCLConfig:
    """What to build.

    Attributes:
        front_end: ``"spectrum"`` or ``"waveform"`` goes into ``ResNet12``. ``"residual"``, the
            correlation of a prediction's errors, and ``"envelope"`` are only reweighed.
        width: Of ``ResNet12``.
        lags: Of the residual front end's prediction.
        tapers: Of the spectrum.
        groups: Channel groups for a stem before ``ResNet12``.
    """

    front_end: FrontEnd = "spectrum"
    width: int = 16
    scale: Literal["instance", "pair"] = "instance"
    sensor_perturb: bool = True
    model_perturb: bool = True
    lags: int = 12
    groups: Groups = ()
    tapers: int = 3

    def __post_init__(self) -> None:
        if self.front_end not in FRONT_ENDS:
            raise ValueError(
                f"front_end must be one of {', '.join(FRONT_ENDS)}, got {self.front_end!r}"
            )
        if self.scale not in ("instance", "pair"):
            raise ValueError(f"scale must be 'instance' or 'pair', got {self.scale!r}")
        if self.groups and not self.has_resnet:
            raise ValueError(
                f"groups need the spectrum or waveform front end, got {self.front_end!r}"
            )

    @property
    def has_resnet(self) -> bool:
        return self.front_end in ("spectrum", "waveform")

    def features(self, channels: int, window: int) -> int:
        """The length of an embedding."""
        if not self.has_resnet:
            return channels**2 if self.front_end == "residual" else window // 16
        return ResNet12.features(self.width, window // 2 + 1 if self.front_end == "spectrum" else 1)

    def build(self, channels: int, window: int, examples: Tensor | None = None) -> SPIMCL:
        """An untrained model, whose input layers are fitted to ``examples`` ``(B, C, L)``."""
        features = self.features(channels, window)
        normalize, front_end = self.inputs(channels, examples)
        backbone: nn.Module
        if not self.has_resnet:
            backbone = Reweigh(features)
        elif self.groups:
            backbone = nn.Sequential(
                GroupStem(self.groups, STEM_WIDTH), ResNet12(STEM_WIDTH, self.width)
            )
        else:
            backbone = ResNet12(channels, self.width)
        return SPIMCL(
            backbone,
            (InstanceScale if self.scale == "instance" else PairScale)(features),
            normalize=normalize,
            front_end=front_end,
            pool=self.front_end == "waveform",
            sensor_perturb=self.sensor_perturb,
            model_perturb=self.model_perturb and self.has_resnet,
        )

    def inputs(self, channels: int, examples: Tensor | None) -> tuple[nn.Module, nn.Module]:
        """The fixed layers before and after the perturbation."""
        front_ends = {
            "spectrum": LogSpectrum(tapers=self.tapers),
            "waveform": nn.Identity(),
            "residual": Correlation(),
            "envelope": EnvelopeSpectrum(),
        }
        lags = self.lags if self.front_end == "residual" else 0
        return normalizer(channels, lags, examples), front_ends[self.front_end]
