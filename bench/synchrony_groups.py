"""Synchrony groups beside their controls.

python -m bench.synchrony_groups dsa        # real: 45 body sensors, from $RAILKERN_DATA/dsa
python -m bench.synchrony_groups hst        # simulated, whitened
python -m bench.synchrony_groups hst-raw    # simulated, as the paper feeds it
python -m bench.synchrony_groups hst-small  # simulated, whitened, on the paper's 3 s a speed

Groupings may follow the name. "banded-plv" is the mean of that measure over BANDS.
"""

import os
import sys
from pathlib import Path

import numpy as np
import torch

from railkern.data import hst
from railkern.data.datasets import DATASETS
from railkern.data.recordings import Recording
from railkern.data.simulator import CLASSES
from railkern.data.windows import Windows
from railkern.groups import find_groups
from railkern.models import SynchronyConfig
from railkern.training.supervised import SupervisedSettings, confusion_of, metrics, train_classifier

GROUPINGS = ["composite", "consecutive", "random", "none"]
BANDS = {"bands": [(0, 3), (3, 8), (8, 20), (20, 50), (50, 120)], "fs": 243}  # for the train


def dsa():
    """Barshan and Altun's Daily and Sports Activities: subjects 1 to 4 train, and 5 and 6 test."""
    data = dict(np.load(Path(os.environ["RAILKERN_DATA"]) / "dsa" / "dsa.npz"))
    recordings = [
        Recording(
            torch.from_numpy(x).float(), 25.0, tuple(data["channels"]), str(data["classes"][y])
        )
        for x, y in zip(data["x"], data["y"], strict=True)
    ]
    parts = (data["subject"] <= 4, data["subject"] > 4)
    return [Windows([recordings[n] for n in np.flatnonzero(part)], 125) for part in parts]


def simulated(name):
    if name == "hst-small":  # 25 windows, 20 samples apart
        train = hst.runs(CLASSES, (243 + 24 * 20) / 243, hst.TRAINING, hst.MIXED_SPEEDS)
    else:
        train = DATASETS["hst"].labelled("train")
    return Windows(train, 243), Windows(DATASETS["hst"].labelled("test"), 243)


if __name__ == "__main__":
    name = sys.argv[1]
    train, test = dsa() if name == "dsa" else simulated(name)
    lags, steps = (12 if name in ("hst", "hst-small") else 0), (400 if name == "dsa" else 1500)
    seeds = range(4 if name == "dsa" else 1)
    print("| Groups | Accuracy | Parameters |\n|---|--:|--:|")
    for grouping in sys.argv[2:] or GROUPINGS:
        scores = []
        for seed in seeds:
            measure = grouping.removeprefix("banded-")
            settings = {} if measure == grouping else BANDS
            groups = find_groups(train.batches(), 4, measure, seed=seed, **settings)
            config = SynchronyConfig(groups, train.classes, lags=lags)
            model = train_classifier(train, config, SupervisedSettings(steps, seed=seed))
            scores.append(100 * metrics(confusion_of(model, test))["accuracy"])
        spread = f" +/- {np.std(scores, ddof=1):.1f}" if len(scores) > 1 else ""
        parameters = sum(weight.numel() for weight in model.network.parameters())
        print(f"| {grouping} | {np.mean(scores):.1f}{spread} | {parameters:,} |", flush=True)
