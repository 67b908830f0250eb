"""What every few-shot model offers."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from railkern.ops.soft_kmeans import SoftKMeansResult, soft_kmeans
from railkern.ops.soft_kmeans.metric import Scale


class FewShotModel(nn.Module):
    """An embedding of windows, followed by soft k-means.

    Embedding is apart from classifying so that a window in many episodes is embedded once.
    """

    scale: Scale
    train_steps = 1
    test_steps = 10

    @property
    def usual_steps(self) -> int:
        return self.train_steps if self.training else self.test_steps

    def clean(self, x: Tensor) -> Tensor:
        """Windows ``(B, C, L)`` to the first path's features ``(B, D)``, which are never random."""
        raise NotImplementedError

    def embed(self, x: Tensor) -> list[Tensor]:
        """Windows ``(B, C, L)`` to features ``(B, D)`` for each path."""
        return [self.clean(x)]

    def features_of(self, paths: Sequence[Tensor]) -> Tensor:
        """What a loss over all training classes reads: ``(paths * B, D)``, a path at a time."""
        return torch.cat(list(paths))

    def classify(
        self,
        support: Sequence[Tensor],
        labels: Tensor,
        query: Sequence[Tensor],
        *,
        steps: int | None = None,
        num_classes: int | None = None,
    ) -> SoftKMeansResult:
        """:func:`railkern.soft_kmeans` on embedded episodes, under this model's metric.

        In eval mode it is gated, since real queries are often all of one class.
        """
        steps = self.usual_steps if steps is None else steps
        return soft_kmeans(
            support,
            labels,
            query,
            steps=steps,
            scale=self.scale,
            num_classes=num_classes,
            gated=not self.training,
        )

    def forward(
        self,
        support: Tensor,
        labels: Tensor,
        query: Tensor,
        *,
        steps: int | None = None,
        num_classes: int | None = None,
    ) -> SoftKMeansResult:
        """Classify queries ``(M, C, L)`` from support ``(N, C, L)`` and its labels ``(N,)``."""
        if support.shape[1:] != query.shape[1:]:
            raise ValueError(
                "support and query must hold windows of one shape, "
                f"got {tuple(support.shape)} and {tuple(query.shape)}"
            )
        paths, count = self.embed(torch.cat([support, query])), len(support)
        return self.classify(
            [path[:count] for path in paths],
            labels,
            [path[count:] for path in paths],
            steps=steps,
            num_classes=num_classes,
        )
