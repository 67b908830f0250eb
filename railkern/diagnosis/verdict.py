from dataclasses import dataclass
from typing import NamedTuple


class Span(NamedTuple):
    """The verdict on one stretch. Times are in seconds, or samples if the rate is unknown."""

    start: float
    end: float
    label: str | None
    confidence: float
    score: float


@dataclass(frozen=True)
class Verdict:
    """The verdict on a whole recording.

    Attributes:
        label: Its class, or ``None`` if it matches no example.
        confidence: The estimated chance that ``label`` is right.
        score: Its distance to the nearest class, over the limit for a match. Above 1 is unknown,
            so with healthy examples alone this is an anomaly score.
        nearest: That class, even if it is too far.
        timeline: The same along time.
        channels: Each channel's share of the evidence, largest first.
        notes: What was assumed about this recording, or is odd about it.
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

    @property
    def shown_confidence(self) -> str:
        """At most 99%, since rounding would claim a certainty that a few examples cannot give."""
        return f"{min(self.confidence, 0.99):.0%}"
