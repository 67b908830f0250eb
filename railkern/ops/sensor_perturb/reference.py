import torch
from torch import Tensor

from railkern.ops.rows import centre, spread
from railkern.ops.sensor_perturb.philox import normal_like

BIN_STREAM, NOISE_STREAM = 0, 1


def sensor_perturb(
    x: Tensor, seed: Tensor, threshold: float, strength: float, noise: float
) -> Tensor:
    length = x.shape[-1]
    if length == 1 or x.numel() == 0:
        return x.clone()
    rows, size = centre(x)

    spectrum = torch.fft.rfft(rows)[..., 1:]
    amplitude = spectrum.abs()
    selected = (amplitude >= threshold * amplitude.amax(-1, keepdim=True)) & (amplitude > 0)
    step = strength * spread(amplitude) * normal_like(amplitude, seed, BIN_STREAM)
    change = torch.where(selected, torch.maximum(step, -amplitude), 0) * spectrum.sgn()

    # Adding the change to x, not rebuilding x, rounds a large offset only once.
    ripple = torch.fft.irfft(torch.nn.functional.pad(change, (1, 0)), length)
    hiss = noise * spread(rows) * normal_like(rows, seed, NOISE_STREAM)
    return x + size * (ripple + hiss)
