import torch
from torch import Tensor
from torch.nn.functional import avg_pool1d, max_pool1d, pad

from railkern.ops.log_spectrum.reference import sine_tapers
from railkern.ops.rows import centre

SAMPLES_PER_LINE = 16
REACH = 30  # bins on either side, over which a line stands
NOISE_HEIGHT = 0.29  # the log of a noise bin's root mean square, over its mean log
TINY = 1e-20  # keeps a dead channel's values and gradients finite


def envelope_spectrum(x: Tensor) -> Tensor:
    """In float64 where the device has it, since faint bins and lines count as loud ones do."""
    length, count = x.shape[-1], x.shape[-1] // SAMPLES_PER_LINE
    if x.numel() == 0:
        return x[..., 0, :count].clone()
    dtype, x = x.dtype, x if x.device.type == "mps" else x.double()
    spectrum = torch.view_as_real(torch.fft.rfft(centre(x)[0]))[..., 1:, :]
    phases = spectrum * (spectrum.square().sum(-1, keepdim=True) + TINY).rsqrt()
    one_sided = pad(phases, (0, 0, 0, length - length // 2))
    envelope = torch.fft.ifft(torch.view_as_complex(one_sided)).abs()
    taper = sine_tapers(length, 1, x.device)[0].to(x.dtype)
    lines = torch.fft.rfft(taper * (envelope - envelope.mean(-1, keepdim=True))).abs()

    logs = (lines[..., 1 : 1 + count] + TINY).log().to(dtype).reshape(-1, x.shape[-2], count)
    around = avg_pool1d(logs, 2 * REACH + 1, 1, REACH, count_include_pad=False)
    heights = (logs - around - NOISE_HEIGHT).relu().amax(-2, keepdim=True)
    # A line may move by a bin with the speed.
    return max_pool1d(heights, 3, 1, 1).reshape(*x.shape[:-2], count)
