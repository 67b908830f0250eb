"""The learned scale g, in the form that the kernels fuse."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import linear

# How the op measures distance. The values are shared with csrc/kernels.h.
EUCLIDEAN, FIXED, INSTANCE, PAIR = range(4)


class ScaleWeights(NamedTuple):
    """g = exp(alpha) * sigmoid(MLP(input)) + exp(beta), with H hidden ReLU units."""

    hidden_weight: Tensor  # (H, D), or (H, 2 D) for a query beside a prototype
    hidden_bias: Tensor  # (H,)
    output_weight: Tensor  # (H,)
    output_bias: Tensor  # ()
    alpha: Tensor  # ()
    beta: Tensor  # ()

    def of_instances(self, x: Tensor) -> Tensor:
        """``(..., D)`` to ``(...)``."""
        return self._from_hidden(linear(x, self.hidden_weight, self.hidden_bias))

    def of_pairs(self, query: Tensor, prototypes: Tensor) -> Tensor:
        """``(..., M, D)`` and ``(..., K, D)`` to ``(..., M, K)``."""
        for_query, for_prototype = self.hidden_weight.chunk(2, dim=1)
        left, right = linear(query, for_query, self.hidden_bias), linear(prototypes, for_prototype)
        return self._from_hidden(left[..., :, None, :] + right[..., None, :, :])

    def _from_hidden(self, hidden: Tensor) -> Tensor:
        gate = torch.sigmoid(hidden.relu() @ self.output_weight + self.output_bias)
        return self.alpha.exp() * gate + self.beta.exp()
