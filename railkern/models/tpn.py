"""Transductive propagation networks (Liu and others, 2019)."""

import torch
from torch import Tensor, nn

from railkern.models.solver import Solver
from railkern.nn import InstanceScale
from railkern.ops.scaled_distance import scaled_distance


class TPN(Solver):
    """Spreads the support's labels over a graph of the whole episode, in closed form.

    The original takes a softmax of the spread scores. Here each class's are scaled to one total,
    and a query's then to probabilities, which does far better on validation classes.

    Args:
        encoder: Maps windows to ``features`` values.
        neighbours: Each example keeps its edges to so many others.
        alpha: How far labels spread, from 0 to 1.
    """

    def __init__(
        self, encoder: nn.Module, features: int, neighbours: int = 20, alpha: float = 0.99
    ) -> None:
        super().__init__()
        self.encoder, self.neighbours, self.alpha = encoder, neighbours, alpha
        self.width = InstanceScale(features)

    def clean(self, x: Tensor) -> Tensor:
        return self.encoder(x).flatten(1)

    def logits(self, support: Tensor, targets: Tensor, query: Tensor, steps: int) -> Tensor:
        nodes = torch.cat([support, query], 1)
        width, count = self.width(nodes), nodes.shape[1]
        identity = torch.eye(count, dtype=nodes.dtype, device=nodes.device)
        distances = scaled_distance(nodes, nodes, a_scale=width, b_scale=width)
        distances = distances.masked_fill(identity > 0, torch.inf)
        nearest = distances.topk(min(self.neighbours, count - 1), largest=False).indices
        linked = torch.zeros_like(distances, dtype=torch.bool).scatter(-1, nearest, True)

        # W / sqrt(row sum * column sum), in logs: far-flung examples' weights would underflow.
        log_weights = (-distances / 2).masked_fill(~(linked | linked.mT), -torch.inf)
        log_degrees = log_weights.logsumexp(-1, keepdim=True)
        spread = (log_weights - (log_degrees + log_degrees.mT) / 2).exp()
        known = nn.functional.pad(targets, (0, 0, 0, query.shape[1])).expand(len(nodes), -1, -1)
        scores = torch.linalg.solve(identity - self.alpha * spread, known)[:, len(targets) :]
        logs = scores.clamp_min(1e-20).log()
        return logs - logs.logsumexp(1, keepdim=True)
