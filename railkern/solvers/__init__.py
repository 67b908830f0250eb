"""Few-shot classifiers that need no training, with easyfsl's settings and scores.

Each is called as ``f(support, labels, query, *, bank=None, num_classes=None, **settings)``.
"""

from railkern.solvers.bd_cspn import bd_cspn
from railkern.solvers.evaluation import SOLVERS, evaluate
from railkern.solvers.finetune import finetune
from railkern.solvers.laplacian_shot import laplacian_shot
from railkern.solvers.nearest_mean import prototypical_networks, simple_shot
from railkern.solvers.pt_map import pt_map
from railkern.solvers.tim import tim
from railkern.solvers.transductive_finetuning import transductive_finetuning

__all__ = [
    "SOLVERS",
    "bd_cspn",
    "evaluate",
    "finetune",
    "laplacian_shot",
    "prototypical_networks",
    "pt_map",
    "simple_shot",
    "tim",
    "transductive_finetuning",
]
