"""Few-shot models that solve an episode by other means than soft k-means."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from railkern.checks import check_choice
from railkern.models.few_shot import FewShotModel
from railkern.ops.soft_kmeans import SoftKMeansResult
from railkern.solvers import SOLVERS


class Solver(FewShotModel):
    """Has one path and no prototypes. The episodes of a batch share their labels ``(N,)``."""

    def logits(self, support: Tensor, targets: Tensor, query: Tensor, steps: int) -> Tensor:
        """Episodes ``(E, N, D)`` and ``(E, M, D)``, and one-hot ``(N, K)``, to ``(E, M, K)``."""
        raise NotImplementedError

    def classify(
        self,
        support: Sequence[Tensor],
        labels: Tensor,
        query: Sequence[Tensor],
        *,
        steps: int | None = None,
        num_classes: int | None = None,
    ) -> SoftKMeansResult:
        (known,), (unknown,) = support, query
        if labels.shape != known.shape[-2:-1]:
            raise ValueError(
                f"labels must have one entry for each row of support {tuple(known.shape)}, "
                f"got shape {tuple(labels.shape)}"
            )
        if num_classes is None:
            classes, labels = labels.unique(return_inverse=True)
        else:
            classes = torch.arange(num_classes, device=labels.device)
        targets = nn.functional.one_hot(labels, len(classes)).to(known.dtype)
        known, flat = (x.reshape(-1, *x.shape[-2:]) for x in (known, unknown))
        logits = self.logits(known, targets, flat, self.usual_steps if steps is None else steps)
        log_probs = logits.log_softmax(-1).view(*unknown.shape[:-1], len(classes))
        return SoftKMeansResult(log_probs, [], classes, [log_probs])


class WithSolver(FewShotModel):
    """Another model's clean features, at unit length, under one of ``railkern.solvers``."""

    test_steps = 0

    def __init__(self, model: FewShotModel, name: str) -> None:
        super().__init__()
        self.model, self._solve = model, SOLVERS[check_choice("solver", name, SOLVERS)]

    def clean(self, x: Tensor) -> Tensor:
        return nn.functional.normalize(self.model.clean(x))

    def _cluster(self, *episodes: Any, steps: int | None = None, **rest: Any) -> SoftKMeansResult:
        (rest["bank"],) = rest["bank"]
        scores = self._solve(*episodes, **rest)
        return SoftKMeansResult(scores, [], torch.arange(scores.shape[-1]), [scores])
