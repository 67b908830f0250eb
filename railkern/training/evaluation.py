"""Few-shot accuracy over many episodes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from tqdm.auto import tqdm

from railkern.data.datasets import Held
from railkern.data.episodes import EpisodeSampler
from railkern.data.windows import Windows
from railkern.models.few_shot import FewShotModel
from railkern.ops.arguments import check_count
from railkern.training.seeding import seeded

_EPISODES_AT_ONCE = 16


@dataclass(frozen=True)
class Score:
    """One model's result.

    Attributes:
        accuracy: The mean over episodes.
        ci95: Half the width of its 95% interval.
        confusion: ``(classes, classes)``, counts of queries by true class and predicted class.
    """

    accuracy: float
    ci95: float
    confusion: Tensor


@torch.no_grad()
def evaluate(
    model: FewShotModel,
    windows: Windows,
    query_windows: Windows | None = None,
    *,
    ways: int = 5,
    shots: Sequence[int] = (1,),
    queries: int = 10,
    episodes: int = 1000,
    steps: int | None = None,
    seed: int = 0,
    progress: bool = False,
) -> list[Score]:
    """Score a model in eval mode, once for each number of shots.

    The episodes depend on ``seed`` and the data alone, so models meet the same ones.
    """
    check_count("episodes", episodes, low=2)
    samplers = [EpisodeSampler(windows, ways, count, queries, query_windows) for count in shots]
    was_training = model.training
    model.eval()
    try:
        with seeded(seed):
            support = _embed(model, windows, progress)
            query = support if query_windows is None else _embed(model, query_windows, progress)
        return [
            _score(model, support, query, sampler, len(windows.classes), episodes, steps, seed)
            for sampler in samplers
        ]
    finally:
        model.train(was_training)


def evaluate_held(
    model: FewShotModel,
    held: Held,
    window: int,
    limit: int | None = None,
    *,
    shots: int = 1,
    ways: int | None = None,
    **settings: Any,
) -> Score:
    """:func:`evaluate` on recordings, five ways unless there are fewer classes."""
    support = Windows(held.support, window, limit)
    query = Windows(held.query, window, limit) if held.query else None
    ways = min(5, len(support.classes)) if ways is None else ways
    return evaluate(model, support, query, ways=ways, shots=[shots], **settings)[0]


def _embed(model: FewShotModel, windows: Windows, progress: bool) -> list[Tensor]:
    device = next(iter(model.state_dict().values()), torch.empty(0)).device
    source = tqdm(
        windows.batches(), "embedding", unit="batch", leave=False, disable=not progress, delay=1
    )
    batches = [model.embed(batch.to(device)) for batch in source]
    return [torch.cat(path) for path in zip(*batches, strict=True)]


def _score(
    model: FewShotModel,
    support: list[Tensor],
    query: list[Tensor],
    sampler: EpisodeSampler,
    classes: int,
    episodes: int,
    steps: int | None,
    seed: int,
) -> Score:
    generator = torch.Generator().manual_seed(seed)
    truths, verdicts = [], []
    for start in range(0, episodes, _EPISODES_AT_ONCE):
        batch = sampler.sample(min(_EPISODES_AT_ONCE, episodes - start), generator)
        result = model.classify(
            [path[batch.support] for path in support],
            batch.support_labels.to(support[0].device),
            [path[batch.query] for path in query],
            steps=steps,
            num_classes=sampler.ways,
        )
        truths.append(batch.classes[:, batch.query_labels])
        verdicts.append(batch.classes.gather(-1, result.log_probs.argmax(-1).cpu()))
    truth, verdict = torch.cat(truths), torch.cat(verdicts)
    accuracies = (truth == verdict).double().mean(-1)
    confusion = (truth * classes + verdict).flatten().bincount(minlength=classes**2)
    ci95 = 1.96 * accuracies.std().item() / math.sqrt(episodes)
    return Score(accuracies.mean().item(), ci95, confusion.view(classes, classes))
