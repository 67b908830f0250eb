"""Fused PyTorch ops for few-shot fault diagnosis from multichannel vibration."""

from railkern import nn
from railkern.ops.analytic_signal import analytic_signal
from railkern.ops.backends import backend
from railkern.ops.scaled_distance import scaled_distance
from railkern.ops.sensor_perturb import sensor_perturb
from railkern.ops.soft_kmeans import SoftKMeansResult, soft_kmeans
from railkern.ops.synchrony import synchrony

__version__ = "0.1.0"

__all__ = [
    "SoftKMeansResult",
    "analytic_signal",
    "backend",
    "nn",
    "scaled_distance",
    "sensor_perturb",
    "soft_kmeans",
    "synchrony",
]
