"""The fixed, fitted layers that a model starts with."""

from torch import Tensor, nn

from railkern.nn import Standardize, Whiten

_WINDOWS_TO_WHITEN = 800


def normalizer(channels: int, lags: int, examples: Tensor | None) -> nn.Sequential:
    """Standardises, and with ``lags`` whitens too. Fitted to any ``examples`` ``(B, C, L)``."""
    standardize = Standardize(channels)
    if examples is not None:
        standardize.fit(examples)
    if lags == 0:
        return nn.Sequential(standardize)
    whiten = Whiten(channels, lags)
    if examples is not None:
        whiten.fit(standardize(examples[:: -(-len(examples) // _WINDOWS_TO_WHITEN)]))
    return nn.Sequential(standardize, whiten)
