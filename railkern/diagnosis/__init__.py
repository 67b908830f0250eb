"""Examples in, verdicts out."""

from railkern.diagnosis.diagnoser import Diagnoser
from railkern.diagnosis.stream import Stream
from railkern.diagnosis.verdict import Span, Verdict

__all__ = ["Diagnoser", "Span", "Stream", "Verdict"]
