"""Fine-tuning that also makes the queries' predictions confident."""

from railkern.solvers.adam import fine_tuning
from railkern.solvers.solving import Method, Solver


@Solver
def transductive_finetuning(
    *, fine_tuning_steps: int = 25, fine_tuning_lr: float = 5e-5, temperature: float = 1.0
) -> Method:
    """Transductive fine-tuning (Dhillon et al., 2020): minus the distance to tuned prototypes.

    Adam lowers the support's cross-entropy, and the entropy of each query's prediction.

    Args:
        temperature: The factor on the distances, within the loss.
    """
    return fine_tuning(
        fine_tuning_steps, fine_tuning_lr, temperature, conditional_entropy=1.0, is_cosine=False
    )
