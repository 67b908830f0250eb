"""Runs trials once each, and keeps every result beside its settings."""

import hashlib
import json
import multiprocessing
import os
import signal
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from dataclasses import asdict, dataclass
from itertools import batched
from pathlib import Path
from typing import Any, ClassVar, Protocol

import torch

import railkern
from railkern.checks import check_count
from railkern.progress import progress_bar
from railkern.storage import replacing


@dataclass(frozen=True)
class Size:
    """How much work the experiments do.

    Attributes:
        seeds: Trainings behind each few-shot figure.
        episodes: Of training, in the first paper's tables.
        width: Of ``ResNet12`` on the waveform, which is the paper's own model.
        test_episodes: For each figure and seed.
        windows: For each class, to test on.
        trials: Trainings behind each row of the second paper's table.
        steps: Of such a training.
        filters: Of its network.
        seconds: For each class, to test it on. It trains on twice as many.
        most_episodes: Cuts every few-shot training short.
    """

    seeds: int = 3
    episodes: int = 1500
    width: int = 16
    test_episodes: int = 1000
    windows: int = 500
    trials: int = 3
    steps: int = 500
    filters: int = 96
    seconds: int = 60
    most_episodes: int | None = None


SIZES = {
    "miniature": Size(
        seeds=1,
        width=2,
        test_episodes=4,
        windows=60,
        trials=1,
        steps=2,
        filters=12,
        seconds=2,
        most_episodes=2,
    ),
    "usual": Size(),
    "full": Size(episodes=3000, width=64, steps=3000, filters=224, trials=10),
}


class Shelf:
    """Data that neighbouring trials share, since it takes as long to make as some take to train."""

    def __init__(self) -> None:
        self._kept: dict[str, tuple[object, Any]] = {}

    def get[T](self, purpose: str, identity: object, make: Callable[[], T]) -> T:
        if purpose not in self._kept or self._kept[purpose][0] != identity:
            self._kept.pop(purpose, None)  # before its successor takes as much memory
            self._kept[purpose] = identity, make()
        return self._kept[purpose][1]


class Trial(Protocol):
    """A frozen dataclass whose fields decide its result."""

    __dataclass_fields__: ClassVar[dict[str, Any]]

    def run(self, device: str, checkpoint: Path, shelf: Shelf) -> dict[str, Any]: ...


@dataclass(frozen=True)
class Study:
    """A folder of results.

    Attributes:
        data: The data sets to use, where an experiment has a choice.
        jobs: Above 1, so many trials run at once, each in a process with one thread.
    """

    folder: Path
    size: Size = SIZES["usual"]
    data: Sequence[str] = ("hst-fleet", "cwru")
    device: str = "cpu"
    jobs: int = 1

    def __post_init__(self) -> None:
        check_count("jobs", self.jobs, low=1)
        check_count("seeds", self.size.seeds, low=1)

    def complete(self, trials: Iterable[Trial]) -> None:
        """Run those that have no result yet, in about this order."""
        files = {self._file_of(trial): trial for trial in trials}
        waiting = [(trial, path, self.device) for path, trial in files.items() if not path.exists()]
        (self.folder / "runs").mkdir(parents=True, exist_ok=True)
        done = len(files) - len(waiting)
        with progress_bar(
            None, "trials", "trial", total=len(files), initial=done, smoothing=0
        ) as bar:
            if min(self.jobs, len(waiting)) <= 1:
                _run_all(waiting, bar.update)
                return
            pool = ProcessPoolExecutor(
                self.jobs, multiprocessing.get_context("spawn"), _start_worker
            )
            try:
                size = min(-(-len(waiting) // self.jobs), 6)
                tasks = [
                    pool.submit(_run_all, part) for part in batched(waiting, size, strict=False)
                ]
                for finished in as_completed(tasks):
                    bar.update(finished.result())
            finally:
                pool.shutdown(cancel_futures=True)

    def record_of(self, trial: Trial) -> dict[str, Any]:
        """Its ``settings``, its ``result``, and what ran it."""
        path = self._file_of(trial)
        try:
            return json.loads(path.read_bytes())
        except ValueError as error:
            raise ValueError(f"{path} is damaged ({error}). Delete it to run it again") from error

    def path(self, name: str) -> Path:
        self.folder.mkdir(parents=True, exist_ok=True)
        return self.folder / name

    def write_table(
        self, name: str, caption: str, rows: Sequence[Sequence[str]], trials: Iterable[Trial]
    ) -> list[Path]:
        """As Markdown, and as JSON that holds the record of every trial behind it."""
        head, *body = ("| " + " | ".join(row) + " |" for row in rows)
        rule = "|---|" + "--:|" * (len(rows[0]) - 1)
        table, records = self.path(f"{name}.md"), self.path(f"{name}.json")
        table.write_text("\n".join([caption, "", head, rule, *body, ""]), "utf-8")
        runs = [self.record_of(trial) for trial in dict.fromkeys(trials)]
        records.write_text(json.dumps({"caption": caption, "rows": rows, "runs": runs}, indent=1))
        return [table, records]

    def _file_of(self, trial: Trial) -> Path:
        identity = json.dumps([railkern.__version__, asdict(trial)], sort_keys=True)
        return self.folder / "runs" / f"{hashlib.sha256(identity.encode()).hexdigest()[:16]}.json"


def _run_all(work: Sequence[tuple[Trial, Path, str]], advance: Callable[[], object] = int) -> int:
    shelf = Shelf()
    for each in work:
        _run(*each, shelf)
        advance()
    return len(work)


def _run(trial: Trial, path: Path, device: str, shelf: Shelf) -> None:
    checkpoint, start = path.with_suffix(".checkpoint"), time.monotonic()
    record = {
        "settings": asdict(trial),
        "result": trial.run(device, checkpoint, shelf),
        "seconds": round(time.monotonic() - start, 1),
        "railkern": railkern.__version__,
        "torch": torch.__version__,
        "device": device,
        "threads": torch.get_num_threads(),
    }
    with replacing(path) as file:
        file.write(json.dumps(record, indent=1).encode())
    checkpoint.unlink(missing_ok=True)


def _start_worker() -> None:
    """A worker ends with its parent, or it would race the run that resumes this one."""

    def follow_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    torch.set_num_threads(1)
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    threading.Thread(target=follow_parent, daemon=True).start()
