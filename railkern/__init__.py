"""Fused PyTorch ops for few-shot fault diagnosis from multichannel vibration."""

import sys
from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

__version__ = "0.3.0"

_HOMES = {
    "Diagnoser": "diagnosis",
    "SoftKMeansResult": "ops.soft_kmeans",
    "Stream": "diagnosis",
    "TrainedModel": "models",
    "analytic_signal": "ops.analytic_signal",
    "backend": "ops.backends",
    "envelope_spectrum": "ops.envelope_spectrum",
    "evaluate": "training.scoring",
    "load": "files",
    "log_spectrum": "ops.log_spectrum",
    "monitor": "monitoring",
    "read": "data.readers",
    "scaled_distance": "ops.scaled_distance",
    "sensor_perturb": "ops.sensor_perturb",
    "soft_kmeans": "ops.soft_kmeans",
    "synchrony": "ops.synchrony",
    "train": "training.trainer",
}
__all__ = [
    "Diagnoser",
    "SoftKMeansResult",
    "Stream",
    "TrainedModel",
    "analytic_signal",
    "backend",
    "envelope_spectrum",
    "evaluate",
    "load",
    "log_spectrum",
    "monitor",
    "nn",
    "read",
    "scaled_distance",
    "sensor_perturb",
    "soft_kmeans",
    "synchrony",
    "train",
]

# Importing torch takes a second, which `railkern --help` must not wait for. So until torch is
# loaded, the ops wait for their first use. Everything above the ops always does.
if TYPE_CHECKING or "torch" in sys.modules:
    import railkern.nn as nn
    from railkern.ops.analytic_signal import analytic_signal
    from railkern.ops.backends import backend
    from railkern.ops.envelope_spectrum import envelope_spectrum
    from railkern.ops.log_spectrum import log_spectrum
    from railkern.ops.scaled_distance import scaled_distance
    from railkern.ops.sensor_perturb import sensor_perturb
    from railkern.ops.soft_kmeans import SoftKMeansResult, soft_kmeans
    from railkern.ops.synchrony import synchrony

if TYPE_CHECKING:
    from railkern.data.readers import read
    from railkern.diagnosis import Diagnoser, Stream
    from railkern.files import load
    from railkern.models import TrainedModel
    from railkern.monitoring import monitor
    from railkern.training.scoring import evaluate
    from railkern.training.trainer import train
else:

    def __getattr__(name: str) -> Any:
        if name in _HOMES:
            globals()[name] = getattr(import_module(f"railkern.{_HOMES[name]}"), name)
            return globals()[name]
        if name.isidentifier() and not name.startswith("_") and find_spec(f"railkern.{name}"):
            return import_module(f"railkern.{name}")
        raise AttributeError(f"module 'railkern' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
