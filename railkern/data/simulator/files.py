"""Simulated runs as files, in a folder for each class."""

from collections.abc import Sequence
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from railkern import storage
from railkern.checks import check_count
from railkern.data.simulator import CLASSES, UNITS, USUAL_SPEED, simulate
from railkern.progress import progress_bar


def write_runs(
    out: Path,
    classes: Sequence[str],
    speed: Sequence[float | None],
    runs: int,
    seconds: float,
    severity: float | None = None,
    force: bool = False,
    **settings: Any,
) -> list[Path]:
    """``classes`` are names or their starts. ``settings`` go to ``simulate`` and each file."""
    pairs = [name for name in classes if "+" in name]
    starts = tuple(start for start in classes if start not in pairs)
    if strangers := [s for s in starts if not any(name.startswith(s) for name in CLASSES)]:
        raise ValueError(f"no class starts with {strangers[0]}: there are {', '.join(CLASSES)}")
    faults = [name for name in CLASSES if name.startswith(starts)] + pairs
    cases = {}
    for fault, kmh, run in product(faults, speed, range(check_count("runs", runs, low=1))):
        where = ["fleet"] if settings["fleet"] else []
        where += [f"{kmh or USUAL_SPEED:g}kmh"] if kmh or not where else []
        cases[out / fault / f"{'-'.join(where)}-seed{settings['seed']}-run{run}.npz"] = (
            fault,
            kmh,
            run,
        )
    if not force and (taken := next(filter(Path.exists, cases), None)):
        raise FileExistsError(f"{taken} exists. Pass another --seed, or --force to replace it")

    for path, (fault, kmh, run) in progress_bar(cases.items(), "simulating", "run"):
        made = simulate(fault, seconds, speed=kmh, severity=severity, run=run, **settings)
        about: dict[str, Any] = {"fs": made.fs, "channels": made.channels, "units": UNITS}
        about |= {"speed": made.speed, "severity": float(made.conditions["severity"])}
        with storage.replacing(storage.prepared(path)) as file:
            np.savez(file, x=made.x.numpy(), **about, **settings)
    return list(cases)
