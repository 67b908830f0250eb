import torch
from torch import Tensor

from railkern.ops.rows import centre, polar, spread
from railkern.ops.sensor_perturb.philox import normal_like

BIN_STREAM, NOISE_STREAM, WINDOW_STREAM = range(3)


def sensor_perturb(
    x: Tensor, seed: Tensor, threshold: float, strength: float, noise: float
) -> Tensor:
    length = x.shape[-1]
    if length == 1 or x.numel() == 0:
        return x.clone()
    rows, size = centre(x)

    amplitude, phasor = polar(torch.fft.rfft(rows)[..., 1:])
    selected = (amplitude >= threshold * amplitude.amax(-1, keepdim=True)) & (amplitude > 0)
    step = strength * spread(amplitude) * normal_like(amplitude, seed, BIN_STREAM)
    change = torch.where(selected, torch.maximum(step, -amplitude), 0)[..., None] * phasor

    # Adding the change to x, not rebuilding x, rounds a large offset only once.
    with_bin_0 = torch.nn.functional.pad(change, (0, 0, 1, 0))
    ripple = torch.fft.irfft(torch.view_as_complex(with_bin_0), length)
    hiss = noise * spread(rows) * normal_like(rows, seed, NOISE_STREAM)
    return x + size * (ripple + hiss)
