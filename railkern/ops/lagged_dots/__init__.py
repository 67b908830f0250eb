"""Every channel's dot product with every channel a few samples earlier, on the CPU."""

from railkern.ops.fused import FusedOp, Kernels
from railkern.ops.lagged_dots import reference
from railkern.ops.native import kernels

# (B, C, L) to (lags + 1, C, C). Entry (k, i, j) sums x[b, i, t + k] * x[b, j, t] over all b, and
# over t below L - lags.
lagged_dots = FusedOp(
    "lagged_dots",
    "Tensor x, int lags",
    reference=reference.lagged_dots,
    allocate=lambda x, lags: x.new_empty(lags + 1, x.shape[1], x.shape[1]),
    cpu=Kernels(kernels.lagged_dots),
    has_triton=False,
)
