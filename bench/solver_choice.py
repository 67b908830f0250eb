"""Every solver on real features, balanced and not: python -m bench.solver_choice

The features are the untrained spectrum's, at unit length. An episode has 5 ways, 1 shot and 45
queries. CWRU's support is at 0 hp and its queries at 3 hp. `dsa`'s are from other people.
"""

import os
import time
from pathlib import Path

import numpy as np
import torch
from torch.nn.functional import normalize

from railkern import solvers
from railkern.data import cwru
from railkern.data.windows import Windows
from railkern.models import SPIMCLConfig

EPISODES = 2000


def features(seen, *sets):
    """Each set of windows and labels as features and labels, centred on the windows `seen`."""
    model = SPIMCLConfig(method="untrained").build(*seen.shape[1:], seen)
    return [(normalize(model.clean(x)), y) for x, y in sets]


def bearings():
    idle, loaded = (Windows(cwru.held_out_set(hp), 243) for hp in (0, 3))
    seen = Windows(cwru.training_set(), 243).sample()
    return features(seen, (idle[:], idle.labels), (loaded[:], loaded.labels))


def activities():
    data = np.load(Path(os.environ["RAILKERN_DATA"]) / "dsa" / "dsa.npz")
    x, y, person = (torch.from_numpy(data[name]) for name in ("x", "y", "subject"))
    x, is_support = x.float(), person <= 2
    return features(x[is_support], *((x[part], y[part]) for part in (is_support, ~is_support)))


if __name__ == "__main__":
    torch.set_num_threads(1)
    banks = [bearings(), activities()]
    rows = [(name, name, {}) for name in solvers.SOLVERS]
    rows.append(("soft_kmeans, ungated", "soft_kmeans", {"gated": False}))
    print("| Solver | CWRU, even | Dirichlet | ms | `dsa`, even | Dirichlet | ms |")
    print("|---|" + "--:|" * 6)
    for title, name, settings in rows:
        cells, task = [], {"shots": 1, "queries": 9, "episodes": EPISODES, **settings}
        for support, queries in banks:
            start = time.perf_counter()
            for dirichlet in (None, 2):
                score = solvers.evaluate(
                    name, *support, query_set=queries, dirichlet=dirichlet, **task
                )
                cells.append(f"{100 * score.accuracy:.1f} ± {100 * score.ci95:.1f}")
            cells.append(f"{500 * (time.perf_counter() - start) / EPISODES:.2f}")
        print(f"| `{title}` | {' | '.join(cells)} |", flush=True)
