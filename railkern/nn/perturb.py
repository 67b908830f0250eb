from torch import Tensor, nn

from railkern.ops.sensor_perturb import check_settings, sensor_perturb


class SensorPerturb(nn.Module):
    """:func:`railkern.sensor_perturb` as a layer on ``(..., time)``.

    Unlike dropout it also acts in eval mode, because SPI-MCL perturbs at test time.
    """

    def __init__(self, threshold: float = 0.3, strength: float = 1.0, noise: float = 0.1) -> None:
        super().__init__()
        self.threshold, self.strength, self.noise = check_settings(threshold, strength, noise)

    def forward(self, x: Tensor, seed: int | Tensor | None = None) -> Tensor:
        return sensor_perturb(
            x, threshold=self.threshold, strength=self.strength, noise=self.noise, seed=seed
        )

    def extra_repr(self) -> str:
        return f"threshold={self.threshold}, strength={self.strength}, noise={self.noise}"
