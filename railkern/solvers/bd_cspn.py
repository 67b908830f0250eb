"""Prototype rectification."""

import torch
from torch import Tensor

from railkern.ops.native import kernels
from railkern.solvers.geometry import cosines, weighted_means
from railkern.solvers.solving import Episodes, Method, Solver


def rectified_prototypes(episodes: Episodes) -> Tensor:
    support, members, query, _ = episodes
    # The bias between the two sets: the queries are moved onto the support's mean.
    shifted = query + (support.mean(-2, keepdim=True) - query.mean(-2, keepdim=True))
    rows = torch.cat([support, shifted], -2)
    likeness = cosines(rows, episodes.prototypes())
    # The bias within a class: each query joins the class that it is most like.
    guesses = likeness[..., support.shape[-2] :, :].argmax(-1, keepdim=True)
    guessed = guesses == torch.arange(members.shape[-1], device=query.device)
    return weighted_means(torch.cat([members, guessed], -2) * likeness.exp(), rows)


def reference(episodes: Episodes) -> tuple[Tensor, Tensor]:
    prototypes = rectified_prototypes(episodes)
    return cosines(episodes.query, prototypes), prototypes


@Solver
def bd_cspn() -> Method:
    """BD-CSPN (Liu et al., 2020): the cosine with prototypes that the queries have rectified."""
    return Method(reference, kernels.bd_cspn)
