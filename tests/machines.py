"""Small made-up recordings."""

import torch

from railkern.data.recordings import Recording


def tones(classes=6, samples=4000, noise=0.5, first=0):
    """One two-channel recording a class, each humming at its own frequency."""
    time = torch.arange(samples)
    return [
        Recording(
            torch.sin((0.4 + 0.22 * k) * time) + noise * torch.randn(2, samples),
            1000.0,
            ("left", "right"),
            f"tone {k:02}",
            f"tone{k}.npy",
        )
        for k in range(first, first + classes)
    ]
