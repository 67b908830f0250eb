"""Fused PyTorch ops for few-shot fault diagnosis from multichannel vibration."""

import sys
from importlib import import_module
from typing import TYPE_CHECKING, Any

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

# Importing torch takes a second, which `railkern --help` must not wait for. So until torch is
# loaded, the names wait for their first use.
if TYPE_CHECKING or "torch" in sys.modules:
    import railkern.nn as nn
    from railkern.ops.analytic_signal import analytic_signal
    from railkern.ops.backends import backend
    from railkern.ops.scaled_distance import scaled_distance
    from railkern.ops.sensor_perturb import sensor_perturb
    from railkern.ops.soft_kmeans import SoftKMeansResult, soft_kmeans
    from railkern.ops.synchrony import synchrony
else:
    _HOMES = {"backend": "backends", "SoftKMeansResult": "soft_kmeans"}

    def __getattr__(name: str) -> Any:
        if name == "nn":
            return import_module("railkern.nn")
        if name not in __all__:
            raise AttributeError(f"module 'railkern' has no attribute {name!r}")
        globals()[name] = getattr(import_module(f"railkern.ops.{_HOMES.get(name, name)}"), name)
        return globals()[name]
