from railkern.ops.synchrony.triton.backward import backward
from railkern.ops.synchrony.triton.forward import forward

__all__ = ["backward", "forward"]
