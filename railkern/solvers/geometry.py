"""What the references share. Rows are ``(..., R, D)``, and prototypes ``(..., K, D)``."""

import torch
from torch import Tensor
from torch.nn.functional import normalize


def cosines(rows: Tensor, prototypes: Tensor) -> Tensor:
    return normalize(rows, dim=-1) @ normalize(prototypes, dim=-1).mT


def squared_distances(rows: Tensor, prototypes: Tensor) -> Tensor:
    """From a matrix product, about the prototypes' mean so that an offset costs no digits."""
    centre = prototypes.detach().mean(-2, keepdim=True)
    rows, prototypes = rows - centre, prototypes - centre
    lengths = rows.square().sum(-1)[..., None] + prototypes.square().sum(-1)[..., None, :]
    return torch.sub(lengths, rows @ prototypes.mT, alpha=2).clamp_min(0)


def distances(rows: Tensor, prototypes: Tensor) -> Tensor:
    return squared_distances(rows, prototypes).clamp_min(1e-30).sqrt()


def weighted_means(weights: Tensor, rows: Tensor) -> Tensor:
    """A prototype for each column of the weights ``(..., R, K)``."""
    return weights.mT @ rows / weights.sum(-2)[..., None]


def is_settled(is_done: Tensor) -> bool:
    """Whether a loop may end. Only the CPU can tell without making the host wait."""
    is_plain = type(is_done) is Tensor and torch.func.debug_unwrap(is_done) is is_done
    return is_plain and is_done.is_cpu and not torch.compiler.is_compiling() and bool(is_done.all())
