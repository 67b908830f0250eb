"""Classifiers with the interface of easyfsl's ``FewShotClassifier``. They do not need easyfsl."""

from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from railkern import solvers
from railkern.adapters.prototypes import class_columns, class_means, unit_rows
from railkern.checks import describe
from railkern.ops.arguments import cast, precision
from railkern.ops.soft_kmeans import soft_kmeans
from railkern.ops.soft_kmeans.metric import Scale
from railkern.solvers.pt_map import power_transform
from railkern.solvers.solving import Method, Solver, Task


class FewShotClassifier(nn.Module):
    """What all of these share. Any other keyword is a setting of the solver, and an attribute.

    Args:
        backbone: Maps a batch of images or signals to features, which are flattened to ``(N, D)``.
        use_softmax: Return the softmax of the scores, if they are not probabilities already.
        feature_centering: ``(D,)`` or one value, subtracted from the features. A ``Parameter``
            is trained and saved with the module.
        feature_normalization: The order of a norm to divide the features by.
    """

    solver: ClassVar[Solver]
    _is_transductive = _moves_prototypes = True
    _freezes_backbone = _gives_probabilities = False
    feature_centering: Tensor | None
    support_features: Tensor
    support_labels: Tensor
    _columns: tuple[Tensor, int]
    _prototypes: Tensor | None

    def __init__(
        self,
        backbone: nn.Module | None = None,
        use_softmax: bool = False,
        feature_centering: Tensor | None = None,
        feature_normalization: float | None = None,
        **settings: Any,
    ) -> None:
        super().__init__()
        self.solver.method(**settings)  # which checks them
        vars(self).update(self.solver.defaults | settings)
        self.backbone = nn.Identity() if backbone is None else backbone
        if self._freezes_backbone:
            self.backbone.requires_grad_(False)
        self.use_softmax = use_softmax
        self.feature_normalization = feature_normalization
        if isinstance(feature_centering, nn.Parameter):
            self.feature_centering = feature_centering
        elif isinstance(feature_centering, Tensor | None):
            self.register_buffer("feature_centering", feature_centering, persistent=False)
        else:
            raise TypeError(
                f"feature_centering must be a tensor, got {describe(feature_centering)}"
            )
        # Not buffers, or DistributedDataParallel would give every rank the first one's task.
        self.support_features = self.support_labels = self._prototypes = torch.empty(0)

    @classmethod
    def is_transductive(cls) -> bool:
        return cls._is_transductive

    @property
    def prototypes(self) -> Tensor:
        """``(K, D)``. As in easyfsl, ``forward`` goes on from where the last call moved them."""
        if self._prototypes is None:
            self._prototypes = class_means(self.support_features, self.support_labels)
        return self._prototypes

    @prototypes.setter
    def prototypes(self, value: Tensor) -> None:
        self._prototypes = value

    def compute_features(self, images: Tensor) -> Tensor:
        """``(N, ...)`` to centred and normalised features ``(N, D)``."""
        features, centre = self.backbone(images), self.feature_centering
        if features.ndim != 2:
            features = features.flatten(1)
        if centre is not None and centre.numel() not in (1, features.shape[1]):
            raise ValueError(
                f"feature_centering must have one entry for each of {features.shape[1]} "
                f"features, got shape {tuple(centre.shape)}"
            )
        if self.feature_normalization == 2:
            return unit_rows(features, centre)
        if centre is not None:
            features = features - centre.flatten()
        if self.feature_normalization is not None:
            features = nn.functional.normalize(features, self.feature_normalization)
        return features

    def process_support_set(self, support_images: Tensor, support_labels: Tensor) -> None:
        """Keep a task's examples ``(N, ...)``. Scores follow their sorted labels ``(N,)``."""
        features = self.compute_features(support_images)
        if self.feature_normalization is None:
            features = features.clone()  # it may be the caller's own memory
        columns = class_columns(support_labels, features.device)
        if columns[0].shape[0] != features.shape[0]:
            raise ValueError(
                f"labels must have one entry for each row of support, which has "
                f"{features.shape[0]}, got shape {tuple(support_labels.shape)}"
            )
        # A module's own way of setting attributes would take longer than a small episode does.
        vars(self).update(
            support_features=features,
            support_labels=support_labels,
            _columns=columns,
            _prototypes=None,
        )

    def forward(self, query_images: Tensor) -> Tensor:
        """``(M, ...)`` to scores ``(M, K)``."""
        if self.support_features.ndim != 2:
            raise RuntimeError("call process_support_set first")
        query = self.compute_features(query_images)
        if query.shape[1] != self.support_features.shape[1]:
            raise ValueError(
                f"queries must have the support's {self.support_features.shape[1]} features, "
                f"got {query.shape[1]}"
            )
        compute, result = precision(query)
        query, (labels, classes), start = cast(query, compute), self._columns, self._prototypes
        support = self.support_features
        if (support.dtype, support.device) != (compute, query.device):
            support, labels = support.to(query), labels.to(query.device)
        start = None if start is None else start.to(query)
        scores = self._scores(Task(support, labels, query, classes, None, start))
        if self.use_softmax and not self._gives_probabilities:
            scores = (vars(self).get("temperature", 1) * scores).softmax(-1)
        return cast(scores, result)

    def _scores(self, task: Task) -> Tensor:
        scores, moved = self._method().solve(task, self._moves_prototypes)
        if self._moves_prototypes:
            vars(self)["_prototypes"] = moved
        return scores

    def _method(self, **changes: Any) -> Method:
        settings = {name: vars(self)[name] for name in self.solver.defaults}
        return self.solver.method(**settings | changes)


