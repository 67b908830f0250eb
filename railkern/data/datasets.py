"""The built-in data sets, each split by class."""

from collections.abc import Callable
from dataclasses import dataclass

from railkern.data import cwru
from railkern.data.recordings import Recording


@dataclass(frozen=True)
class Dataset:
    """Recordings are read only when one of these functions is called.

    Attributes:
        train: The training classes.
        test: The test classes.
        invent: Adds classes made from the ones that it is given.
        window: The usual window, in samples.
        test_windows: How many windows of each test recording to use.
    """

    train: Callable[[], list[Recording]]
    test: Callable[[], list[Recording]]
    invent: Callable[[list[Recording]], list[Recording]]
    window: int = 243
    test_windows: int = 500


DATASETS = {"cwru": Dataset(cwru.training_set, cwru.held_out_set, cwru.with_invented_classes)}
