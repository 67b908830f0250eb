"""Track irregularity: vertical, alignment and cross level, for wavelengths of 2 to 200 m."""

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.typing import NDArray

from railkern.data.simulator.bodies import Array

LOWEST, HIGHEST = 0.005, 0.5  # cycles a metre

# From each frequency on, the density is A / f^n, in mm^2 per cycle/m.
_BALLASTLESS = (
    (
        (0.005, 1.0544e-5, 3.3891),
        (0.0187, 3.5588e-3, 1.9271),
        (0.0474, 1.9784e-2, 1.3643),
        (0.1533, 3.9488e-4, 3.4516),
    ),
    ((0.005, 3.9513e-3, 1.8670), (0.0450, 1.1047e-2, 1.5354), (0.1234, 7.5633e-4, 2.8171)),
    ((0.005, 3.6148e-3, 1.7278), (0.0258, 4.3685e-2, 1.0461), (0.1163, 4.5867e-3, 2.0939)),
)


def _chinese(f: Array) -> Array:
    densities = []
    for pieces in _BALLASTLESS:
        starts, a, n = np.transpose(pieces)
        piece = np.searchsorted(starts, f, side="right") - 1
        densities.append(1e-6 * a[piece] / f ** n[piece])
    return np.stack(densities)


def _german(vertical: float, alignment: float, f: Array) -> Array:
    w2 = (2 * np.pi * f) ** 2
    shape = 2 * np.pi * 0.8246**2 / ((w2 + 0.0206**2) * (w2 + 0.8246**2))
    # The standard gives an angle, over half the gauge squared; the rails differ by the gauge.
    cross_level = 4 * vertical * w2 / (w2 + 0.438**2)
    return np.stack([vertical * shape, alignment * shape, cross_level * shape])


# One-sided densities (3, F), in m^2 per cycle/m.
SPECTRA: dict[str, Callable[[Array], Array]] = {
    "chinese": _chinese,
    "german-low": partial(_german, 4.032e-7, 2.119e-7),
    "german-high": partial(_german, 1.08e-6, 6.125e-7),
}


def draw_track(
    name: str, metres: float, rng: np.random.Generator
) -> tuple[NDArray[np.int64], NDArray[np.complex128]]:
    """A Gaussian track that repeats after ``metres``.

    Returns:
        The harmonics ``(F,)`` that it holds, and their amplitudes ``(3, F)`` in metres: the track
        is twice the real part of their sum.
    """
    if name not in SPECTRA:
        raise ValueError(f"track must be one of {', '.join(SPECTRA)}, got {name!r}")
    harmonics = np.arange(int(LOWEST * metres) + 1, int(HIGHEST * metres) + 1)
    real, imaginary = rng.normal(size=(2, 3, len(harmonics)))
    return harmonics, (real + 1j * imaginary) * np.sqrt(
        SPECTRA[name](harmonics / metres) / metres
    ) / 2
