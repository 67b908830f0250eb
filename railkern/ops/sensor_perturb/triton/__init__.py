from railkern.ops.sensor_perturb.triton.backward import backward
from railkern.ops.sensor_perturb.triton.forward import forward

__all__ = ["backward", "forward"]
