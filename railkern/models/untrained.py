"""The baselines that a trained model has to beat."""

from torch import Tensor

from railkern.models.few_shot import FewShotModel
from railkern.models.spi_mcl_config import SPIMCLConfig


class Untrained(FewShotModel):
    """No network: a front end's output, less its mean over the training windows ``(B, C, L)``.

    The front end is that of ``config``, and by default the log spectrum.
    """

    mean: Tensor

    def __init__(self, examples: Tensor, config: SPIMCLConfig | None = None) -> None:
        super().__init__()
        config = config or SPIMCLConfig()
        self.normalize, self.front_end = config.inputs(examples.shape[1], examples)
        self.scale = 0.2
        mean = self.front_end(self.normalize(examples)).mean(0)
        # An envelope's lines already stand on 0, and their mean would bring in another machine's.
        self.register_buffer("mean", mean * (config.front_end != "envelope"))

    def clean(self, x: Tensor) -> Tensor:
        return (self.front_end(self.normalize(x)) - self.mean).flatten(1)
