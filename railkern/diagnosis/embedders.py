"""What turns windows into the profile of a recording."""

import math

import torch
from torch import Tensor, nn

from railkern.models import TrainedModel
from railkern.nn import LogSpectrum, Standardize


class SpectrumEmbedder(nn.Module):
    """The untrained default: the mean log spectrum, with its narrow lines blurred.

    Lines move with speed and load, while the broad resonances that a fault excites stay put.
    So a median filter keeps the resonances, and strong lines come back wider and weaker.
    """

    LINE_WEIGHT, LEAST_LINE = 0.5, 1.2  # a line counts by how far it passes 1.2 nepers, or 10 dB
    MOST_DECIBELS = 6.0  # a larger root-mean-square difference is no match, however few the classes

    def __init__(self, channels: int, window: int) -> None:
        super().__init__()
        self.standardize, self.spectrum = Standardize(channels), LogSpectrum()
        self.shape, self.reach = (channels, window // 2 + 1), max(window // 256, 1)
        self.largest_limit = (
            self.MOST_DECIBELS * math.log(10) / 20 * math.sqrt(math.prod(self.shape))
        )

    def forward(self, windows: Tensor) -> Tensor:
        """``(B, C, L)`` to ``(B, D)``."""
        return self.spectrum(self.standardize(windows)).flatten(1)

    def profile(self, means: Tensor) -> Tensor:
        """From mean embeddings ``(N, D)`` to what is compared, ``(N, C, bins)``."""
        spectra = means.unflatten(1, self.shape)
        padded = nn.functional.pad(spectra, (self.reach, self.reach), "replicate")
        broad = padded.unfold(-1, 2 * self.reach + 1, 1).median(-1).values
        lines = (spectra - broad - self.LEAST_LINE).relu()
        widened = nn.functional.max_pool1d(lines, 2 * self.reach + 1, 1, self.reach)
        return broad + self.LINE_WEIGHT * widened

    def evidence(
        self, windows: Tensor, profile: Tensor, nearest: Tensor, rival: Tensor | None
    ) -> Tensor:
        """``(C,)``: how far each channel favours ``nearest`` over ``rival``, or departs from it."""
        gap = (profile - nearest).square()
        margin = gap if rival is None else (profile - rival).square() - gap
        return margin.sum(-1).clamp_min(0)


class ModelEmbedder(nn.Module):
    """A trained model's clean path, at unit length."""

    largest_limit = math.inf

    def __init__(self, model: TrainedModel) -> None:
        super().__init__()
        self.network = model.few_shot.eval()

    def forward(self, windows: Tensor) -> Tensor:
        device = next(self.network.parameters()).device
        return nn.functional.normalize(self.network.clean(windows.to(device))).cpu()

    def profile(self, means: Tensor) -> Tensor:
        return means[:, None]

    @torch.inference_mode(False)
    @torch.enable_grad()
    def evidence(
        self, windows: Tensor, profile: Tensor, nearest: Tensor, rival: Tensor | None
    ) -> Tensor:
        """A network mixes channels, so this is the verdict's sensitivity to each one."""
        windows = windows.clone().requires_grad_()
        direction = profile - nearest if rival is None else nearest - rival
        (slope,) = torch.autograd.grad((self(windows) @ direction[0]).sum(), windows)
        return (slope.square().sum(-1) * windows.detach().var(-1)).sum(0)