class PrototypicalNetworks(FewShotClassifier):
    """:func:`~railkern.solvers.prototypical_networks` as a module.

    Args:
        scale: Another metric, as for :func:`railkern.soft_kmeans`. The scores are then log
            probabilities.
    """

    solver = solvers.prototypical_networks
    _is_transductive = _moves_prototypes = False
    steps, gated = 0, False

    def __init__(self, *args: Any, scale: Scale = None, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.scale = scale

    def _scores(self, task: Task) -> Tensor:
        if self.scale is None and not self._is_transductive:
            return super()._scores(task)
        settings: dict[str, Any] = {"steps": self.steps, "scale": self.scale, "gated": self.gated}
        return soft_kmeans(*task[:3], num_classes=task.classes, **settings).log_probs


class SoftKMeans(PrototypicalNetworks):
    """The same, with prototypes that the queries refine. Scores are log probabilities.

    ``steps`` and ``gated`` are as for :func:`railkern.soft_kmeans`. The gate is on by default,
    since a caller's queries need not be balanced.
    """

    _is_transductive = True

    def __init__(
        self, *args: Any, steps: int = 10, gated: bool = True, scale: Scale = 0.2, **kwargs: Any
    ) -> None:
        super().__init__(*args, scale=scale, **kwargs)
        self.steps, self.gated = steps, gated


class SimpleShot(FewShotClassifier):
    """:func:`~railkern.solvers.simple_shot` as a module."""

    solver = solvers.simple_shot
    _is_transductive = _moves_prototypes = False


class BDCSPN(FewShotClassifier):
    """:func:`~railkern.solvers.bd_cspn` as a module."""

    solver = solvers.bd_cspn


class LaplacianShot(FewShotClassifier):
    """:func:`~railkern.solvers.laplacian_shot` as a module."""

    solver, _gives_probabilities = solvers.laplacian_shot, True


class PTMAP(FewShotClassifier):
    """:func:`~railkern.solvers.pt_map` as a module. Its features include the power transform."""

    solver, _gives_probabilities = solvers.pt_map, True
    power_factor: float | None

    def compute_features(self, images: Tensor) -> Tensor:
        features, power = super().compute_features(images), self.power_factor
        return features if power is None else power_transform(features, power)

    def _method(self, **changes: Any) -> Method:
        return super()._method(power_factor=None)


class Finetune(FewShotClassifier):
    """:func:`~railkern.solvers.finetune` as a module. It freezes the backbone."""

    solver, _freezes_backbone, _is_transductive = solvers.finetune, True, False


class TransductiveFinetuning(FewShotClassifier):
    """:func:`~railkern.solvers.transductive_finetuning` as a module. It freezes the backbone."""

    solver, _freezes_backbone = solvers.transductive_finetuning, True


class TIM(FewShotClassifier):
    """:func:`~railkern.solvers.tim` as a module. It freezes the backbone."""

    solver, _freezes_backbone = solvers.tim, True
