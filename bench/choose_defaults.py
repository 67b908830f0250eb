"""Scores a starting point, and one change at a time, on CWRU's fan end alone.

    python -m bench.choose_defaults [CHANGE ...]

The outer-race faults are held out, and then the others. The drive end, which is the test set, is
never read.
"""

import sys
from dataclasses import replace

import torch

from railkern.data import cwru
from railkern.data.datasets import DATASETS
from railkern.data.windows import Windows
from railkern.training.episodic import train_few_shot
from railkern.training.evaluation import score_windows
from railkern.training.recipes import Recipe

CONFIG, SETTINGS = (
    Recipe.usual().config,
    replace(Recipe.usual().settings, episodes=1000, ways=10, queries=5),
)
FOLDS, SEEDS = [("OR",), ("IR", "B")], (0, 1)
CHANGES = {
    "none": {},
    "no random gains": {"settings": replace(SETTINGS, gain_spread=0.0)},
    "one taper": {"config": replace(CONFIG, tapers=1)},
    "5 ways of 10 queries": {"settings": replace(SETTINGS, ways=5, queries=10)},
    "1500 episodes of those": {"settings": Recipe.usual().settings},
    "3000 episodes of those": {"settings": replace(Recipe.usual().settings, episodes=3000)},
    "real classes only": {"invents": False, "settings": replace(SETTINGS, ways=7)},
    "loss on the clean path": {"settings": replace(SETTINGS, loss_on_mean=False)},
    "no all-class loss": {"settings": replace(SETTINGS, all_class_weight=0.0)},
    "width 32": {"config": replace(CONFIG, width=32)},
}


def fan_end(load_hp, held_out, wanted):
    entries = cwru.faults("FE", load_hp)
    return cwru.load(entry for entry in entries if (entry.fault in held_out) == wanted)


def validate(held_out, seed, config=CONFIG, settings=SETTINGS, invents=True):
    """1-shot accuracy with queries from the same recording, and from the 3 hp one."""
    seen = cwru.training_set(mils=()) + fan_end(0, held_out, False)
    windows = Recipe(invents_classes=invents).windows(DATASETS["cwru"], seen)
    network = train_few_shot(windows, config, replace(settings, seed=seed)).network
    idle, loaded = (Windows(fan_end(hp, held_out, True), 243) for hp in (0, 3))
    return [score_windows(network, idle, query)[0].accuracy for query in (None, loaded)]


if __name__ == "__main__":
    print("| Change | Same recording | Other load |\n|---|--:|--:|")
    for name in sys.argv[1:] or CHANGES:
        runs = [validate(fold, seed, **CHANGES[name]) for fold in FOLDS for seed in SEEDS]
        same, other = 100 * torch.tensor(runs).mean(0)
        print(f"| {name} | {same:.2f} | {other:.2f} |", flush=True)
