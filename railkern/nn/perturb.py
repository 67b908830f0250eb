from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from railkern.checks import check_number
from railkern.ops.sensor_perturb import check_settings, perturb_some


class SensorPerturb(nn.Module):
    """:func:`railkern.sensor_perturb` as a layer, or as a transform of a data set or a loader.

    Args:
        threshold: As in the function, like ``strength`` and ``noise``.
        p: The chance that a window ``(channels, time)`` is perturbed. Each has its own draw.
        only_in_training: Do nothing in eval mode, as dropout does. SPI-MCL perturbs at test time.
    """

    p, only_in_training = 1.0, False  # for a layer that was pickled without them

    def __init__(
        self,
        threshold: float = 0.3,
        strength: float = 1.0,
        noise: float = 0.1,
        *,
        p: float = 1.0,
        only_in_training: bool = False,
    ) -> None:
        super().__init__()
        self.threshold, self.strength, self.noise = check_settings(threshold, strength, noise)
        self.p, self.only_in_training = check_number("p", p, high=1), only_in_training

    def forward(
        self, x: Tensor | NDArray[Any], *targets: Any, seed: int | Tensor | None = None
    ) -> Any:
        """``x`` is ``(..., time)``, and comes back as the same kind, with any targets after it."""
        if self.training or not self.only_in_training:
            x = self._perturbed(x, seed)
        return (x, *targets) if targets else x

    def _perturbed(self, x: Tensor | NDArray[Any], seed: int | Tensor | None) -> Any:
        if isinstance(x, np.ndarray):
            native = torch.from_numpy(np.array(x, x.dtype.newbyteorder("=")))
            return self._perturbed(native, seed).numpy()
        return perturb_some(
            x, self.p, threshold=self.threshold, strength=self.strength, noise=self.noise, seed=seed
        )

    def extra_repr(self) -> str:
        return (
            f"threshold={self.threshold}, strength={self.strength}, noise={self.noise}, "
            f"p={self.p}, only_in_training={self.only_in_training}"
        )
