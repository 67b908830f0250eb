from typing import Any

from torch import Tensor

from railkern.ops.training_unit.reference import training_unit


def inference_unit(*args: Any) -> Tensor:
    return training_unit(*args)[0]
