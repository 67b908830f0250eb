"""Prototypical networks (Snell, Swersky and Zemel, 2017)."""

from torch import Tensor, nn

from railkern.models.few_shot import FewShotModel


class ProtoNet(FewShotModel):
    """The nearest class mean, by Euclidean distance. ``encoder`` maps windows to features."""

    scale = None
    train_steps = test_steps = 0

    def __init__(self, encoder: nn.Module) -> None:
        super().__init__()
        self.encoder = encoder

    def clean(self, x: Tensor) -> Tensor:
        features = self.encoder(x).flatten(1)
        # Distances that grew with the number of features would saturate the softmax.
        return features * features.shape[-1] ** -0.25
