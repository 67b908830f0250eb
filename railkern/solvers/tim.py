"""Transductive information maximisation."""

from railkern.solvers.adam import fine_tuning
from railkern.solvers.solving import Method, Solver


@Solver
def tim(
    *,
    fine_tuning_steps: int = 50,
    fine_tuning_lr: float = 1e-4,
    cross_entropy_weight: float = 1.0,
    marginal_entropy_weight: float = 1.0,
    conditional_entropy_weight: float = 0.1,
    temperature: float = 10.0,
) -> Method:
    """TIM (Boudiaf et al., 2020): cosines with prototypes that Adam has tuned on all the rows.

    Args:
        cross_entropy_weight: Of the fit to the support's labels.
        marginal_entropy_weight: Of the reward for sharing the queries evenly among the classes.
        conditional_entropy_weight: Of the reward for a confident prediction on each query.
        temperature: The factor on the cosines, within the loss.
    """
    return fine_tuning(
        fine_tuning_steps,
        fine_tuning_lr,
        temperature,
        cross_entropy=cross_entropy_weight,
        marginal_entropy=marginal_entropy_weight,
        conditional_entropy=conditional_entropy_weight,
    )
