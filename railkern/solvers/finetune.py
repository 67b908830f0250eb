"""Fine-tuning on the support alone."""

from railkern.solvers.adam import fine_tuning
from railkern.solvers.solving import Method, Solver


@Solver
def finetune(
    *, fine_tuning_steps: int = 200, fine_tuning_lr: float = 1e-4, temperature: float = 1.0
) -> Method:
    """Finetune (Chen et al., 2019): cosines with prototypes that Adam has fitted to the support.

    Args:
        temperature: The factor on the cosines, within the loss.
    """
    return fine_tuning(fine_tuning_steps, fine_tuning_lr, temperature)
