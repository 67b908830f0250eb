"""Fits the coefficients of diagnosis, on ten real machines and the simulator.

    python -m bench.calibrate    # rewrites railkern/diagnosis/calibration.json

Every machine counts alike, and within it every task. `bench.field` scores each machine under a fit
that leaves it out.
"""

import json
from collections import Counter
from typing import NamedTuple

import torch
from torch.nn.functional import cross_entropy, pad

from bench import trials
from railkern.diagnosis.calibration import TABLE, Calibration, signs_of_class, signs_of_state
from railkern.diagnosis.judge import Judge
from railkern.progress import progress_bar

# How often each kind of query is taken to occur, by its round and whether its class has examples.
# Most queries in use are of a known class, in a condition that the examples have.
PRIORS = {
    ("again", True): 4.0,
    ("again", False): 0.4,
    ("across", True): 1.0,
    ("across", False): 0.8,
    ("alone", True): 2.0,
    ("alone", False): 1.0,
}
RIDGE = 2.5e-4
RIGHT, OTHER, NEW = range(3)


class Case(NamedTuple):
    machine: str
    task: str
    kind: str
    outcome: int
    signs: dict
    margins: torch.Tensor | None  # from the true class to each class, if it has examples


@torch.no_grad()
def cases_of(machine, task, rounds):
    for kind, library, queries in rounds:
        judge = Judge(library)
        for query in queries:
            found, truth = judge.evidence(judge.part(query).sighted), query.recording.label
            is_right, margins = library.names[int(found.nearest_class)] == truth, None
            outcome = RIGHT if is_right else OTHER if truth in library.names else NEW
            if not found.comparison:
                yield Case(machine, task, kind, outcome, signs_of_state(found.departure), None)
                continue
            if outcome != NEW:
                distances = found.comparison.distances[0]
                margins = distances - distances[library.names.index(truth)]
            yield Case(machine, task, kind, outcome, signs_of_class(found.comparison), margins)


def all_cases():
    cases = list(cases_of("simulator", "", trials.simulated_rounds()))
    for task in progress_bar(trials.tasks(), "measuring", "task"):
        cases += cases_of(task.machine, str(task), trials.rounds_of(task))
    return cases


def weights_of(cases):
    cells = [(each.machine, each.task, each.kind, each.outcome != NEW) for each in cases]
    sizes, tasks = Counter(cells), Counter(machine for machine, _ in {c[:2] for c in cells})
    weights = torch.tensor([PRIORS[c[2:]] / sizes[c] / tasks[c[0]] for c in cells]).double()
    return weights / weights.sum()


def minimised(loss, *shape):
    values = torch.zeros(shape, dtype=torch.float64, requires_grad=True)
    optimiser = torch.optim.LBFGS([values], max_iter=500, line_search_fn="strong_wolfe")

    def step():
        optimiser.zero_grad()
        total = loss(values) + RIDGE * values.square().sum()
        total.backward()
        return total

    optimiser.step(step)
    return values.detach().round(decimals=3).tolist()


def log_odds(cases, outcomes):
    """For each of these outcomes against ``NEW``, the coefficient of each sign."""
    x = torch.tensor([[float(sign) for sign in each.signs.values()] for each in cases]).double()
    y, weights = torch.tensor([[*outcomes, NEW].index(c.outcome) for c in cases]), weights_of(cases)
    rows = minimised(
        lambda b: weights @ cross_entropy(pad(x @ b.T, (0, 1)), y, reduction="none"),
        len(outcomes),
        x.shape[1],
    )
    return [dict(zip(cases[0].signs, row, strict=True)) for row in rows]


def sharpness_of(cases):
    margins = torch.nn.utils.rnn.pad_sequence([each.margins for each in cases], True, 1e3)
    weights = weights_of(cases)
    return 1 + minimised(lambda s: weights @ (-(1 + s) * margins).logsumexp(1))


def fitted(cases, without=None):
    cases = [each for each in cases if each.machine != without]
    right, other = log_odds([each for each in cases if each.kind != "alone"], [RIGHT, OTHER])
    (in_state,) = log_odds([each for each in cases if each.kind == "alone"], [RIGHT])
    sharpness = sharpness_of([each for each in cases if each.margins is not None])
    return Calibration(right, other, in_state, round(sharpness, 3))


if __name__ == "__main__":
    TABLE.write_text(json.dumps(fitted(all_cases())._asdict(), indent=2) + "\n")
    print(TABLE.read_text())
