"""A solver's accuracy over many episodes."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor

from railkern.checks import check_choice, check_count, describe
from railkern.data.episodes import EpisodeSampler, Rows
from railkern.ops.arguments import check_floats
from railkern.ops.soft_kmeans import soft_kmeans
from railkern.progress import progress_bar
from railkern.solvers.bd_cspn import bd_cspn
from railkern.solvers.finetune import finetune
from railkern.solvers.laplacian_shot import laplacian_shot
from railkern.solvers.nearest_mean import prototypical_networks, simple_shot
from railkern.solvers.pt_map import pt_map
from railkern.solvers.tim import tim
from railkern.solvers.transductive_finetuning import transductive_finetuning


def _soft_kmeans(*episodes: Tensor, **settings: Any) -> Tensor:
    settings = {"scale": 0.2, "gated": True} | settings
    return soft_kmeans(*episodes, **settings).log_probs


#: Every solver by name, and :func:`railkern.soft_kmeans` with a scale of 0.2 and its gate on.
SOLVERS: dict[str, Callable[..., Tensor]] = {
    "prototypical_networks": prototypical_networks,
    "simple_shot": simple_shot,
    "finetune": finetune,
    "bd_cspn": bd_cspn,
    "laplacian_shot": laplacian_shot,
    "pt_map": pt_map,
    "tim": tim,
    "transductive_finetuning": transductive_finetuning,
    "soft_kmeans": _soft_kmeans,
}


@dataclass(frozen=True)
class Score:
    """One method's result.

    Attributes:
        accuracy: The mean over episodes.
        ci95: Half the width of its 95% interval.
        confusion: ``(classes, classes)``, counts of queries by true class and predicted class.
    """

    accuracy: float
    ci95: float
    confusion: Tensor

    @classmethod
    def pooled(cls, folds: Sequence["Score"]) -> "Score":
        """The mean of independent tests on the same classes."""
        return cls(
            sum(fold.accuracy for fold in folds) / len(folds),
            math.hypot(*(fold.ci95 for fold in folds)) / len(folds),
            torch.stack([fold.confusion for fold in folds]).sum(0),
        )


@torch.no_grad()
def evaluate(
    solver: str | Callable[..., Tensor],
    features: Tensor,
    labels: Tensor,
    *,
    ways: int = 5,
    shots: int = 5,
    queries: int = 15,
    episodes: int = 1000,
    dirichlet: float | None = None,
    query_set: tuple[Tensor, Tensor] | None = None,
    seed: int = 0,
    **settings: Any,
) -> Score:
    """Score a solver on episodes that are drawn from a bank of features.

    Args:
        solver: One of ``SOLVERS``, by name or itself, or a function that is called like them.
        features: ``(rows, D)``. The solvers' defaults suit rows of unit length.
        labels: Integers ``(rows,)``. The confusion follows their sorted order.
        queries: For each class, on average.
        dirichlet: Draw the classes' shares of each episode's queries from a Dirichlet distribution
            of this concentration. Veilleux et al. (2021) take 2. By default the shares are even.
        query_set: Other features and labels of the same classes, to take the queries from.
        seed: Fixes the episodes, whatever the solver.
        settings: The solver's.
    """
    solve = SOLVERS[check_choice("solver", solver, SOLVERS)] if isinstance(solver, str) else solver
    rows, query_rows = _rows(features, labels), _rows(*query_set) if query_set else None
    bank = torch.cat([features, query_set[0]]) if query_set else features
    sampler = EpisodeSampler(rows, ways, shots, queries, query_rows, dirichlet)
    classify = partial(solve, bank=bank, num_classes=ways, **settings)
    first_query = len(features) if query_set else 0
    return score_episodes(classify, sampler, episodes, seed, bank.device, first_query, at_once=250)


def score_episodes(
    classify: Callable[[Tensor, Tensor, Tensor], Tensor],
    sampler: EpisodeSampler,
    episodes: int,
    seed: int,
    device: torch.device,
    first_query: int = 0,
    asked: slice = slice(None),
    at_once: int = 16,
    progress: bool = True,
) -> Score:
    """``classify`` maps rows of a bank ``(E, N)``, labels and rows ``(E, M)`` to scores.

    Args:
        first_query: The row of the bank at which a separate set of queries begins.
        asked: Which of each episode's queries to use.
    """
    check_count("episodes", episodes, low=2)
    generator, classes = torch.Generator().manual_seed(seed), sampler.classes
    accuracies, confusion = [], torch.zeros(classes**2, dtype=torch.int64)
    with progress_bar(None, "solving", "episode", total=episodes, shown=progress) as bar:
        for start in range(0, episodes, at_once):
            batch = sampler.sample(min(at_once, episodes - start), generator)
            rows = (batch.support, batch.support_labels, first_query + batch.query[:, asked])
            chosen = classify(*(each.to(device) for each in rows)).argmax(-1).cpu()
            truth = batch.classes.gather(-1, batch.query_labels[..., asked].expand_as(chosen))
            verdict = batch.classes.gather(-1, chosen)
            accuracies += (truth == verdict).double().mean(-1).tolist()
            confusion += (truth * classes + verdict).flatten().bincount(minlength=classes**2)
            bar.update(len(chosen))
    std, mean = torch.std_mean(torch.tensor(accuracies, dtype=torch.float64))
    return Score(mean.item(), 1.96 * std.item() / math.sqrt(episodes), confusion.view(classes, -1))


def _rows(features: Tensor, labels: Tensor) -> Rows:
    check_floats("features", features, ("rows", "D"))
    if not isinstance(labels, Tensor) or labels.shape != features.shape[:-1] or labels.ndim != 1:
        raise ValueError(
            f"labels must have one entry for each row of features {tuple(features.shape)}, "
            f"got {describe(labels)}"
        )
    classes, columns = labels.cpu().unique(return_inverse=True)
    return Rows(columns, tuple(map(str, classes.tolist())))
