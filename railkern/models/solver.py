"""Few-shot models that solve an episode by other means than soft k-means."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from railkern.models.few_shot import FewShotModel
from railkern.ops.soft_kmeans import SoftKMeansResult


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
