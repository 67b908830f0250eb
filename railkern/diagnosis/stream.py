"""Diagnosing a live signal."""

from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor

from railkern.checks import check_count
from railkern.data.arrays import as_floats
from railkern.data.quality import OVERLOAD
from railkern.data.recordings import Recording
from railkern.diagnosis.decide import Cause
from railkern.diagnosis.diagnoser import Diagnoser
from railkern.diagnosis.verdict import Span


class Stream:
    """Takes a signal chunk by chunk, and judges its latest ``memory`` windows after each new one.

    It judges them as :meth:`Diagnoser.diagnose` would, but if they hold a change, it judges only
    what came after. How the signal is cut into chunks changes nothing. It must be at the
    diagnoser's rate, with its channels in the diagnoser's order.

    Args:
        debounce: Windows in a row that must agree before the label changes. Until some first
            have, each window gets its own label, with a confidence of one half at most.

    Attributes:
        speed: The machine's, which you may set as it changes.
        onset: When the signal began to have its present label.
        sensors: What is wrong with any sensor now, by name. With a dead one, no span is healthy.
    """

    def __init__(
        self, diagnoser: Diagnoser, memory: int = 8, debounce: int = 3, speed: float | None = None
    ) -> None:
        self.diagnoser, self.speed, self.onset = diagnoser, speed, 0.0
        self._kept = check_count("memory", memory, low=1) * diagnoser.window
        self._debounce = check_count("debounce", debounce, low=1)
        self._recent = self._waiting = torch.empty(len(diagnoser.channels), 0)
        self.sensors: dict[str, str] = {}
        self._samples_seen = 0
        self._settled: Span | None = None
        self._dissent: list[Span] = []

    def feed(self, chunk: NDArray[Any] | Tensor) -> list[Span]:
        """Add ``(channels, samples)``. Returns a verdict for each window that this completes.

        There is none for the first few, while they look healthy but are too short to pass.
        """
        x = torch.atleast_2d(as_floats(chunk).cpu())
        if x.ndim != 2 or len(x) != len(self._waiting):
            raise ValueError(
                f"a chunk must have shape ({len(self._waiting)}, samples), got {tuple(x.shape)}"
            )
        if not (x.abs() < OVERLOAD).all():
            raise ValueError("the chunk holds NaN, infinite or overload values, and was not taken")
        x, window = torch.cat([self._waiting, x], -1), self.diagnoser.window
        *windows, self._waiting = x.tensor_split(list(range(window, x.shape[-1] + 1, window)), -1)
        return [self._debounced(span) for each in windows if (span := self._judged(each))]

    @torch.inference_mode()
    def _judged(self, window: Tensor) -> Span | None:
        diagnoser, judge = self.diagnoser, self.diagnoser.judge
        self._recent = torch.cat([self._recent, window], -1)[:, -self._kept :]
        self._samples_seen += window.shape[-1]
        recording = Recording(self._recent, diagnoser.fs, diagnoser.channels, speed=self.speed)
        measured = diagnoser.instruments.measure(recording, least=2)
        _, runs = judge.runs(measured)
        # A span has no room to say that a sensor is dead, so the others may not vouch for it.
        part = judge.part(measured, *runs[-1], vouch=False)
        problems = judge.faulty_sensors(part.sighted.dead, part)
        self.sensors = {diagnoser.channels[row]: problem for row, problem in problems.items()}
        if part.cause is Cause.TOO_SHORT and self._samples_seen < self._kept:
            return None
        start = self._samples_seen - self._recent.shape[-1] + measured.bounds[part.first]
        times = (start / (diagnoser.fs or 1), self._samples_seen / (diagnoser.fs or 1))
        return Span(*times, part.label, float(part.decision.confidence), float(part.decision.score))

    def _debounced(self, span: Span) -> Span:
        if self._settled is None or span.label != self._settled.label:
            self._dissent = [each for each in self._dissent if each.label == span.label] + [span]
            if len(self._dissent) < self._debounce:
                # The label stands, but not as surely, and the score already tells.
                shown = self._settled or span
                return span._replace(label=shown.label, confidence=min(shown.confidence, 0.5))
            self.onset = span.start
        self._settled, self._dissent = span, []
        return span
