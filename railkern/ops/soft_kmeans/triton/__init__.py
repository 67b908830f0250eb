from railkern.ops.soft_kmeans.triton.backward import backward
from railkern.ops.soft_kmeans.triton.forward import forward

__all__ = ["backward", "forward"]
