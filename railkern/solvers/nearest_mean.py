"""The nearest class mean."""

from torch import Tensor

from railkern.ops.native import kernels
from railkern.solvers.geometry import cosines, distances
from railkern.solvers.solving import Episodes, Method, Solver


def reference(episodes: Episodes, is_cosine: bool) -> tuple[Tensor, Tensor]:
    query, prototypes = episodes.query, episodes.prototypes()
    return cosines(query, prototypes) if is_cosine else -distances(query, prototypes), prototypes


@Solver
def simple_shot() -> Method:
    """SimpleShot (Wang et al., 2019): the cosine with each class's mean."""
    return Method(reference, kernels.nearest_mean, (True,))


@Solver
def prototypical_networks() -> Method:
    """Prototypical networks (Snell et al., 2017): minus the distance to each class's mean."""
    return Method(reference, kernels.nearest_mean, (False,))
