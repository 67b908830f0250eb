"""The baselines that a trained model has to beat."""

from torch import Tensor

from railkern.models.few_shot import FewShotModel
from railkern.models.inputs import normalizer
from railkern.nn import Correlation, LogSpectrum


class Untrained(FewShotModel):
    """No network: a front end's output, less its mean over the training windows ``(B, C, L)``.

    The front end is the log spectrum, or with ``lags`` the correlation of prediction residuals.
    """

    mean: Tensor

    def __init__(self, examples: Tensor, lags: int = 0) -> None:
        super().__init__()
        self.normalize = normalizer(examples.shape[1], lags, examples)
        self.front_end = Correlation() if lags else LogSpectrum()
        self.scale = 0.2
        self.register_buffer("mean", self.front_end(self.normalize(examples)).mean(0))

    def clean(self, x: Tensor) -> Tensor:
        return (self.front_end(self.normalize(x)) - self.mean).flatten(1)

    def embed(self, x: Tensor) -> list[Tensor]:
        return [self.clean(x)]
