"""One folder an op: the public function and its registration, beside a plain reference."""

# Importing any op registers all of them, so that torch.ops.railkern is never partly filled.
from railkern.ops import (  # noqa: F401
    analytic_signal,
    batch_norm,
    convolution,
    envelope_spectrum,
    filter_bank,
    group_convolution,
    inference_unit,
    lagged_dots,
    log_spectrum,
    scaled_distance,
    sensor_perturb,
    soft_kmeans,
    synchrony,
    training_unit,
    window_statistics,
)
