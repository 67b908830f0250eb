"""The examples as people keep them: with copies, mistakes and gaps. Which of them serve where."""

from collections.abc import Collection, Sequence
from functools import cached_property

from railkern.diagnosis.detectors.panel import Panel
from railkern.diagnosis.detectors.states import CONTRADICTION
from railkern.diagnosis.measure.instruments import USABLE_BAND, Instruments
from railkern.diagnosis.measure.meters import KNOCK_BANDS
from railkern.diagnosis.measure.summaries import Example, Scope

HEALTHY_NAMES = ("healthy", "normal", "good", "ok", "baseline", "nominal")
SAME_SPEED = 0.03  # the ratio within which two speeds are one


class Library:
    """Gives a panel for each scope that recordings need.

    A channel or a band is compared if every class has an example that holds it. The other examples
    are set aside there.

    Attributes:
        channels: Those that a recording must have alive, to be passed as healthy.
    """

    def __init__(
        self, instruments: Instruments, examples: Sequence[Example], healthy: str | None
    ) -> None:
        self.instruments, self.healthy = instruments, healthy
        self.names = sorted({each.label for each in examples})
        self.healthy_index = self.names.index(healthy) if healthy in self.names else -1
        self._statistics = frozenset.intersection(*(frozenset(e.summary.stats) for e in examples))
        self._panels: dict[Scope, Panel] = {}
        self._examples, self._set_aside = _without_copies(examples)

        self._widest = self._scope_shared_by(self.names)
        self._widest_of_healthy = self._scope_shared_by([healthy]) if healthy else self._widest
        self.channels = frozenset(self._widest_of_healthy.channels)
        if not self._widest.channels:
            flat = next(each for each in examples if each.dead)
            raise ValueError(f"no channel varies in every class: see {flat.source}")
        if len(self.names) > 1:
            self._set_aside_mislabelled()

    def panel(
        self,
        statistics: Collection[str] | None = None,
        band: float = 1.0,
        dead: frozenset[int] = frozenset(),
    ) -> Panel:
        """For recordings like this one, and by default for those that lack nothing."""
        return self._panel_within(self._widest, statistics or self._statistics, band, dead)

    def guard_beside(
        self, panel: Panel, statistics: Collection[str], dead: frozenset[int] = frozenset()
    ) -> Panel:
        """For the test of health, from which no fault's example may hide a channel or a band."""
        is_query_narrow = panel.scope.band < self._widest.band
        band = panel.scope.band if is_query_narrow else 1.0
        return self._panel_within(self._widest_of_healthy, statistics, band, dead)

    def covers(self, speed: float | None) -> bool:
        if speed is None or self.speeds is None:
            return True
        return (1 - SAME_SPEED) * self.speeds[0] <= speed <= (1 + SAME_SPEED) * self.speeds[1]

    @cached_property
    def speeds(self) -> tuple[float, float] | None:
        """The lowest and the highest of the healthy examples."""
        usual = [each for each in self._examples if self.healthy in (None, each.label)]
        speeds = [each.speed for each in usual if each.speed is not None]
        return (min(speeds), max(speeds)) if speeds else None

    def remarks(self) -> list[tuple[Example, str]]:
        """On each example that is not used, or that contradicts the others."""
        panel = self.guard_beside(self.panel(), self._statistics)
        found = self._set_aside + [
            (each, "lacks a channel or a band, so it serves only for recordings that lack it too")
            for each in self._examples
            if not _holds(
                each, self._widest_of_healthy if each.label == self.healthy else self._widest
            )
        ]
        if len(panel.baseline):
            states = panel.states
            for row, offset, is_lone in zip(
                panel.baseline, states.offsets.tolist(), states.is_lone, strict=True
            ):
                if abs(offset) > CONTRADICTION:
                    side = "above" if offset > 0 else "below"
                    why = (
                        f"is {abs(offset):.0f} dB {side} the examples that it is otherwise like. "
                        "Is it in other units? Its level is not used"
                    )
                    found.append((panel.examples[row], why))
                if is_lone and self.healthy:
                    why = (
                        f"is unlike every other example of {self.healthy}. Is it a fault, or a "
                        "condition of its own? Until another bears it out, it gives no sure pass"
                    )
                    found.append((panel.examples[row], why))
        return found

    def _scope_shared_by(self, names: Sequence[str]) -> Scope:
        fullest: dict[str, Example] = {}
        for each in sorted(self._examples, key=lambda e: (-len(e.dead), e.band)):
            fullest[each.label] = each
        dead = {channel for name in names for channel in fullest[name].dead}
        channels = tuple(n for n in range(len(self.instruments.scale)) if n not in dead)
        # What resampling costs an example is too little to set it aside for.
        least = USABLE_BAND * min(fullest[name].band for name in names)
        band = min(e.band for e in self._examples if e.label in names and e.band >= least)
        return Scope(band, channels, self._statistics)

    def _panel_within(
        self, widest: Scope, statistics: Collection[str], band: float, dead: frozenset[int]
    ) -> Panel:
        channels = tuple(n for n in widest.channels if n not in dead) or widest.channels
        usable = widest.statistics.intersection(statistics)
        is_narrowed = channels != widest.channels or band < USABLE_BAND
        if is_narrowed and usable & {"power", "lagged"}:
            usable -= {"embedding"}  # a network needs all that it was trained on
        band = min(band, widest.band)
        if band < 1 / KNOCK_BANDS:
            usable -= {"knocks", "orders"}
        scope = Scope(band, channels, usable)
        if scope not in self._panels:
            serving = [each for each in self._examples if _holds(each, scope)]
            self._panels[scope] = Panel(self.instruments, serving, scope, self.healthy)
        return self._panels[scope]

    def _set_aside_mislabelled(self) -> None:
        panel = self.panel()
        for row, rival in panel.classes.mislabelled().items():
            example = panel.examples[row]
            why = (
                f"is labelled {example.label}, but is like {panel.names[rival]} and unlike the "
                "rest of its class, so it is not used"
            )
            self._set_aside.append((example, why))
            self._examples.remove(example)
            self._panels.clear()


def healthy_among(classes: Sequence[str], given: str | None) -> str | None:
    """The class that is given, or else one whose name says that it is healthy."""
    by_name = {name.casefold(): name for name in reversed(classes)}
    return given or next((by_name[name] for name in HEALTHY_NAMES if name in by_name), None)


def refuse_contradictions(examples: Sequence[Example]) -> None:
    first_seen: dict[bytes, Example] = {}
    for each in examples:
        first = first_seen.setdefault(each.fingerprint, each)
        if first.label != each.label:
            raise ValueError(
                f"{first.source} and {each.source} hold the same recording, but are labelled "
                f"{first.label} and {each.label}. Remove one of them"
            )


def _holds(example: Example, scope: Scope) -> bool:
    return example.band >= scope.band and set(example.dead).isdisjoint(scope.channels)


def _without_copies(examples: Sequence[Example]) -> tuple[list[Example], list[tuple[Example, str]]]:
    """A copy would pass for proof that its class never varies."""
    originals: dict[tuple[str, bytes], Example] = {}
    copies = []
    for each in examples:
        if (first := originals.setdefault((each.label, each.fingerprint), each)) is not each:
            copies.append((each, f"is a copy of {first.source}, and counts once"))
    return list(originals.values()), copies
