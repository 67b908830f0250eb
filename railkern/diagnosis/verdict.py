"""What is said of a recording."""

from dataclasses import dataclass, field
from typing import NamedTuple


class Span(NamedTuple):
    """The verdict on one stretch. Times are in seconds, or samples if the rate is unknown."""

    start: float
    end: float
    label: str | None
    confidence: float
    score: float


class Difference(NamedTuple):
    """A band or a shaft order in which a recording differs from its reference.

    Attributes:
        channel: Empty for an order, which is taken over all channels.
        unit: Of ``low`` and ``high``: Hz, cycles a sample, or orders.
        decibels: Above the reference, at the most. For an order, in its height over its
            surroundings.
    """

    channel: str
    low: float
    high: float
    unit: str
    decibels: float

    def __str__(self) -> str:
        if not self.channel:
            return f"{self.decibels:+.0f} dB in the envelope at order {self.low:.3g}"
        band = f"{self.low:.5g} to {self.high:.5g} {self.unit}"
        return f"{self.decibels:+.0f} dB on channel {self.channel} at {band}"


class Spectra(NamedTuple):
    """Of the channel with the first difference, or else with most of the evidence.

    Attributes:
        decibels: For the recording, its nearest example and the nearest healthy one.
    """

    channel: str
    frequencies: tuple[float, ...]
    decibels: dict[str, tuple[float, ...]]


class Judged(NamedTuple):
    """What a verdict rests on.

    Attributes:
        time: The share of the recording's samples that were compared.
        band: The share of the examples' frequencies.
    """

    time: float
    band: float
    channels: tuple[str, ...]


@dataclass(frozen=True)
class Verdict:
    """The verdict on a whole recording.

    Attributes:
        label: Its class, or ``None`` if it matches no example.
        confidence: The estimated chance that ``label`` is right.
        score: How far it is from a match with the nearest class. Above 1 there is none, so with
            healthy examples alone this is an anomaly score.
        nearest: That class, even if it is too far.
        timeline: The same along time.
        channels: Each channel's share of the evidence, largest first.
        notes: What was assumed about this recording, or is odd about it.
        summary: The verdict in words.
        is_alarm: Whether it is anything but healthy, or has a faulty sensor.
        advice: Which example would settle an unsure verdict.
        onset: When it changed to this verdict, if it began otherwise.
        rise: Its level in decibels above the nearest example's.
        severity: On coupled sensors, the fault's size as a share of its examples'.
        part: The damaged part of a bearing that was given, if its lines stand out.
        sensors: What is wrong with any sensor, by name.
        probabilities: Of each class, if it is of one of them.
        reference: The class that ``differences`` are from: healthy, or else the nearest.
    """

    source: str
    label: str | None
    confidence: float
    score: float
    nearest: str
    timeline: tuple[Span, ...]
    channels: dict[str, float]
    fs: float | None
    notes: tuple[str, ...]
    summary: str = ""
    is_alarm: bool = False
    advice: str | None = None
    onset: float | None = None
    rise: float | None = None
    severity: float | None = None
    sensors: dict[str, str] = field(default_factory=dict)
    probabilities: dict[str, float] = field(default_factory=dict)
    reference: str | None = None
    differences: tuple[Difference, ...] = ()
    spectra: Spectra | None = None
    judged: Judged | None = None
    part: str | None = None

    @property
    def shown_confidence(self) -> str:
        """At most 99%, since rounding would claim a certainty that a few examples cannot give."""
        return f"{min(self.confidence, 0.99):.0%}"
