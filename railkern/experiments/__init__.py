"""The papers' tables and figures, and the harder tests that the field sets."""

from collections.abc import Callable
from pathlib import Path

from railkern.experiments import field, figures, spi_mcl, synchrony
from railkern.experiments.study import SIZES, Study

# Each writes its files into the study's folder, and returns their paths.
EXPERIMENTS: dict[str, Callable[[Study], list[Path]]] = {
    "methods": spi_mcl.methods,
    "ablations": spi_mcl.ablations,
    "ways": spi_mcl.ways,
    "perturbed-signal": figures.perturbed_signal,
    "perturbation-energy": figures.perturbation_energy,
    "groupings": synchrony.groupings,
    "training-curves": synchrony.training_curves,
    "synchrony-maps": figures.synchrony_maps,
    "local-synchrony": figures.local_synchrony,
    "field": field.protocols,
}

__all__ = ["EXPERIMENTS", "SIZES", "Study"]
