"""The second paper's table and training curves."""

import statistics
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from railkern.data import hst
from railkern.data.simulator import CLASSES
from railkern.data.windows import Windows
from railkern.experiments.study import Shelf, Study
from railkern.groups import find_groups
from railkern.models import SynchronyConfig, TrainedModel
from railkern.plots.curves import plot_curves
from railkern.training.supervised import SupervisedSettings, confusion_of, metrics, train_classifier

WINDOW = 243
LAGS, VALIDATION_SECONDS, CURVE_POINTS = 6, 10, 10

GROUPINGS = {"GC": "consecutive", "ASGC": "envelope", "PSGC": "phase", "CSGC": "composite"}
ROWS = {"No groups": ("none", 1)} | {
    f"{name}-{count}": (grouping, count)
    for name, grouping in GROUPINGS.items()
    for count in (4, 8, 12)
}
# Those of ASGC-12 and PSGC-8 are not known to us.
PUBLISHED = {
    "No groups": 73.88,
    "GC-4": 87.87,
    "GC-8": 69.60,
    "GC-12": 65.26,
    "ASGC-4": 97.79,
    "ASGC-8": 91.52,
    "PSGC-4": 68.22,
    "PSGC-12": 91.08,
    "CSGC-4": 98.27,
    "CSGC-8": 92.67,
    "CSGC-12": 92.78,
}


@dataclass(frozen=True)
class ClassifierTrial:
    """All 31 classes of the fleet, whitened. Each seed trains on cars of its own."""

    grouping: str
    groups: int
    width: int
    settings: SupervisedSettings
    test_seconds: int

    def run(self, device: str, checkpoint: Path, shelf: Shelf) -> dict[str, Any]:
        """Takes no checkpoint, which would not hold the curve so far."""
        steps, seed = self.settings.steps, self.settings.seed
        parts = {
            "training": (2 * self.test_seconds, hst.TRAINING, seed),
            "validation": (min(VALIDATION_SECONDS, self.test_seconds), hst.VALIDATION, 0),
            "test": (self.test_seconds, hst.TEST, 0),
        }
        windows, validation, test = (shelf.get(k, v, partial(fleet, *v)) for k, v in parts.items())
        curve = []

        def watch(done: int, model: TrainedModel) -> None:
            if done % max(steps // CURVE_POINTS, 1) == 0:
                curve.append([done, metrics(confusion_of(model, validation))["accuracy"]])

        groups = find_groups(windows.batches(), self.groups, self.grouping)
        config = SynchronyConfig(groups, windows.classes, self.width, LAGS)
        model = train_classifier(windows, config, self.settings, device=device, watch=watch)
        parameters = sum(weight.numel() for weight in model.network.parameters())
        scores = metrics(confusion_of(model, test))
        return scores | {"parameters": parameters, "curve": curve, "groups": groups}


def fleet(seconds: float, run: int, seed: int = 0) -> Windows:
    return Windows(hst.fleet_runs(CLASSES, seconds, run, seed), WINDOW)


def groupings(study: Study) -> list[Path]:
    """Paper 2's table: thirteen groupings of the channels, over several trials."""
    trials = _completed(study)
    rows = [
        ["Method", "Parameters", "Accuracy", "Precision", "Recall", "F1", "The paper's accuracy"]
    ]
    for name, row in trials.items():
        results = [study.record_of(trial)["result"] for trial in row]
        rows.append([name, f"{statistics.fmean(each['parameters'] for each in results):,.0f}"])
        for metric in ("accuracy", "precision", "recall", "f1"):
            values = [100 * each[metric] for each in results]
            spread = f" ± {statistics.stdev(values):.1f}" if len(values) > 1 else ""
            rows[-1].append(f"{statistics.fmean(values):.1f}{spread}")
        rows[-1].append(f"{PUBLISHED[name]:.2f}" if name in PUBLISHED else "")
    caption = (
        f"Groupings on the simulated `hst-fleet`, which is not the paper's data. In percent, as "
        f"the mean and std of {study.size.trials} trials."
    )
    return study.write_table(
        "groupings", caption, rows, (t for row in trials.values() for t in row)
    )


def training_curves(study: Study) -> list[Path]:
    """Paper 2: validation accuracy during those same trials."""
    curves = {
        name: [study.record_of(trial)["result"]["curve"] for trial in row]
        for name, row in _completed(study).items()
    }
    panels = {
        f"{count} groups": {name: curves[name] for name in ROWS if ROWS[name][1] in (1, count)}
        for count in (4, 8, 12)
    }
    path = study.path("training-curves.png")
    plot_curves(panels, f"hst-fleet (simulated): mean and std of {study.size.trials} trials", path)
    return [path]


def _completed(study: Study) -> dict[str, list[ClassifierTrial]]:
    size = study.size
    trials = {
        name: [
            ClassifierTrial(
                grouping,
                count,
                size.filters,
                SupervisedSettings(size.steps, seed=seed),
                size.seconds,
            )
            for seed in range(size.trials)
        ]
        for name, (grouping, count) in ROWS.items()
    }
    study.complete(trial for of_seed in zip(*trials.values(), strict=True) for trial in of_seed)
    return trials
