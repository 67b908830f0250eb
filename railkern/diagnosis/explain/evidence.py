"""Why a verdict is what it is: along time, and in which channels, bands and orders."""

import math
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from railkern.data.quality import runs_of
from railkern.data.recordings import Recording
from railkern.diagnosis.bearings import Bearing
from railkern.diagnosis.detectors import views
from railkern.diagnosis.judge import Finding, Judge, Part
from railkern.diagnosis.measure.instruments import Instruments
from railkern.diagnosis.measure.meters import TINY
from railkern.diagnosis.measure.orders import ORDERS
from railkern.diagnosis.measure.summaries import Example
from railkern.diagnosis.verdict import Difference, Span, Spectra, Verdict

LEAST_DECIBELS, MOST_DIFFERENCES = 3.0, 3
DECIBELS = 10 / math.log(10)  # in a natural logarithm of power


def with_evidence(verdict: Verdict, finding: Finding, judge: Judge) -> Verdict:
    recording, part, healthy = finding.measured.recording, finding.deciding, judge.library.healthy
    panel, instruments = part.sighted.panel, judge.library.instruments
    nearest = part.nearest
    reference = _reference(part, healthy, nearest)
    shares = zip(panel.scope.channels, _channel_shares(part, healthy).tolist(), strict=True)
    ranked = sorted(shares, key=lambda item: -item[1])
    verdict = replace(
        verdict,
        timeline=_timeline(finding, judge),
        channels={recording.channels[row]: share for row, share in ranked},
        reference=reference.label,
    )
    if "power" not in panel.scope.statistics:
        return verdict
    differences = _differences(part, reference, instruments)
    rows = [recording.channels.index(each.channel) for each in differences if each.channel]
    spectra = _spectra(part, [*rows, ranked[0][0]][0], [nearest, reference], instruments)
    return replace(verdict, differences=differences, spectra=spectra)


def with_part(verdict: Verdict, bearing: Bearing, recording: Recording) -> Verdict:
    if not (recording.fs and recording.speed):
        return replace(
            verdict, notes=(*verdict.notes, "no part is named without a rate and a speed")
        )
    part = bearing.damaged_part(recording) if verdict.is_alarm else None
    return replace(verdict, part=part, summary=verdict.summary + f"; {part}" * bool(part))


def _timeline(finding: Finding, judge: Judge) -> tuple[Span, ...]:
    """Each stretch has its own score, and the label of the steady part that it is in."""
    measured, scores = finding.measured, [float(finding.deciding.decision.score)]
    times = [bound / (measured.recording.fs or 1) for bound in measured.bounds]
    if stretches := finding.stretches:
        scores = judge.decision(stretches, judge.doubts(stretches, measured)).score.tolist()
    is_whole = finding.deciding.length == len(scores)
    return tuple(
        Span(times[n], times[n + 1], part.label, float(part.decision.confidence), scores[n])
        for each in finding.parts
        for part in [finding.deciding if is_whole and each.length > 1 else each]
        for n in range(each.first, each.after)
    )


def _channel_shares(part: Part, healthy: str | None) -> Tensor:
    """``(C,)``: of the difference from healthy, or else from the nearest other class."""
    _, panel, seen, _ = part.sighted
    if healthy is not None and part.label != healthy:
        against = panel.labels == panel.names.index(healthy)
    else:
        against = (panel.labels != part.decision.label) | (len(panel.names) == 1)
    total = torch.full((len(panel.scope.channels),), TINY)
    for detector, x, say in zip(panel.detectors, seen.by_detector, panel.shares, strict=True):
        evidence = detector.channel_evidence(x, against)
        total = total + say * evidence / (evidence.sum() + TINY)
    return total / total.sum()


def _reference(part: Part, healthy: str | None, nearest: Example) -> Example:
    """The healthy example of the most like spectrum, if there is any."""
    summary, panel, *_ = part.sighted
    choices = [each for each in panel.examples if each.label == healthy]
    if nearest.label == healthy or not choices:
        return nearest
    if "power" not in panel.scope.statistics:
        return choices[0]
    powers = torch.cat([summary.stats["power"], *(e.summary.stats["power"][:1] for e in choices)])
    logs = (powers.mean(-1) + TINY).log().flatten(1)
    return choices[int((logs[1:] - logs[0]).square().sum(1).argmin())]


def _differences(
    part: Part, reference: Example, instruments: Instruments
) -> tuple[Difference, ...]:
    """Each run of bands, and each line, that differs by enough to matter."""
    summary, scope = part.sighted.summary, part.sighted.panel.scope
    own, other = scope.restrict(summary.stats), scope.restrict(reference.summary.rows([0]).stats)
    sensors, found = instruments.sensors, []
    bins = views.widening_edges(own["power"][0, 0].numel())
    edges = ((bins + 0.5) * (sensors.fs or 1) / instruments.window).tolist()
    unit = "Hz" if sensors.fs else "cycles a sample"
    gaps = (DECIBELS * (views.band_logs(own) - views.band_logs(other))[0]).numpy()
    # The narrow bands at the bottom are noisy, so chance must be ruled out too.
    share = float(1 / summary.windows[0] + 1 / reference.summary.windows[0])
    least = np.maximum(4 * DECIBELS * np.sqrt(2 * share / np.diff(bins)), LEAST_DECIBELS)
    overall = float(np.median(gaps))
    for sign in (1, -1):  # what has risen against the rest comes first
        runs = [
            (float((sign * row[first:after]).max()), channel, first, after)
            for channel, row in zip(scope.channels, gaps, strict=True)
            for first, after in runs_of(sign * (row - overall) > least).tolist()
        ]
        found += [
            Difference(sensors.channels[channel], edges[first], edges[after], unit, sign * peak)
            for peak, channel, first, after in sorted(runs, reverse=True)[:MOST_DIFFERENCES]
        ]
    if "orders" in own:
        found += _lines(DECIBELS * (views.order_heights(own) - views.order_heights(other))[0, 0])
    return tuple(found)


def _lines(gains: Tensor) -> list[Difference]:
    peaks = [a + int(gains[a:b].argmax()) for a, b in runs_of((gains > 2 * LEAST_DECIBELS).numpy())]
    lines = [
        Difference("", float(ORDERS[n]), float(ORDERS[n]), "orders", float(gains[n])) for n in peaks
    ]
    return sorted(lines, key=lambda each: -each.decibels)[:MOST_DIFFERENCES]


def _spectra(part: Part, channel: int, others: list[Example], instruments: Instruments) -> Spectra:
    fs, window, curves = instruments.sensors.fs or 1, instruments.window, {}
    # A one-sided density: the taper's mean square is 3/8.
    factor = float(instruments.scale[channel]) ** 2 * 2 / (fs * window * 3 / 8)
    for name, stats in [
        ("recording", part.sighted.summary.stats),
        *((e.label, e.summary.stats) for e in others),
    ]:
        power = stats["power"][0, channel].flatten()
        size = max(len(power) // 256, 1)
        density = power[: len(power) // size * size].view(-1, size).mean(1).double() * factor
        curves[name] = tuple(
            (10 * (density + 1e-300).log10()).clamp_min(-300).round(decimals=2).tolist()
        )
    centres = (size * torch.arange(len(density)) + (size + 1) / 2) * fs / window
    return Spectra(instruments.sensors.channels[channel], tuple(centres.tolist()), curves)
