"""Meta-confidence learning with sensor-wise perturbation."""

import inspect
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor, nn

from railkern.models.few_shot import FewShotModel
from railkern.nn import InstanceScale, LogSpectrum, PairScale, ResNet12, SensorPerturb, Standardize
from railkern.ops.soft_kmeans.metric import Scale

DROP_RATE = 0.5


class SPIMCL(FewShotModel):
    """Soft k-means over two views of each window: one clean, and one perturbed twice.

    The second path perturbs the signal and drops the backbone's last residual branch, at random
    in training and always in eval mode. With both switched off there is one path.

    Args:
        backbone: Maps ``(B, C, L)`` to features of any shape, which are flattened.
        scale: The metric, as for :func:`railkern.soft_kmeans`.
        normalize: Applied to windows before the perturbation.
        front_end: Applied to windows after the perturbation.
        pool: Average the feature map over its last axis first, as a waveform's needs.
        sensor_perturb: A layer to perturb with, ``True`` for the usual one, ``False`` for NoSP.
        model_perturb: ``False`` for NoMP. By default it is on if the backbone's ``forward``
            takes ``drop_last``, as ``ResNet12``'s does.
    """

    def __init__(
        self,
        backbone: nn.Module,
        scale: Scale = 0.25,
        *,
        normalize: nn.Module | None = None,
        front_end: nn.Module | None = None,
        pool: bool = False,
        sensor_perturb: nn.Module | bool = True,
        model_perturb: bool | None = None,
    ) -> None:
        super().__init__()
        can_drop = "drop_last" in inspect.signature(backbone.forward).parameters
        if model_perturb and not can_drop:
            raise ValueError(
                "model_perturb needs a backbone whose forward takes drop_last, "
                f"got {type(backbone).__name__}"
            )
        if isinstance(sensor_perturb, bool):
            self.perturb: nn.Module | None = SensorPerturb() if sensor_perturb else None
        else:
            self.perturb = sensor_perturb
        self.model_perturb = can_drop if model_perturb is None else model_perturb
        self.normalize = nn.Identity() if normalize is None else normalize
        self.front_end = nn.Identity() if front_end is None else front_end
        self.backbone = backbone
        self.pool = pool
        self.scale = scale

    def embed(self, x: Tensor) -> list[Tensor]:
        x = self.normalize(x)
        clean = self.front_end(x)
        paths = [self.backbone(clean)]
        if self.perturb is not None or self.model_perturb:
            second = clean if self.perturb is None else self.front_end(self.perturb(x))
            drop = self.model_perturb and (not self.training or bool(torch.rand(()) < DROP_RATE))
            paths.append(self.backbone(second, drop_last=True) if drop else self.backbone(second))
        return [(path.mean(-1) if self.pool else path).flatten(1) for path in paths]


@dataclass(frozen=True)
class SPIMCLConfig:
    """SPI-MCL on ``ResNet12``, in a form that a model file can store."""

    front_end: Literal["spectrum", "waveform"] = "spectrum"
    width: int = 16
    scale: Literal["instance", "pair"] = "instance"
    sensor_perturb: bool = True
    model_perturb: bool = True

    def __post_init__(self) -> None:
        if self.front_end not in ("spectrum", "waveform"):
            raise ValueError(f"front_end must be 'spectrum' or 'waveform', got {self.front_end!r}")
        if self.scale not in ("instance", "pair"):
            raise ValueError(f"scale must be 'instance' or 'pair', got {self.scale!r}")

    def features(self, window: int) -> int:
        """The length of an embedding."""
        return ResNet12.features(self.width, window // 2 + 1 if self.front_end == "spectrum" else 1)

    def build(self, channels: int, window: int, examples: Tensor | None = None) -> SPIMCL:
        """An untrained model. ``examples``, ``(B, channels, window)``, size its channels."""
        standardize = Standardize(channels)
        return SPIMCL(
            ResNet12(channels, self.width),
            (InstanceScale if self.scale == "instance" else PairScale)(self.features(window)),
            normalize=standardize if examples is None else standardize.fit(examples),
            front_end=LogSpectrum() if self.front_end == "spectrum" else None,
            pool=self.front_end == "waveform",
            sensor_perturb=self.sensor_perturb,
            model_perturb=self.model_perturb,
        )
