"""From a measured recording to one finding: part by part, where it changes."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor

from railkern.diagnosis.calibration import FITTED, Calibration
from railkern.diagnosis.changes import steady_runs
from railkern.diagnosis.decide import Cause, Decision, Doubts, Evidence, decide
from railkern.diagnosis.detectors.panel import Panel, Seen
from railkern.diagnosis.library import Library
from railkern.diagnosis.measure.instruments import Measured
from railkern.diagnosis.measure.summaries import Example, Summary

MOST_BLUNTNESS = 2.0  # of the limits by chance, for a pass on healthy examples alone
LEAST_TESTED_BAND = 0.5
LONG_HISTORY = 12  # examples


class Sighted(NamedTuple):
    """Some stretches, as the panel that compares them with the classes sees them."""

    summary: Summary
    panel: Panel
    seen: Seen
    dead: frozenset[int]

    def is_explained(self) -> bool:
        """By the prediction of coupled sensors."""
        residual, (*_, seen) = self.panel.residual, self.seen.by_detector
        return residual is not None and residual.explains(seen, self.seen.windows)


class Part(NamedTuple):
    """A run of stretches, and the decision on it."""

    first: int
    after: int
    sighted: Sighted
    decision: Decision

    @property
    def label(self) -> str | None:
        label = int(self.decision.label)
        return None if label < 0 else self.sighted.panel.names[label]

    @property
    def nearest(self) -> Example:
        return self.sighted.panel.examples[int(self.decision.nearest)]

    @property
    def cause(self) -> Cause:
        return Cause(int(self.decision.cause))

    @property
    def length(self) -> int:
        return self.after - self.first


class Finding(NamedTuple):
    """All that was decided about one recording.

    Attributes:
        deciding: The part that gives the verdict, which may be the whole.
        stretches: Each on its own, if there are several.
        sensors: What is wrong with any channel.
    """

    measured: Measured
    deciding: Part
    parts: list[Part]
    stretches: Sighted | None
    sensors: dict[int, str]


class Judge:
    """Gathers the evidence on recordings, each on its own, and has it decided."""

    def __init__(self, library: Library, calibration: Calibration = FITTED) -> None:
        self.library, self.calibration = library, calibration

    def find(self, measured: Measured) -> Finding:
        whole, miswired = self.part(measured), dict[int, str]()
        if whole.sighted.panel.residual and whole.label != self.library.healthy:
            repaired, problems = self._rewired(measured, whole.sighted)
            if problems and (again := self.part(repaired)).sighted.is_explained():
                measured, whole, miswired = repaired, again, problems
        stretches, runs = self.runs(measured)
        parts = [self.part(measured, *run) for run in runs] if len(runs) > 1 else [whole]
        parts = _without_mixtures(parts)
        deciding = _deciding(whole, parts, self.library.healthy)
        sensors = self.faulty_sensors(measured.coverage.dead(), deciding) | miswired
        return Finding(measured, deciding, parts, stretches, sensors)

    def runs(self, measured: Measured) -> tuple[Sighted | None, list[tuple[int, int]]]:
        """The stretches as they are seen, and the steady runs among them."""
        if len(measured.stretches.windows) == 1:
            return None, [(0, 1)]
        summary, coverage = self.library.instruments.settled(measured.stretches), measured.coverage
        sighted = self.sight(summary, coverage.band, coverage.dead_throughout())
        return sighted, steady_runs(sighted.panel.traces(sighted.seen), summary.windows)

    def part(
        self, measured: Measured, first: int = 0, after: int | None = None, vouch: bool = True
    ) -> Part:
        """Without any stretch beside a change, which may hold both its sides."""
        count = len(measured.stretches.windows)
        start, stop = first, after = first, count if after is None else after
        if stop - start > 2:
            start, stop = start + (start > 0), stop - (stop < count)
        summary = self.library.instruments.merged(measured, start, stop)
        sighted = self.sight(summary, measured.coverage.band, measured.coverage.dead(first, after))
        decision = self.decision(sighted, self.doubts(sighted, measured, vouch))
        return Part(first, after, sighted, decision.row(0))

    def sight(self, summary: Summary, band: float, dead: frozenset[int]) -> Sighted:
        panel = self.library.panel(summary.stats.keys(), band, dead)
        return Sighted(summary, panel, panel.see(summary), dead & self.library.channels)

    def decision(self, sighted: Sighted, doubts: Doubts) -> Decision:
        return decide(self.evidence(sighted), doubts, self.library.healthy_index, self.calibration)

    def evidence(self, sighted: Sighted) -> Evidence:
        summary, panel, seen, dead = sighted
        comparison = departure = None
        if len(panel.names) == 1:
            departure = panel.states.departure(*seen)
            nearest = departure.nearest
        else:
            comparison = panel.classes.compare(*seen)
            nearest = comparison.nearest
        nearest_class = panel.labels.gather(0, nearest)
        if comparison and self._may_be_healthy(nearest_class):
            guard = self.library.guard_beside(panel, summary.stats.keys(), dead)
            departure = guard.states.departure(*(seen if guard is panel else guard.see(summary)))
        rise = seen.levels - panel.levels.gather(0, nearest)
        history, stats = panel.history, summary.stats
        heights = history.heights(panel.scope.restrict(stats), summary.windows) if history else {}
        is_long = len(panel.examples) >= LONG_HISTORY
        return Evidence(comparison, departure, nearest, nearest_class, rise, heights, is_long)

    def doubts(self, sighted: Sighted, measured: Measured, vouch: bool = True) -> Doubts:
        """With ``vouch``, coupled sensors stand in for a few dead ones."""
        panel, dead, coverage = sighted.panel, sighted.dead, measured.coverage
        is_vouched_for = vouch and panel.residual and len(dead) < len(panel.scope.channels) / 2
        is_new_speed = panel.residual and not self.library.covers(measured.recording.speed)
        return Doubts(
            is_blind=torch.tensor(dead >= set(panel.scope.channels)),
            lacks_sensor=torch.tensor(bool(dead) and not is_vouched_for),
            has_gaps=torch.tensor(not coverage.is_whole),
            is_too_short=self.is_too_short(panel, measured.stretches.windows.sum()[None]),
            is_untested=torch.tensor(is_new_speed or coverage.band < LEAST_TESTED_BAND),
        )

    @staticmethod
    def is_too_short(panel: Panel, windows: Tensor) -> Tensor:
        """Examples of faults show how far those lie. Without any, only the limits can tell."""
        if len(panel.names) > 1:
            return torch.tensor(False)
        return panel.states.bluntness(windows) > MOST_BLUNTNESS

    def faulty_sensors(self, dead: frozenset[int], part: Part) -> dict[int, str]:
        sensors = dict.fromkeys(sorted(dead & self.library.channels), "dead")
        _, panel, seen, _ = part.sighted
        if panel.residual and part.label is not None and part.sighted.is_explained():
            drifts = panel.residual.drifts(seen.by_detector[-1], int(part.decision.label))
            for row, gain in drifts.items():
                sensors[panel.scope.channels[row]] = f"drifting, with a gain of {gain:.2f}"
        return sensors

    def _may_be_healthy(self, nearest_class: Tensor) -> bool:
        if self.library.healthy is None or torch.compiler.is_exporting():
            return self.library.healthy is not None
        return self.library.healthy_index in nearest_class.tolist()

    def _rewired(self, measured: Measured, whole: Sighted) -> tuple[Measured, dict[int, str]]:
        """Measured again with any swapped or inverted sensors put right, and which those are."""
        assert whole.panel.residual
        scope, recording = whole.panel.scope, measured.recording
        order, signs = whole.panel.residual.wiring(scope.restrict(whole.summary.stats))
        sources, factors = list(range(len(recording.x))), torch.ones(len(recording.x), 1)
        problems = {}
        for row, place, sign in zip(scope.channels, order, signs, strict=True):
            sources[row], factors[row] = scope.channels[place], sign
            if sources[row] != row:
                problems[row] = f"swapped with {recording.channels[sources[row]]}"
            elif sign < 0:
                problems[row] = "inverted"
        if not problems:
            return measured, {}
        repaired = replace(recording, x=recording.x[sources] * factors)
        return self.library.instruments.measure(repaired, measured.coverage.band), problems


def _deciding(whole: Part, parts: Sequence[Part], healthy: str | None) -> Part:
    """Any part that is not healthy decides: a fault before an unknown, and of those the longest."""
    labels = {each.label for each in parts}
    # A part of a fault may be too short to name. That alone does not make the whole a mixture.
    is_fault = whole.label not in (None, healthy)
    if labels == {whole.label} or (is_fault and labels == {whole.label, None}):
        is_one_cause = is_fault or all(each.cause is whole.cause for each in parts)
        if is_one_cause:
            return whole

    def precedence(part: Part) -> tuple[bool, ...] | tuple[int, ...]:
        is_healthy = part.label is not None and part.label == healthy
        is_running = part.cause is not Cause.STANDSTILL
        return not is_healthy, is_running, part.length > 1, part.label is not None, part.length

    return max(parts, key=precedence)


def _without_mixtures(parts: list[Part]) -> list[Part]:
    """A single stretch between two others that differ is the change itself, and joins the later."""
    kept: list[Part] = []
    for part, following in zip(parts, [*parts[1:], None], strict=True):
        if kept and following and part.length == 1 and kept[-1].label != following.label:
            continue
        kept.append(part._replace(first=kept[-1].after) if kept else part)
    return kept
