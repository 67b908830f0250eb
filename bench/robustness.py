"""Does sensor-wise perturbation make a model robust? Trains on `hst`, and tests on worse sensors.

    python -m bench.robustness validation [CHANGE ...]   # where the settings were chosen
    python -m bench.robustness test [CHANGE ...]

Validation holds out the lateral dampers and four coil springs from the training classes.
"""

import sys
from dataclasses import replace

import torch

from railkern.data import hst
from railkern.data.simulator import simulate
from railkern.data.windows import Windows
from railkern.groups import find_groups
from railkern.training.episodic import train_few_shot
from railkern.training.evaluation import score_windows
from railkern.training.recipes import Recipe

USUAL = Recipe.usual("coherence")
EXACT = {"sensor_gains": 0.0}
CHANGES = {  # to the config, and to the settings
    "No perturbation": ({"sensor_perturb": False}, EXACT),
    "Perturbation at 0.3": ({"strength": 0.3}, EXACT),
    "Perturbation at 1": ({}, EXACT),
    "Perturbation at 3": ({"strength": 3.0}, EXACT),
    "Gains of 1%, perturbation at 1": ({}, {"sensor_gains": 0.01}),
    "Gains of 3%, no perturbation": ({"sensor_perturb": False}, {"sensor_gains": 0.03}),
    "Gains of 3%, perturbation at 1": ({}, {"sensor_gains": 0.03}),
    "The same with four synchrony groups": ({"groups": 4}, {"sensor_gains": 0.03}),
}
SENSORS = {"Exact": (0.0, 1.0), "Gains 3% off": (0.03, 1.0), "Three times the noise": (0.0, 3.0)}
HELD_OUT = ("lateral_damper", "coil_spring_1", "coil_spring_2", "coil_spring_5", "coil_spring_6")


def runs(classes, first, gain_error, noise):
    """Ten runs of ten seconds a class, each with gains of its own."""
    found = [simulate(c, 10, noise=noise, run=first + n) for c in classes for n in range(10)]
    return Windows([replace(r, x=r.x * (1 + gain_error * torch.randn(58, 1))) for r in found], 243)


if __name__ == "__main__":
    torch.manual_seed(0)
    held = [name for name in hst.SEEN if name.startswith(HELD_OUT)]
    is_test = sys.argv[1] == "test"
    seen, unseen = (hst.SEEN, hst.UNSEEN) if is_test else (sorted({*hst.SEEN} - {*held}), held)
    windows = Windows(hst.runs(seen, 125, hst.TRAINING, hst.MIXED_SPEEDS), 243)
    support = runs(unseen, 200, *SENSORS["Exact"])
    queries = [runs(unseen, 300, *sensors) for sensors in SENSORS.values()]
    print(f"| Training | {' | '.join(SENSORS)} |\n|---|--:|--:|--:|")
    for name in sys.argv[2:] or CHANGES:
        config, settings = CHANGES[name]
        if "groups" in config:
            config = {"groups": find_groups(windows.batches(), config["groups"])}
        model = train_few_shot(
            windows, replace(USUAL.config, **config), replace(USUAL.settings, **settings)
        )
        scores = [
            score_windows(model.network, support, q, episodes=300)[0].accuracy for q in queries
        ]
        print(f"| {name} | " + " | ".join(f"{100 * s:.1f}" for s in scores) + " |", flush=True)
