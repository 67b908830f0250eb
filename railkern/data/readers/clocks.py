"""Time and index columns: telling them from channels, and the sample rate that they give."""

import re
from typing import Any

import numpy as np
from numpy.typing import NDArray

_TIME = re.compile(
    r"(?<![a-z])(time|timestamp|date|datetime|zeit|temps|tiempo|seconds|secs?)(?![a-z])|^t(?![a-z\d])"
)
_INDEX = re.compile(r"^(index|idx|sample|samples|row|unnamed|no|nr|n|id|#)(?![a-z\d])|^__index")
_UNITS = {
    "s": 1.0,
    "sec": 1.0,
    "seconds": 1.0,
    "ms": 1e-3,
    "us": 1e-6,
    "μs": 1e-6,
    "ns": 1e-9,
    "min": 60.0,
}


def _words(name: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name.strip()).casefold()


def is_clock(name: str, values: NDArray[Any]) -> bool:
    """A clock rises in even steps, or is named as one and nearly always moves one way."""
    if values.dtype.kind in "Mm":
        return True
    if values.dtype.kind not in "fiu" or len(values) < 4:
        return False
    steps = np.diff(values[:2000].astype(float))
    steps = steps[np.isfinite(steps)]
    if not steps.any():
        return _words(name) in ("time", "timestamp", "date")
    if _TIME.search(_words(name)) or _INDEX.search(_words(name)):
        return bool(max((steps >= 0).mean(), (steps <= 0).mean()) > 0.95)
    # Rounding makes the steps of a printed clock uneven, so its whole course is compared.
    if steps.min() < 0 or (np.diff(values) < 0).any():
        return False
    line = np.linspace(float(values[0]), float(values[-1]), len(values))
    return bool(
        abs(values - line).max() <= 1.01 * steps.max()
        and abs(steps - steps.mean()).max() < steps.mean()
    )


def rate_of(name: str, values: NDArray[Any]) -> tuple[float | None, list[str]]:
    """Samples a second if the clock's unit is known, and remarks on its gaps."""
    if values.dtype.kind in "Mm":
        unit, ticks = 1.0, (values - values[0]) / np.timedelta64(1, "s")
    else:
        ticks = values.astype(float)
        unit = _unit_of(_words(name), is_whole=bool((ticks[:100] % 1 == 0).all()))
    steps = np.diff(ticks)
    if (steps < 0).any():
        raise ValueError(f"{name} runs backwards at row {np.argmax(steps < 0) + 2} of the data")
    usual = np.nanmedian(steps) if len(steps) else 0
    if not usual > 0:
        return None, []  # too coarse to time single samples
    gaps = steps > 2.5 * usual
    remarks = [f"{name} has {gaps.sum()} gaps, the first before row {np.argmax(gaps) + 2}"] * bool(
        gaps.any()
    )
    return (float(f"{1 / (unit * np.nanmean(steps[~gaps])):.6g}") if unit else None), remarks


def _unit_of(words: str, is_whole: bool) -> float:
    """In seconds, or 0 if it is unknown."""
    if not _TIME.search(words):
        return 0.0
    *_, last = re.findall(r"[^\W\d_]+", words)
    # Whole numbers could be any unit, and a spreadsheet counts dates in days.
    return _UNITS.get(last, 1.0 if _TIME.search(last) and not (is_whole or "date" in last) else 0.0)
