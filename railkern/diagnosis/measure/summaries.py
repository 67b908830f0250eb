"""Recordings, and stretches of them, as mean statistics."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import torch
from torch import Tensor

from railkern.diagnosis.measure.lagged import rearranged
from railkern.diagnosis.measure.meters import KNOCK_BANDS, Meter, Stats, channel_pairs, energy_of


class Summary(NamedTuple):
    """Of N stretches: each statistic's mean ``(N, ...)``, and their numbers of windows ``(N,)``."""

    stats: Stats
    windows: Tensor

    @classmethod
    def joined(cls, summaries: Sequence["Summary"]) -> "Summary":
        """With the statistics that all of them have."""
        if len(summaries) == 1:
            return summaries[0]
        names = [name for name in summaries[0].stats if all(name in s.stats for s in summaries)]
        stats = {name: torch.cat([each.stats[name] for each in summaries]) for name in names}
        return cls(stats, torch.cat([each.windows for each in summaries]))

    def rows(self, index: slice | Tensor | list[int]) -> "Summary":
        return Summary(
            {name: value[index] for name, value in self.stats.items()}, self.windows[index]
        )

    def merged(self) -> "Summary":
        """As one stretch."""
        shares = self.windows / self.windows.sum()
        stats = {
            name: (shares.to(rows) @ rows.flatten(1)).view(1, *rows.shape[1:])
            for name, rows in self.stats.items()
        }
        return Summary(stats, self.windows.sum(0, keepdim=True))


@dataclass(eq=False)
class Example:
    """A labelled recording, as all that is kept of it.

    Attributes:
        summary: Three rows: all its windows, the even ones and the odd ones. Those two differ by
            chance alone, and so measure its noise.
        band: The share of the frequencies that it holds in full.
        dead: Its constant channels.
    """

    label: str
    source: str
    summary: Summary
    band: float = 1.0
    speed: float | None = None
    dead: tuple[int, ...] = ()
    conditions: dict[str, str] = field(default_factory=dict)

    @property
    def fingerprint(self) -> bytes:
        """The same for two copies of a recording, and all but surely for no others."""
        stats = self.summary.stats
        name = next(name for name in ("power", "lagged", "stored", "embedding") if name in stats)
        return stats[name][0].flatten()[:: max(stats[name][0].numel() // 256, 1)].numpy().tobytes()


class Scope(NamedTuple):
    """What a recording and the examples can be compared on."""

    band: float
    channels: tuple[int, ...]
    statistics: frozenset[str]

    def restrict(self, stats: Stats) -> Stats:
        """Also adds ``pairs``: the two rows of each pair that is left."""
        kept = {name: value for name, value in stats.items() if name in self.statistics}
        if "lagged" in kept:
            kept["lagged"] = rearranged(kept["lagged"], self.channels)
        if "power" not in kept:
            return kept | {k: kept[k][:, list(self.channels)] for k in ["energy"] if k in kept}
        _, count, bands, _ = kept["power"].shape
        if (self.band, len(self.channels)) == (1, count):
            return kept | {"pairs": torch.tensor(channel_pairs(count)).view(-1, 2).T}
        rows, bands = list(self.channels), max(int(self.band * bands), 1)
        quarters = int(self.band * KNOCK_BANDS)
        places = {channel: place for place, channel in enumerate(rows)}
        pairs = [
            (n, a, b)
            for n, (a, b) in enumerate(channel_pairs(count))
            if a in places and b in places
        ]
        kept["power"] = kept["power"][:, rows, :bands]
        kept["energy"] = energy_of(kept["power"])
        if "knocks" in kept:
            kept["knocks"] = kept["knocks"][:, rows, :quarters]
        if "orders" in kept:
            kept["orders"] = kept["orders"][:, :quarters]
        cross = kept.pop("cross", None)
        if cross is not None and pairs:
            kept["cross"] = cross[:, [n for n, _, _ in pairs], :bands]
            kept["pairs"] = torch.tensor([[places[a], places[b]] for _, a, b in pairs]).T
        return kept


@torch.no_grad()
def summarise(
    meters: Sequence[Meter], x: Tensor, starts: Tensor, window: int, slots: Tensor
) -> Summary:
    """Of the windows that begin at ``starts``, each counted in the row that its slot names."""
    counts, sums = slots.bincount().float(), Stats()
    for meter in meters:
        sums |= meter.sums(x, starts, window, slots, len(counts))
    means = {k: v / counts.view(-1, *[1] * (v.ndim - 1)) for k, v in sums.items()}
    return Summary(means, counts)
