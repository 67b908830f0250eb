"""Classifiers that fit where other libraries' do, one file a library."""

from typing import Any

from railkern.adapters.easyfsl import (
    BDCSPN,
    PTMAP,
    TIM,
    FewShotClassifier,
    Finetune,
    LaplacianShot,
    PrototypicalNetworks,
    SimpleShot,
    SoftKMeans,
    TransductiveFinetuning,
)
from railkern.adapters.learn2learn import PrototypicalClassifier

__all__ = [
    "BDCSPN",
    "PTMAP",
    "TIM",
    "FewShotClassifier",
    "Finetune",
    "LaplacianShot",
    "PrototypicalClassifier",
    "PrototypicalNetworks",
    "SimpleShot",
    "SoftKMeans",
    "TransductiveFinetuning",
]


def __getattr__(name: str) -> Any:
    """scikit-learn is an extra, so its estimator waits for its first use."""
    if name != "VibrationClassifier":
        raise AttributeError(f"module 'railkern.adapters' has no attribute {name!r}")
    try:
        from railkern.adapters.sklearn import VibrationClassifier
    except ModuleNotFoundError as error:
        raise ImportError(
            f"{name} needs scikit-learn: install railkern's extra [sklearn]"
        ) from error
    return VibrationClassifier
