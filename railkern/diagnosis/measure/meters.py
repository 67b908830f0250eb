"""What is measured in each window. All of it adds up, so any stretch is a sum of its windows."""

from torch import Tensor, nn

from railkern.data.windows import batch_size, cut
from railkern.models import TrainedModel
from railkern.models.trained import Features, in_eval_mode
from railkern.ops.window_statistics import window_statistics
from railkern.ops.window_statistics.reference import (
    KNOCK_BANDS,
    TINY,
    channel_pairs,
    of_windows,
    pooled,
)

__all__ = ["KNOCK_BANDS", "TINY", "channel_pairs", "pooled"]

MOST_BANDS = 64

Stats = dict[str, Tensor]


class Meter(nn.Module):
    """Maps windows ``(n, C, L)`` to named tensors that each have a row for every window.

    A ``scale`` ``(C, 1)`` is each channel's usual standard deviation.
    """

    def sums(self, x: Tensor, starts: Tensor, window: int, slots: Tensor, count: int) -> Stats:
        """Over the windows of ``(C, time)`` at ``starts``, each in the row that its slot names."""
        size, sums = batch_size(4 * len(x) * window), {}
        for batch, where in zip(starts.split(size), slots.split(size), strict=True):
            for name, values in self(cut(x, batch, window)).items():
                if name not in sums:
                    sums[name] = values.new_zeros(count, *values.shape[1:])
                sums[name].index_add_(0, where, values)
        return sums

    def settled(self, means: Stats) -> Stats:
        """What takes the place of its means over a stretch."""
        return {}


class Spectra(Meter):
    """Gives ``power`` ``(n, C, bands, bins)``, its mean ``energy``, ``knocks`` and ``cross``."""

    def __init__(self, window: int, scale: Tensor) -> None:
        super().__init__()
        self.bands = min(MOST_BANDS, window // 2) // KNOCK_BANDS * KNOCK_BANDS
        self.scale = scale

    def forward(self, windows: Tensor) -> Stats:
        return self._named(*of_windows(windows, self.scale, self.bands))

    def sums(self, x: Tensor, starts: Tensor, window: int, slots: Tensor, count: int) -> Stats:
        found = window_statistics(x.float(), self.scale, starts, slots, count, window, self.bands)
        return self._named(*found)

    def _named(self, power: Tensor, knocks: Tensor, cross: Tensor) -> Stats:
        stats = {"power": power, "energy": energy_of(power), "knocks": knocks}
        return stats | {"cross": cross} if len(self.scale) > 1 else stats


def energy_of(power: Tensor) -> Tensor:
    return power.flatten(2).mean(-1)


class Network(Meter):
    """Gives ``embedding`` ``(n, 1, D)``: a model's features, at unit length."""

    def __init__(self, model: TrainedModel, scale: Tensor) -> None:
        super().__init__()
        self.features, self.window = Features(model.network), model.window
        self.model, self.scale = model, scale

    def forward(self, windows: Tensor) -> Stats:
        # Windows overlap by half, so the first halves between them cover the signal.
        count = max(windows.shape[-1] // 2 // self.window, 1)
        pieces = windows[..., : count * self.window].unflatten(-1, (count, -1)).transpose(1, 2)
        x = pieces.flatten(0, 1)
        # The network is shown every signal at the examples' level, so that gain cannot sway it.
        centred = (x - x.mean(-1, keepdim=True)) / self.scale
        level = (centred.square().mean((1, 2), keepdim=True) + TINY).sqrt()
        mean = x.mean(-1, keepdim=True)
        features = self.embedded(mean + (x - mean) / level)
        return {"embedding": features.unflatten(0, (-1, count)).mean(1, keepdim=True)}

    def embedded(self, x: Tensor) -> Tensor:
        with in_eval_mode(self.features):
            return nn.functional.normalize(self.features(x.to(self.model.device))).cpu().float()
