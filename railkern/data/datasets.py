"""Data sets: what to train on and what to test on. Nothing is read until it is asked for."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from itertools import permutations
from types import MappingProxyType
from typing import NamedTuple

from railkern.data import cwru, hst
from railkern.data.recordings import Recording
from railkern.data.simulator import CLASSES, USUAL_SPEED

PROTOCOLS = {
    "standard": "balanced queries",
    "one-class": "all queries of one class; on cwru, at another load too",
    "other-load": "cwru's queries at 3 hp",
    "fault-type": "cwru's inner race, ball or outer race, from two other bearings",
    "fault-type-lone": "the same from one other bearing",
    "other-speed": "hst's queries at 160, 250 or 300 km/h",
}


class Held(NamedTuple):
    """Recordings of classes that training does not see.

    Attributes:
        support: Where examples come from.
        query: Where queries come from, or ``None`` for other windows of the same recordings.
        notes: What a reader of the score should know.
        one_class: Whether all the queries of an episode are of one class.
    """

    support: list[Recording]
    query: list[Recording] | None = None
    notes: tuple[str, ...] = ()
    one_class: bool = False


class Dataset:
    """A source of recordings, split by class for few-shot models and by recording for classifiers.

    Attributes:
        protocols: The ways to test on it.
        window: The length of the windows that it is published or given in, if it is.
        test_windows: How many windows of each test recording to use, or ``None`` for all.
        has_like_sensors: Whether its channels could trade places.
        is_level_telling: Whether a fault in it might show in nothing but the level.
        labels: The user's own label for each class's name, where they differ.
    """

    name: str
    protocols: tuple[str, ...] = ("standard", "one-class")
    window: int | None = 243
    test_windows: int | None = 500
    has_like_sensors = is_simulated = is_level_telling = False
    labels: Mapping[str, Hashable] = MappingProxyType({})

    def sized(self, windows: int) -> "Dataset":
        """With so many windows a class, if it can be made to any size."""
        return self

    def seen(self) -> list[Recording]:
        """The training classes of the few-shot split."""
        raise NotImplementedError

    def unseen(self) -> Held:
        """The test classes of the few-shot split."""
        raise NotImplementedError

    def folds(self, protocol: str) -> list[Held]:
        """The tests of one of ``protocols``, which share the episodes equally."""
        if protocol not in self.protocols:
            raise ValueError(
                f"{self.name} has protocols {', '.join(self.protocols)}, got {protocol}"
            )
        return [self.unseen()._replace(one_class=protocol == "one-class")]

    def validation(self) -> Held | None:
        """What to score when training ends, if anything is kept from it."""
        return self.sized(100).unseen()

    def labelled(self, part: str) -> list[Recording]:
        """The ``"train"`` or ``"test"`` recordings of all classes, for a classifier."""
        raise NotImplementedError


class Cwru(Dataset):
    name, has_like_sensors = "cwru", True
    protocols = ("standard", "other-load", "one-class", "fault-type", "fault-type-lone")

    def seen(self) -> list[Recording]:
        return cwru.training_set()

    def unseen(self) -> Held:
        note = "as in the paper, support and queries are separate windows of one recording"
        return Held(cwru.held_out_set(), notes=(note,))

    def folds(self, protocol: str) -> list[Held]:
        if protocol in ("other-load", "one-class"):
            idle, loaded = cwru.held_out_set(0), cwru.held_out_set(3)
            return [Held(idle, loaded, one_class=protocol == "one-class")]
        if protocol == "fault-type":
            sizes = set(cwru.FAULT_MILS)
            return [
                Held(cwru.by_type("DE", sizes - {mils}), cwru.by_type("DE", [mils]))
                for mils in cwru.FAULT_MILS
            ]
        if protocol == "fault-type-lone":
            bearings = [cwru.by_type("DE", [mils]) for mils in cwru.FAULT_MILS]
            return [Held(support, query) for support, query in permutations(bearings, 2)]
        return super().folds(protocol)

    def labelled(self, part: str) -> list[Recording]:
        load_hp = 0 if part == "train" else 3
        return cwru.load(cwru.faults("FE", load_hp) + cwru.faults("DE", load_hp))


@dataclass
class Hst(Dataset):
    """``seconds`` is the length of each class in the few-shot split, and its number of windows."""

    seconds: float = 500
    name, is_simulated = "hst (simulated)", True
    protocols = ("standard", "one-class", "other-speed")

    def sized(self, windows: int) -> Dataset:
        return Hst(windows)

    def seen(self) -> list[Recording]:
        return hst.runs(
            hst.SEEN, self.seconds / len(hst.MIXED_SPEEDS), hst.TRAINING, hst.MIXED_SPEEDS
        )

    def unseen(self) -> Held:
        support, query = (hst.runs(hst.UNSEEN, self.seconds, n) for n in (hst.SUPPORT, hst.QUERY))
        return Held(support, query)

    def folds(self, protocol: str) -> list[Held]:
        if protocol != "other-speed":
            return super().folds(protocol)
        speeds = [speed for speed in hst.MIXED_SPEEDS if speed != USUAL_SPEED]
        seconds = self.seconds / len(speeds)
        support = hst.runs(hst.UNSEEN, seconds, hst.SUPPORT)
        return [
            Held(support, hst.runs(hst.UNSEEN, seconds, hst.QUERY, [speed])) for speed in speeds
        ]

    def labelled(self, part: str) -> list[Recording]:
        seconds, run = (120, hst.TRAINING) if part == "train" else (60, hst.TEST)
        return hst.runs(CLASSES, seconds, run, hst.MIXED_SPEEDS)


@dataclass
class Fleet(Dataset):
    """The classes of ``hst``, on cars that differ. Support and queries never share a car."""

    seconds: float = 500
    name, is_simulated = "hst-fleet (simulated)", True

    def sized(self, windows: int) -> Dataset:
        return Fleet(windows)

    def seen(self) -> list[Recording]:
        return hst.fleet_runs(hst.SEEN, self.seconds, hst.TRAINING)

    def unseen(self) -> Held:
        support, query = (
            hst.fleet_runs(hst.UNSEEN, self.seconds, n) for n in (hst.SUPPORT, hst.QUERY)
        )
        return Held(support, query)

    def labelled(self, part: str) -> list[Recording]:
        seconds, run = (480, hst.TRAINING) if part == "train" else (240, hst.TEST)
        return hst.fleet_runs(CLASSES, seconds, run)


DATASETS: dict[str, Dataset] = {"cwru": Cwru(), "hst": Hst(), "hst-fleet": Fleet()}
