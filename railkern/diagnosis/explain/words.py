"""A finding in words: the verdict, its notes, and what would settle it."""

from railkern.diagnosis.decide import SURE, Cause, is_alarm
from railkern.diagnosis.detectors.states import LEAST_RISE
from railkern.diagnosis.judge import Finding, Part
from railkern.diagnosis.library import SAME_SPEED, Library
from railkern.diagnosis.verdict import Judged, Verdict

RIVAL = 0.05  # the probability from which another class is worth a mention
ADVICE = {
    Cause.LOUDER: "only its level differs: check the gain and the units, or add it as an example",
    Cause.QUIETER: "only its level differs: check the sensors, the gain and the units",
    Cause.GAPS: "find out why samples are missing or overloaded, and record it again",
    Cause.TOO_SHORT: "give a longer recording, or add examples of faults",
    Cause.STANDSTILL: None,
    Cause.SENSOR: None,
}


def verdict_on(finding: Finding, library: Library) -> Verdict:
    """Without its timeline and its evidence."""
    recording, part = finding.measured.recording, finding.deciding
    decision, panel = part.decision, part.sighted.panel
    nearest = part.nearest.label
    is_fault = part.label not in (None, library.healthy)
    alike = (each for each in finding.parts if (each.label, each.cause) == (part.label, part.cause))
    first = next(alike, part).first
    has_onset = first and part.first and (is_fault or part.label is None)
    onset = finding.measured.bounds[first] / (recording.fs or 1) if has_onset else None
    sensors = {recording.channels[row]: problem for row, problem in finding.sensors.items()}
    summary = _in_words(finding, nearest, library.healthy)
    if onset is not None:
        summary += f", from {onset:.4g} {'s' if recording.fs else 'samples'}"
    severity = None
    if panel.residual and is_fault and library.healthy:
        severity = panel.residual.severity(part.sighted.seen.by_detector[-1], int(decision.label))
    channels = tuple(recording.channels[row] for row in panel.scope.channels)
    return Verdict(
        source=recording.source,
        label=part.label,
        confidence=float(decision.confidence),
        score=float(decision.score),
        nearest=nearest,
        timeline=(),
        channels={},
        fs=recording.fs,
        notes=(*recording.notes, *_notes(finding, library, sensors)),
        summary=summary,
        is_alarm=is_alarm(part.label, library.healthy, bool(sensors)),
        advice=_advice(part, nearest, recording.speed),
        onset=onset,
        rise=float(decision.rise) if "energy" in panel.scope.statistics else None,
        severity=severity,
        sensors=sensors,
        probabilities=dict(zip(panel.names, decision.probabilities.tolist(), strict=True)),
        judged=Judged(finding.measured.coverage.time, panel.scope.band, channels),
    )


def _in_words(finding: Finding, nearest: str, healthy: str | None) -> str:
    part, unjudged = finding.deciding, 1 - finding.measured.coverage.time
    rise = float(part.decision.rise)
    is_doubtful = float(part.decision.confidence) < 0.5 and len(part.sighted.panel.names) > 1
    not_healthy = f"not clearly {healthy}" if is_doubtful else f"not {healthy}"
    return {
        Cause.MATCH: nearest,
        Cause.NO_MATCH: not_healthy if nearest == healthy else f"unknown (nearest: {nearest})",
        Cause.LOUDER: f"like {nearest}, but {rise:.0f} dB louder",
        Cause.QUIETER: f"like {nearest}, but {-rise:.0f} dB quieter",
        Cause.GAPS: f"like {nearest}, but {max(unjudged, 0.01):.0%} of it cannot be judged",
        Cause.TOO_SHORT: f"too short to pass as {nearest}",
        Cause.SENSOR: "dead sensor",
        Cause.STANDSTILL: "standstill",
    }[part.cause]


def _advice(part: Part, nearest: str, speed: float | None) -> str | None:
    decision, panel = part.decision, part.sighted.panel
    if part.cause in ADVICE:
        return ADVICE[part.cause]
    if float(decision.confidence) >= SURE:
        return None
    ranked = sorted(zip(decision.probabilities.tolist(), panel.names, strict=True), reverse=True)
    if (
        (part.label or float(decision.confidence) < 0.5)
        and len(ranked) > 1
        and ranked[1][0] > RIVAL
    ):
        return f"it could be {ranked[1][1]}: add an example of each"
    speeds = [each.speed for each in panel.examples if each.label == nearest and each.speed]
    is_new_speed = speed and speeds and all(abs(speed / each - 1) > SAME_SPEED for each in speeds)
    where = f"at a speed of {speed:g}" if is_new_speed else "under these conditions"
    doubt = "" if part.label else "it may be a new fault; if it is only a new condition, "
    return f"{doubt}add an example of {nearest} {where}"


def _notes(finding: Finding, library: Library, sensors: dict[str, str]) -> list[str]:
    part, speed = finding.deciding, finding.measured.recording.speed
    notes = [f"channel {name} is {problem}" for name, problem in sensors.items()]
    rise = float(part.decision.rise)
    if part.label is not None and abs(rise) > LEAST_RISE:
        notes.append(
            f"is {abs(rise):.0f} dB {'louder' if rise > 0 else 'quieter'} than its nearest "
            "example, and is otherwise like it"
        )
    if part.sighted.panel.residual and library.speeds and not library.covers(speed):
        covered = " to ".join(f"{each:g}" for each in dict.fromkeys(library.speeds))
        notes.append(f"its speed of {speed:g} lies outside the healthy examples' {covered}")
    total, others = finding.parts[-1].after, dict[str, int]()
    words = {Cause.STANDSTILL: "is at a standstill", Cause.SENSOR: "has a dead sensor"}
    for each in finding.parts:
        if each.label != part.label:
            what = f"looks like {each.label}" if each.label else "matches no example"
            what = words.get(each.cause, what)
            others[what] = others.get(what, 0) + each.length
    return notes + [f"{count / total:.0%} of it {what}" for what, count in others.items()]
