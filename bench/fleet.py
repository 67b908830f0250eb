"""Whether a trained model helps diagnosis, on the simulated fleet and on real machines.

    python -m bench.fleet [MODEL]    # by default it trains one, as `railkern train hst-fleet` does
    python -m bench.fleet --real

No model sees a class that it is scored on.
"""

import logging
import sys
from statistics import fmean

import torch
from torch.nn.functional import normalize

import railkern
from bench import trials
from railkern.data import hst
from railkern.data.simulator import simulate
from railkern.diagnosis import Diagnoser

COLUMNS = ["Nearest", "Named", "Healthy passed", "Sure and wrong"]


def by_cosine(model, examples, queries):
    """The nearest class by the means of ``model.embed``, with nothing else."""

    def mean(recording):
        windows = recording.x.unfold(-1, model.window, model.window).transpose(0, 1)
        return normalize(model.embed(windows).mean(0), dim=0)

    known = torch.stack(list(map(mean, examples)))
    return [[examples[(known @ mean(each)).argmax()].label == each.label] for each in queries]


def by_diagnosis(model, examples, queries):
    diagnoser = Diagnoser.from_examples(examples, model)
    for query in queries:
        verdict, truth = diagnoser.diagnose(query, explain=False), query.label
        is_right = verdict.label == truth
        is_passed = is_right if truth == diagnoser.healthy else None
        yield (
            verdict.nearest == truth,
            is_right,
            is_passed,
            verdict.confidence >= 0.9 and not is_right,
        )


def show(name, tasks):
    """From triples of a model, examples and queries."""
    methods = {
        "no model": lambda _, *task: by_diagnosis(None, *task),
        "with the model": by_diagnosis,
        "cosine of its features": by_cosine,
    }
    for method, judge in methods.items():
        columns = zip(*(row for task in tasks for row in judge(*task)), strict=True)
        known = [[flag for flag in column if flag is not None] for column in columns]
        cells = [f"{fmean(each):.2f}" if each else "" for each in known] + [""] * len(COLUMNS)
        print(f"| {name} | {method} | {' | '.join(cells[: len(COLUMNS)])} |", flush=True)


def on_the_fleet(model, healthy_cars):
    """One car for each of five faults, and other cars as the queries."""
    for seed in range(200, 204):
        faults = [hst.UNSEEN[(seed + n) % len(hst.UNSEEN)] for n in range(5)]
        names = faults + ["normal"] * healthy_cars
        cars = enumerate(names + 3 * (faults + ["normal"] * (healthy_cars // 2)))
        runs = [simulate(name, 20, run=n, seed=seed, fleet=True) for n, name in cars]
        yield model, runs[: len(names)], runs[len(names) :]


def on_a_machine(task):
    """Every other fault trains a model. The rest, and healthy, are diagnosed across conditions."""
    rows = trials.recordings_of(task)
    faults = sorted({row.label for row in rows} - {"healthy"})
    seen = [row for row in rows if row.label in faults[::2]]
    model = railkern.train(seen)
    rest = [row for row in rows if row not in seen]
    return [(model, *split) for split in trials.splits(task, rest)]


if __name__ == "__main__":
    logging.disable()
    print(f"| Task | Method | {' | '.join(COLUMNS)} |\n|---|---|" + "--:|" * len(COLUMNS))
    if "--real" in sys.argv:
        for task in {each.machine: each for each in reversed(trials.tasks())}.values():
            if len({row.label for row in trials.recordings_of(task)}) > 6:
                show(task, on_a_machine(task))
    else:
        model = railkern.load(sys.argv[1]) if sys.argv[1:] else railkern.train("hst-fleet")
        show("Fleet, with four healthy cars", list(on_the_fleet(model, 4)))
        show("Fleet, with none", list(on_the_fleet(model, 0)))
