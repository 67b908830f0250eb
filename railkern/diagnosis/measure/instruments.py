"""From a recording to the statistics of its stretches."""

from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor

from railkern.data.quality import dead_channels, without_standstill
from railkern.data.recordings import SAME_RATE, Recording
from railkern.data.sensors import Sensors
from railkern.data.windows import check_length, window_starts
from railkern.diagnosis.measure.coverage import Coverage
from railkern.diagnosis.measure.lagged import lagged_covariance
from railkern.diagnosis.measure.meters import Meter, Network, Spectra
from railkern.diagnosis.measure.orders import order_spectrum
from railkern.diagnosis.measure.summaries import Example, Summary, summarise
from railkern.models import TrainedModel

WINDOWS_IN_A_STRETCH, MOST_STRETCHES = 4, 50  # windows overlap by half
LEAST_BAND = 1 / 8  # of the examples' frequencies, that a query must hold
USABLE_BAND = 0.85  # of a resampled recording's frequencies: its filter dulls the rest


class Measured(NamedTuple):
    """A recording that has the examples' channels and rate, in N stretches.

    Attributes:
        bounds: The N + 1 samples at which they begin and end.
    """

    recording: Recording
    stretches: Summary
    bounds: list[int]
    coverage: Coverage


@dataclass
class Instruments:
    """What is measured in every recording, example or not.

    Attributes:
        scale: ``(C, 1)``, each channel's usual standard deviation.
        is_coupled: Whether the channels' lagged covariance is measured too.
        own_meter: What the examples were measured with, if they hold no spectra.
    """

    sensors: Sensors
    window: int
    scale: Tensor
    model: TrainedModel | None = None
    is_coupled: bool = False
    own_meter: Meter | None = None

    def __post_init__(self) -> None:
        self.hop = self.window if self.own_meter else self.window // 2
        network = self.own_meter or (self.model and Network(self.model, self.scale))
        self.meters = [Spectra(self.window, self.scale), *([network] if network else [])]

    def example(self, recording: Recording) -> tuple[Example, Recording]:
        """And the recording as it was used, with its notes."""
        recording, band = self._conformed(recording)
        recording = without_standstill(recording, self.window)
        starts = window_starts(recording, self.window, self.hop)
        odd = torch.arange(len(starts)) % 2
        halves = summarise(self.meters, recording.x, starts, self.window, odd)
        summary = self.settled(Summary.joined([halves.merged(), halves.rows([0, -1])]))
        of_whole = {
            "orders": order_spectrum(recording),
            "lagged": lagged_covariance(recording, self.scale) if self.is_coupled else None,
        }
        for name, value in of_whole.items():
            if value is not None:
                summary.stats[name] = value.expand(3, *value.shape)
        dead = tuple(map(recording.channels.index, dead_channels(recording)))
        facts = (band, recording.speed, dead, dict(recording.conditions))
        return Example(recording.label, recording.source, summary, *facts), recording

    def query(self, recording: Recording, least: int = WINDOWS_IN_A_STRETCH) -> Measured:
        """In stretches of ``least`` windows or more."""
        own, fs = recording.fs, self.sensors.fs
        if own and fs and own < LEAST_BAND * fs:
            raise ValueError(
                f"{recording.source} is at {own:g} Hz, and holds too little of the band of the "
                f"examples, at {fs:g} Hz. If that is not its rate, give the right one with --fs"
            )
        return self.measure(*self._conformed(recording), least)

    def measure(
        self, recording: Recording, band: float = 1.0, least: int = WINDOWS_IN_A_STRETCH
    ) -> Measured:
        """The same, of a recording that has the examples' channels and rate already."""
        runs = [(a, b) for a, b in recording.stretches() if b - a >= self.window]
        starts = torch.cat([a + self.starts_to_the_end(b - a) for a, b in runs])
        count = min(max(len(starts) // least, 1), MOST_STRETCHES)
        slots = torch.arange(len(starts)) * count // len(starts)
        stretches = summarise(self.meters, recording.x, starts, self.window, slots)
        firsts = starts[torch.searchsorted(slots, torch.arange(count))].tolist()
        bounds = [*firsts, runs[-1][1]]
        if self.is_coupled:
            parts = [recording.part(a, b) for a, b in pairwise(bounds)]
            stretches.stats["lagged"] = torch.stack(
                [lagged_covariance(part, self.scale) for part in parts]
            )
        coverage = Coverage.of(recording, self.window, band, stretches.stats["energy"])
        return Measured(recording, stretches, bounds, coverage)

    def starts_to_the_end(self, samples: int) -> Tensor:
        """A last window ends with the signal, unless the taper would hide all that it adds."""
        last = samples - self.window
        count = (last + 3 * self.hop // 4) // self.hop + 1
        return (self.hop * torch.arange(count)).clamp_max(last)

    def merged(self, measured: Measured, first: int, after: int) -> Summary:
        """Those stretches as one, with what only a long stretch can show."""
        summary = self.settled(measured.stretches.rows(slice(first, after)).merged())
        part = measured.recording.part(measured.bounds[first], measured.bounds[after])
        if (orders := order_spectrum(part)) is not None:
            summary.stats["orders"] = orders[None]
        return summary

    def settled(self, summary: Summary) -> Summary:
        if self.own_meter is None:
            return summary
        return summary._replace(stats=summary.stats | self.own_meter.settled(summary.stats))

    def _conformed(self, recording: Recording) -> tuple[Recording, float]:
        """With the examples' channels and rate, and the share of their band that it holds."""
        own, fs = recording.fs, self.sensors.fs
        if fs is None and own is not None:
            recording = recording.noting(
                f"is at {own:g} Hz, and the examples are assumed to be too"
            )
        is_resampled = own and fs and abs(own / fs - 1) > SAME_RATE
        recording = self.sensors.conform(recording)
        check_length(recording, self.window)
        return recording, USABLE_BAND * min(own / fs, 1) if own and fs and is_resampled else 1.0
