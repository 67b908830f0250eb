"""Classifiers that fit where other few-shot libraries' do. Neither library is needed."""

from typing import Any, Literal

import torch
from torch import Tensor, nn

from railkern.ops.scaled_distance import scaled_distance
from railkern.ops.soft_kmeans import soft_kmeans
from railkern.ops.soft_kmeans.metric import Scale


class PrototypicalNetworks(nn.Module):
    """Works where easyfsl's ``FewShotClassifier`` does, and predicts as its namesake.

    Scores are log probabilities, so they serve as logits. Features of any shape are flattened.

    Args:
        backbone: Maps a batch of images or signals to features.
        use_softmax: Return probabilities.
        feature_centering: Subtracted from the features.
        feature_normalization: The order of a norm to divide them by.
        scale: The metric, as for :func:`railkern.soft_kmeans`.
    """

    steps, gated = 0, False

    def __init__(
        self,
        backbone: nn.Module | None = None,
        use_softmax: bool = False,
        feature_centering: Tensor | None = None,
        feature_normalization: float | None = None,
        *,
        scale: Scale = None,
    ) -> None:
        super().__init__()
        self.backbone = nn.Identity() if backbone is None else backbone
        self.use_softmax, self.feature_normalization, self.scale = (
            use_softmax,
            feature_normalization,
            scale,
        )
        self.feature_centering: Tensor | None
        self.support_features: Tensor | None
        self.support_labels: Tensor | None
        # As buffers, these follow the module between devices. A task is not part of its weights.
        self.register_buffer("feature_centering", feature_centering, persistent=False)
        self.register_buffer("support_features", None, persistent=False)
        self.register_buffer("support_labels", None, persistent=False)

    @staticmethod
    def is_transductive() -> bool:
        return False

    def compute_features(self, images: Tensor) -> Tensor:
        features = self.backbone(images).flatten(1)
        if self.feature_centering is not None:
            features = features - self.feature_centering
        if self.feature_normalization is not None:
            features = nn.functional.normalize(features, self.feature_normalization)
        return features

    def process_support_set(self, support_images: Tensor, support_labels: Tensor) -> None:
        """Keep a task's examples. Score columns follow their sorted labels."""
        self._buffers.update(
            support_features=self.compute_features(support_images), support_labels=support_labels
        )

    @property
    def prototypes(self) -> Tensor:
        features, labels = self._support()
        return soft_kmeans(features, labels, features[:0], steps=0)[1]  # type: ignore[return-value]

    def forward(self, query_images: Tensor) -> Tensor:
        """``(M, ...)`` to scores ``(M, K)``."""
        query = self.compute_features(query_images)
        result = soft_kmeans(
            *self._support(), query, steps=self.steps, scale=self.scale, gated=self.gated
        )
        return result.log_probs.exp() if self.use_softmax else result.log_probs

    def _support(self) -> tuple[Tensor, Tensor]:
        features, labels = self._buffers["support_features"], self._buffers["support_labels"]
        if features is None or labels is None:
            raise RuntimeError("call process_support_set first")
        return features, labels


class SoftKMeans(PrototypicalNetworks):
    """The same, with prototypes that the queries refine.

    ``steps`` and ``gated`` are as for :func:`railkern.soft_kmeans`. The gate is on by default,
    since a caller's queries need not be balanced.
    """

    def __init__(
        self, *args: Any, steps: int = 10, gated: bool = True, scale: Scale = 0.2, **kwargs: Any
    ) -> None:
        super().__init__(*args, scale=scale, **kwargs)
        self.steps, self.gated = steps, gated

    @staticmethod
    def is_transductive() -> bool:
        return True


class PrototypicalClassifier(nn.Module):
    """Works where learn2learn's does: on features, through ``fit_``.

    Args:
        support: Features ``(N, D)`` to fit at once, with their ``labels``.
        distance: ``"euclidean"`` scores by minus the squared distance, less a constant for each
            query, and ``"cosine"`` by the cosine.
        normalize: Bring prototypes and queries to unit length.
    """

    prototypes: Tensor | None

    def __init__(
        self,
        support: Tensor | None = None,
        labels: Tensor | None = None,
        distance: Literal["euclidean", "cosine"] = "euclidean",
        normalize: bool = False,
    ) -> None:
        super().__init__()
        if distance not in ("euclidean", "cosine"):
            raise ValueError(f"distance must be 'euclidean' or 'cosine', got {distance!r}")
        self.distance, self.normalize = distance, normalize
        self.register_buffer("prototypes", None, persistent=False)
        if support is not None and labels is not None:
            self.fit_(support, labels)

    def fit_(self, support: Tensor, labels: Tensor) -> Tensor:
        """Compute, keep and return the prototypes ``(K, D)``, in the order of the sorted labels."""
        support = support.flatten(1)
        prototypes = soft_kmeans(support, labels, support[:0], steps=0).prototypes
        assert isinstance(prototypes, Tensor)
        self.prototypes = nn.functional.normalize(prototypes) if self.normalize else prototypes
        return self.prototypes

    def forward(self, x: Tensor) -> Tensor:
        """Features ``(M, D)`` to logits ``(M, K)``."""
        if self.prototypes is None:
            raise RuntimeError("call fit_ first")
        if self.distance == "cosine":
            return 1 - scaled_distance(x.flatten(1), self.prototypes) / 2
        if self.normalize:
            return -scaled_distance(x.flatten(1), self.prototypes)
        count = len(self.prototypes)
        labels = torch.arange(count, device=x.device)
        return soft_kmeans(
            self.prototypes, labels, x.flatten(1), steps=0, num_classes=count
        ).log_probs
