"""SPI-MCL on the simulated fleet, with every fault held out in turn.

    python -m bench.fleet_folds [EPISODES SECONDS FRONT_END]    # seconds of each class to train on

Each of six folds tests on five faults of mixed kinds, at one shot, and trains on all the other
classes. "Pooled" takes the mean features of a run of 10 s for each example and each query.
"""

import sys
from dataclasses import replace
from statistics import fmean

import torch
from torch.nn.functional import normalize

from railkern import solvers
from railkern.data import hst
from railkern.data.episodes import EpisodeSampler, Rows
from railkern.data.simulator import CLASSES
from railkern.data.windows import Windows
from railkern.solvers.evaluation import score_episodes
from railkern.training.episodic import train_few_shot
from railkern.training.recipes import Recipe

FOLDS = [CLASSES[1 + first :: 6] for first in range(6)]
WINDOW = 243


@torch.no_grad()
def scores(network, support, query):
    paths = [network.embed(batch) for windows in (support, query) for batch in windows.batches()]
    bank = [torch.cat(path) for path in zip(*paths, strict=True)]
    unit = normalize(bank[0])

    def score(classify, shots=1, size=1):
        rows = [Rows(each.labels[::size], each.classes) for each in (support, query)]
        sampler = EpisodeSampler(rows[0], 5, shots, 10, rows[1])
        found = score_episodes(classify, sampler, 1000, 0, unit.device, len(support) // size)
        return 100 * found.accuracy

    def own(paths):
        return lambda *rows: network.classify_rows(paths, *rows, num_classes=5).log_probs

    pooled = [path.unflatten(0, (-1, hst.FLEET_SECONDS)).mean(1) for path in bank]
    found = {"1 shot": score(own(bank)), "5 shots": score(own(bank), shots=5)}
    for name in ("bd_cspn", "tim", "pt_map"):
        solver = getattr(solvers, name)
        found[name] = score(lambda *rows, solver=solver: solver(*rows, bank=unit, num_classes=5))
    return found | {"Pooled": score(own(pooled), size=hst.FLEET_SECONDS)}


if __name__ == "__main__":
    episodes, seconds, front_end = sys.argv[1:] or (500, 500, "coherence")
    recipe, runs = Recipe.usual(front_end), hst.fleet_runs(CLASSES, int(seconds), hst.TRAINING)
    settings, rows = replace(recipe.settings, episodes=int(episodes)), []
    for fold in FOLDS:
        seen = Windows([each for each in runs if each.label not in fold], WINDOW)
        network = train_few_shot(seen, recipe.config, settings).network.eval()
        tests = [Windows(hst.fleet_runs(fold, 500, n), WINDOW) for n in (hst.SUPPORT, hst.QUERY)]
        rows.append(scores(network, *tests))
        if len(rows) == 1:
            print(f"| Held out | {' | '.join(rows[0])} |\n|---|{'--:|' * len(rows[0])}")
        cells = " | ".join(f"{each:.1f}" for each in rows[-1].values())
        print(f"| {', '.join(fold)} | {cells} |", flush=True)
    print(f"| Mean | {' | '.join(f'{fmean(row[name] for row in rows):.1f}' for name in rows[0])} |")
