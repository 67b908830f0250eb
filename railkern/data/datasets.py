"""Data sets: what to train on and what to test on. Nothing is read until it is asked for."""

from typing import NamedTuple

from railkern.data import cwru, hst
from railkern.data.recordings import Recording
from railkern.data.simulator import CLASSES


class Held(NamedTuple):
    """Recordings of classes that training does not see.

    Attributes:
        support: Where examples come from.
        query: Where queries come from, or ``None`` for other windows of the same recordings.
        notes: What a reader of the score should know.
    """

    support: list[Recording]
    query: list[Recording] | None = None
    notes: tuple[str, ...] = ()


class Dataset:
    """A source of recordings, split by class for few-shot models and by recording for classifiers.

    Attributes:
        test_windows: How many windows of each test recording to use, or ``None`` for all.
    """

    name: str
    test_windows: int | None = 500

    def window(self) -> int:
        """The usual number of samples in one."""
        return 243

    def is_coupled(self) -> bool:
        """Whether its sensors are tied closely enough to predict one another."""
        return False

    def seen_classes(self) -> list[str]:
        """The names of the training classes, where a test could meet them again."""
        return []

    def seen(self) -> list[Recording]:
        """The training classes of the few-shot split."""
        raise NotImplementedError

    def unseen(self) -> Held:
        """The test classes of the few-shot split."""
        raise NotImplementedError

    def validation(self) -> Held | None:
        """Classes to score when training ends, if any are set aside."""
        return None

    def invent(self, recordings: list[Recording]) -> list[Recording]:
        """These recordings, and any further classes that can be made from them."""
        return recordings

    def labelled(self, part: str) -> list[Recording]:
        """The ``"train"`` or ``"test"`` recordings of all classes, for a classifier."""
        raise NotImplementedError


class Cwru(Dataset):
    name = "cwru"

    def seen(self) -> list[Recording]:
        return cwru.training_set()

    def unseen(self) -> Held:
        note = "as in the paper, support and queries are separate windows of one recording"
        return Held(cwru.held_out_set(), notes=(note,))

    def invent(self, recordings: list[Recording]) -> list[Recording]:
        return cwru.with_invented_classes(recordings)

    def labelled(self, part: str) -> list[Recording]:
        load_hp = 0 if part == "train" else 3
        return cwru.load(cwru.faults("FE", load_hp) + cwru.faults("DE", load_hp))


class Hst(Dataset):
    name = "hst (simulated)"

    def is_coupled(self) -> bool:
        return True

    def seen(self) -> list[Recording]:
        return hst.runs(hst.SEEN, 500, hst.TRAINING)

    def unseen(self) -> Held:
        return Held(hst.runs(hst.UNSEEN, 500, hst.SUPPORT), hst.runs(hst.UNSEEN, 500, hst.QUERY))

    def labelled(self, part: str) -> list[Recording]:
        seconds, run = (120, hst.TRAINING) if part == "train" else (60, hst.TEST)
        return hst.runs(CLASSES, seconds, run, hst.MIXED_SPEEDS)


DATASETS: dict[str, Dataset] = {"cwru": Cwru(), "hst": Hst()}
