from torch import Tensor

from railkern.ops.gpu.windows import is_window, sample_signals
from railkern.ops.guard import Draw, Route
from railkern.ops.synchrony.triton.backward import backward
from railkern.ops.synchrony.triton.forward import forward

__all__ = ["backward", "forward", "route_of", "sample"]


def route_of(x: Tensor, weight: float, locking: bool) -> Route:
    # The envelope and the phase have kernels of their own, and every mix of them shares one.
    return x.dtype, is_window(x), weight if weight in (0, 1) else 0.5, locking


def sample(
    draw: Draw, as_windows: bool = True, weight: float = 0.5, locking: bool = False
) -> tuple[Tensor, float, bool]:
    return sample_signals(draw, as_windows), weight, locking
