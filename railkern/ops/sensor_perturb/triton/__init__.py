from typing import Any

import torch

from railkern.ops.gpu.windows import route_of, sample_signals
from railkern.ops.guard import Draw
from railkern.ops.sensor_perturb.triton.backward import backward
from railkern.ops.sensor_perturb.triton.forward import forward

__all__ = ["backward", "forward", "route_of", "sample"]


def sample(draw: Draw, as_windows: bool = True) -> tuple[Any, ...]:
    seed, threshold, strength, noise = torch.tensor(1), 0.5, 1.0, 0.1
    return sample_signals(draw, as_windows), seed, threshold, strength, noise
