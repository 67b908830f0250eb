"""Drawn episodes, and each solver with its namesake in easyfsl."""

import math
import random

import torch

from railkern import solvers

NAMES = {
    "PrototypicalNetworks": solvers.prototypical_networks,
    "SimpleShot": solvers.simple_shot,
    "BDCSPN": solvers.bd_cspn,
    "LaplacianShot": solvers.laplacian_shot,
    "PTMAP": solvers.pt_map,
    "TIM": solvers.tim,
    "Finetune": solvers.finetune,
    "TransductiveFinetuning": solvers.transductive_finetuning,
}


def episode(ways=5, shots=5, queries=75, features=640, batch=(), dtype=torch.float32):
    """Rows like those after a network's last ReLU, with the labels in no order."""
    centres = torch.randn(*batch, ways, features, dtype=dtype)
    labels = torch.arange(ways).repeat(shots)[torch.randperm(ways * shots)]
    rows = (0.22 * centres[..., y, :] + 0.3 for y in (labels, torch.arange(queries) % ways))
    support, query = ((x + torch.randn_like(x)).relu() for x in rows)
    return support, labels, query


def drawn_shape(rng, most_ways=50, most_shots=20, most_features=2048):
    """Ways, shots, queries and features, each log-uniform."""

    def between(low, high):
        return round(math.exp(rng.uniform(math.log(low), math.log(high))))

    ways = between(2, most_ways)
    return ways, between(1, most_shots), ways * 15, between(32, most_features)


def drawn_case(solver, seed):
    """A small episode, whose queries need not share out evenly, and settings off the defaults."""
    rng = random.Random(seed)
    torch.manual_seed(seed)
    ways, shots, _, features = drawn_shape(rng, 12, 6, 200)
    settings = {
        name: round(value * rng.uniform(0.3, 1)) + 1
        if isinstance(value, int)
        else value * rng.uniform(0.5, 2)
        for name, value in solver.defaults.items()
    }
    if "fine_tuning_lr" in settings and solver is not solvers.pt_map:
        settings["fine_tuning_lr"] *= 10
    shape = ways, shots, rng.randint(ways + 3, 70), features
    return episode(*shape, dtype=torch.float64), settings if seed else {}
