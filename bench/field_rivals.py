"""Diagnosis beside two general classifiers of time series, in accuracy and in time.

    pip install aeon
    OMP_NUM_THREADS=1 python -m bench.field_rivals

The tasks are `bench.field`'s on the first five machines. A rival gets up to eight windows of 2048
samples from each recording, divided by its std, and their scores are summed. Time runs from
examples in memory to the verdicts of all folds, after each method has been warmed up.
"""

import time
from statistics import fmean

import numpy as np
from aeon.classification.interval_based import QUANTClassifier
from aeon.transformations.collection.convolution_based import MiniRocket
from sklearn.linear_model import RidgeClassifierCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from bench.trials import recordings_of, splits, tasks
from railkern.diagnosis import Diagnoser

WINDOW, MOST_WINDOWS = 2048, 8


def ours(examples, queries):
    diagnoser = Diagnoser.from_examples(examples)
    return [diagnoser.diagnose(each, explain=False).nearest for each in queries]


def windows(recordings):
    """All their windows, and the recording that each is from."""
    cuts = []
    for each in recordings:
        x = (each.x - each.x.mean(-1, keepdim=True)) / each.x.std(-1).mean()
        length = min(WINDOW, x.shape[-1])
        cuts.append(x.unfold(-1, length, length).transpose(0, 1)[:MOST_WINDOWS].numpy())
    return np.concatenate(cuts), np.repeat(np.arange(len(cuts)), list(map(len, cuts)))


def rival(make, scores):
    def run(examples, queries):
        (x, owners), (asked, askers) = windows(examples), windows(queries)
        model = make().fit(x, np.array([each.label for each in examples])[owners])
        found = scores(model, asked)
        found = np.stack([-found, found], 1) if found.ndim == 1 else found
        return [model.classes_[found[askers == n].sum(0).argmax()] for n in range(len(queries))]

    return run


METHODS = {
    "railkern": ours,
    "MiniRocket": rival(
        lambda: make_pipeline(
            MiniRocket(2500, random_state=0),
            StandardScaler(with_mean=False),
            RidgeClassifierCV(np.logspace(-3, 3, 10)),
        ),
        lambda model, x: model.decision_function(x),
    ),
    "QUANT": rival(
        lambda: QUANTClassifier(random_state=0), lambda model, x: model.predict_proba(x)
    ),
}

if __name__ == "__main__":
    print(f"| Task | {' | '.join(METHODS)} |\n|---|--:|--:|--:|")
    accuracies, seconds = {name: [] for name in METHODS}, dict.fromkeys(METHODS, 0.0)
    for task in (each for each in tasks() if each.group == "field"):
        rows, cells = recordings_of(task, with_speed=False), []
        folds = list(splits(task, rows))
        for name, method in METHODS.items():
            method(list({each.label: each for each in rows}.values())[:2], rows[:1])
            start = time.process_time()
            right = [
                label == query.label
                for examples, queries in folds
                for label, query in zip(method(examples, queries), queries, strict=True)
            ]
            taken = time.process_time() - start
            accuracies[name].append(fmean(right))
            seconds[name] += taken
            cells.append(f"{fmean(right):.2f}, {taken:.2f} s")
        print(f"| {task} | {' | '.join(cells)} |", flush=True)
    totals = [f"{fmean(accuracies[name]):.3f}, {seconds[name]:.1f} s" for name in METHODS]
    print(f"| Mean accuracy, total time | {' | '.join(totals)} |")
