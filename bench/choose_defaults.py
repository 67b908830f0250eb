"""Scores a starting point, and one change at a time, on CWRU's fan end alone.

    python -m bench.choose_defaults [CHANGE ...]

Each fault size is held out in turn. The drive end, which is the test set, is never read.
"""

import sys
from dataclasses import replace

import torch

from railkern.data import cwru
from railkern.data.windows import Windows
from railkern.models import SPIMCLConfig
from railkern.training.episodic import EpisodicSettings, train
from railkern.training.evaluation import evaluate

CONFIG, SETTINGS = SPIMCLConfig(), EpisodicSettings(episodes=1000, loss_on_mean=False)
CHANGES = {
    "starting point": {},
    "another seed": {"settings": replace(SETTINGS, seed=1)},
    "real classes only": {"invent": list},
    "waveform": {"config": replace(CONFIG, front_end="waveform")},
    "pair scale": {"config": replace(CONFIG, scale="pair")},
    "NoSP": {"config": replace(CONFIG, sensor_perturb=False)},
    "NoMP": {"config": replace(CONFIG, model_perturb=False)},
    "loss on the mean": {"settings": replace(SETTINGS, loss_on_mean=True)},
    "no all-class loss": {"settings": replace(SETTINGS, all_class_weight=0.0)},
    "learning rate 0.001": {"settings": replace(SETTINGS, learning_rate=1e-3)},
    "width 32": {"config": replace(CONFIG, width=32)},
    "3000 episodes": {"settings": replace(SETTINGS, episodes=3000)},
}


def validate(held_out, config=CONFIG, settings=SETTINGS, invent=cwru.with_invented_classes):
    """1-shot accuracy with queries from the same recording, and from the 3 hp one."""
    seen = cwru.training_set(set(cwru.FAULT_MILS) - {held_out})
    network = train(Windows(invent(seen), 243), config, settings).network
    idle, loaded = (Windows(cwru.load(cwru.faults("FE", hp, [held_out])), 243) for hp in (0, 3))
    # Two of the sizes have only four classes.
    return [evaluate(network, idle, query, ways=4)[0].accuracy for query in (None, loaded)]


if __name__ == "__main__":
    print("| Change | Same recording | Other load |\n|---|--:|--:|")
    for name in sys.argv[1:] or CHANGES:
        folds = torch.tensor([validate(mils, **CHANGES[name]) for mils in cwru.FAULT_MILS])
        same, other = 100 * folds.mean(0)
        print(f"| {name} | {same:.2f} | {other:.2f} |", flush=True)
