from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from railkern.ops.sensor_perturb import check_settings, sensor_perturb


class SensorPerturb(nn.Module):
    """:func:`railkern.sensor_perturb` as a layer on ``(..., time)``.

    Unlike dropout it also acts in eval mode, because SPI-MCL perturbs at test time.
    """

    def __init__(self, threshold: float = 0.3, strength: float = 1.0, noise: float = 0.1) -> None:
        super().__init__()
        self.threshold, self.strength, self.noise = check_settings(threshold, strength, noise)

    def forward(self, x: Tensor | NDArray[Any], seed: int | Tensor | None = None) -> Any:
        """A NumPy array gives one back, so that the layer serves as a data set's transform."""
        if isinstance(x, np.ndarray):
            return self.forward(
                torch.from_numpy(np.array(x, x.dtype.newbyteorder("="))), seed
            ).numpy()
        return sensor_perturb(
            x, threshold=self.threshold, strength=self.strength, noise=self.noise, seed=seed
        )

    def extra_repr(self) -> str:
        return f"threshold={self.threshold}, strength={self.strength}, noise={self.noise}"
