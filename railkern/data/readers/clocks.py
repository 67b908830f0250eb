"""What a clock column says: the sample rate, and where the recording jumps."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from railkern.data.names import words_of
from railkern.data.readers.table import Column, Role
from railkern.data.units import unit_named

# Where clocks start again: seconds, minutes, a day, fractions of a second, and integer counters.
_WRAPS = (60, 3600, 43_200, 86_400, 1e3, 1e6, 2**16, 2**24, 2**32)
_SLOWEST_GUESS = 10.0  # Hz. Seconds that give less are more likely milli- or microseconds
_LONGEST_PACKET = 64  # rows. A burst this short would be no use as a measurement
_SAMPLE = 100_000  # steps that stand for all, which bounds the memory


@dataclass
class Timing:
    """
    Attributes:
        fs: The sample rate, if the clock gives one.
        jumps: The rows before which time is missing.
        restart: The first row before which time goes back, if there is one.
        remarks: How ``fs`` was reached, or why it was not.
    """

    fs: float | None = None
    jumps: list[int] = field(default_factory=list)
    restart: int | None = None
    remarks: list[str] = field(default_factory=list)


def timing_of(clock: Column, unit: str | None, known_fs: float | None) -> Timing:
    """``unit`` and ``known_fs`` are what the user or a header says."""
    times, timing = _filled(clock.values), Timing()
    steps = np.empty(len(times) - 1, np.float32)
    np.subtract(times[1:], times[:-1], out=steps, casting="same_kind")
    forward = steps[:_SAMPLE][steps[:_SAMPLE] > 0]
    if len(forward) < 2:
        timing.restart = 1 if np.count_nonzero(steps[:_SAMPLE] < 0) > 2 else None
        return timing

    long_step = float(np.quantile(forward, 0.9, method="lower"))
    times, restarts = _unwrapped(times, steps, long_step)
    usual = float(np.median(steps[:_SAMPLE]))
    # Only a clock that never has to catch up can show a single missing sample.
    is_exact = usual > 0 and long_step < 1.25 * usual and steps[:_SAMPLE].min() > usual / 2
    gaps = np.flatnonzero(steps > (1.5 * usual if is_exact else 3 * long_step))
    mean_step = float(forward[forward <= 3 * long_step].sum()) / len(steps[:_SAMPLE])
    seconds = _seconds_in(clock, unit, float(times[0]), mean_step, timing.remarks)

    if _recur_evenly(gaps, len(steps)):
        is_mostly_gaps = steps[gaps].sum() > np.ptp(times) / 2
        if len(steps) / len(gaps) < _LONGEST_PACKET or steps[gaps].max() < 2.25 * usual:
            gaps = gaps[steps[gaps] > 3 * np.median(steps[gaps])]  # rounding, or packets
        elif is_mostly_gaps and seconds and usual > 0:
            within, overall = 1 / (seconds * usual), len(steps) / (seconds * np.ptp(times))
            if known_fs is None:
                timing.remarks.append(
                    f"{clock.title} could mean bursts at {within:.5g} Hz, or packets at "
                    f"{overall:.5g} Hz; say which with --fs"
                )
                return timing
            if known_fs < math.sqrt(within * overall):
                gaps = gaps[:0]

    timing.jumps = sorted(row + 1 for row in (*gaps.tolist(), *restarts))
    timing.restart = restarts[0] + 1 if restarts else None
    edges = np.array([0, *timing.jumps, len(times)])
    longest = np.diff(edges).argmax()
    if seconds:
        timing.fs = _fitted_rate(times[edges[longest] : edges[longest + 1]], seconds)
    return timing


def epoch_unit(first: float, step: float) -> float | None:
    """The unit in which a clock counts from 1970 to a year between 2001 and 2096, if it does."""
    # A logger's own microseconds get there in an hour, but then step by more than a second would.
    sizes = (1.0, 1e-3, 1e-6, 1e-9)
    return next((size for size in sizes if 1e9 <= first * size <= 4e9 and step * size <= 1), None)


def _filled(values: NDArray[Any]) -> NDArray[np.float64]:
    times = values.astype(float, copy=False)
    if (is_known := np.isfinite(times)).all() or not is_known.any():
        return times
    known = np.flatnonzero(is_known)
    filled = np.interp(np.arange(len(times)), known, times[known])
    # Past the known ends, interpolation would stand still, which reads as a rounded clock.
    step = (times[known[-1]] - times[known[0]]) / max(known[-1] - known[0], 1)
    filled[: known[0]] -= step * np.arange(known[0], 0, -1)
    filled[known[-1] :] += step * np.arange(len(times) - known[-1])
    return filled


def _unwrapped(
    times: NDArray[Any], steps: NDArray[Any], long_step: float
) -> tuple[NDArray[Any], list[int]]:
    """Mends wraps, in ``steps`` too. Also gives the steps that go back by more than jitter."""
    back = np.flatnonzero(steps < -10 * long_step)
    if not len(back):
        return times, []
    mended = (times[back + 1] - times[back])[:, None] + np.array(_WRAPS)
    fits = (mended >= 0) & (mended <= 2 * long_step)
    is_wrap = fits.any(1)
    if is_wrap.any():
        added = np.zeros(len(times))
        added[back[is_wrap] + 1] = np.array(_WRAPS)[fits.argmax(1)[is_wrap]]
        times = np.add(times, added.cumsum(out=added), out=added)
        steps[back[is_wrap]] = times[back[is_wrap] + 1] - times[back[is_wrap]]
    return times, back[~is_wrap].tolist()


def _recur_evenly(gaps: NDArray[Any], steps: int) -> bool:
    spacings = np.diff(gaps, prepend=0, append=steps)
    return len(gaps) >= 3 and bool(spacings.max() <= 2.5 * np.median(spacings))


def _seconds_in(
    clock: Column, given: str | None, first: float, step: float, remarks: list[str]
) -> float | None:
    """The clock's unit, from the user, its name, or the size of its values."""
    for text in (given or "", clock.unit, *words_of(clock.name)[-1:]):
        if (unit := unit_named(text)) and unit.quantity == "time":
            return unit.size
    if clock.role is not Role.CLOCK:
        return None
    if size := epoch_unit(first, step):
        return size
    if 20_000 < first < 80_000 and step < 2e-6:
        return 86_400.0  # a spreadsheet's date
    if 1 / step >= 0.99 * _SLOWEST_GUESS and (clock.values[:_SAMPLE] % 1 > 0).any():
        remarks.append(f"{clock.title} is taken to be in seconds; --time-unit overrules that")
        return 1.0
    remarks.append(f"{clock.title} has no unit, so it gives no rate; pass --time-unit or --fs")
    return None


def _fitted_rate(times: NDArray[Any], seconds: float) -> float | None:
    """The slope of a line through the clock, to as many digits as its scatter allows."""
    rows = np.arange(0, len(times), -(-len(times) // _SAMPLE))
    if (np.diff(times[:_SAMPLE]) == 0).any():
        # A coarse clock is right only as it ticks. Over many ticks, its errors average out.
        ticks = np.unique(np.searchsorted(times, times[rows]))[1:]
        rows = ticks if len(ticks) < 1000 else rows
    if len(rows) < 2:
        return None
    x, t = rows - rows.mean(), times[rows] - times[rows[0]]
    step = (x @ t) / (x @ x)
    if not step > 0:
        return None
    error = 3 * np.std(t - step * x) / math.sqrt(x @ x) / step
    rate = 1 / (step * seconds)
    rounded = (float(f"{rate:.{digits}g}") for digits in range(1, 6))
    return next((r for r in rounded if abs(r / rate - 1) <= error), float(f"{rate:.6g}"))
