"""A model's few-shot accuracy over many episodes."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from railkern.checks import check_count
from railkern.data.datasets import Held
from railkern.data.episodes import EpisodeSampler, ways_among
from railkern.data.windows import Windows
from railkern.models.few_shot import FewShotModel
from railkern.models.trained import in_eval_mode
from railkern.progress import progress_bar
from railkern.solvers.evaluation import Score, score_episodes
from railkern.training.seeding import seeded


@torch.no_grad()
def score_windows(
    model: FewShotModel,
    windows: Windows,
    query_windows: Windows | None = None,
    *,
    ways: int = 5,
    shots: Sequence[int] = (1,),
    queries: int = 10,
    episodes: int = 1000,
    steps: int | None = None,
    one_class: bool = False,
    seed: int = 0,
    progress: bool = False,
) -> list[Score]:
    """Score a model in eval mode, once for each number of shots.

    The episodes depend on ``seed`` and the data alone, so models meet the same ones. With
    ``one_class``, all ``ways * queries`` queries of an episode are of one class.
    """
    check_count("episodes", episodes, low=2)
    queries *= ways if one_class else 1
    samplers = [EpisodeSampler(windows, ways, count, queries, query_windows) for count in shots]
    asked = slice(-queries if one_class else 0, None)
    with in_eval_mode(model):
        with seeded(seed):
            bank = _embed(model, [windows, query_windows] if query_windows else [windows], progress)

        def classify(*rows: Tensor) -> Tensor:
            return model.classify_rows(bank, *rows, steps=steps, num_classes=ways).log_probs

        task = (episodes, seed, bank[0].device, len(windows) if query_windows else 0, asked)
        return [score_episodes(classify, each, *task, progress=progress) for each in samplers]


def score_folds(
    model: FewShotModel,
    folds: Sequence[Held],
    window: int,
    limit: int | None = None,
    *,
    shots: Sequence[int] = (1,),
    ways: int | None = None,
    episodes: int = 1000,
    **settings: Any,
) -> list[Score]:
    """:func:`score_windows` on recordings, five ways unless there are fewer classes."""

    def scores(held: Held) -> list[Score]:
        support = Windows(held.support, window, limit)
        return score_windows(
            model,
            support,
            Windows(held.query, window, limit) if held.query else None,
            ways=ways_among(len(support.classes), ways),
            shots=shots,
            episodes=max(-(-episodes // len(folds)), 2),
            one_class=held.one_class,
            **settings,
        )

    check_count("episodes", episodes, low=2)
    return [Score.pooled(each) for each in zip(*map(scores, folds), strict=True)]


def _embed(model: FewShotModel, sets: list[Windows], progress: bool) -> list[Tensor]:
    """Each path's features, for one set of windows after another."""
    device = next(iter(model.state_dict().values()), torch.empty(0)).device
    every = (batch for windows in sets for batch in windows.batches())
    source = progress_bar(every, "embedding", "batch", shown=progress)
    batches = [model.embed(batch.to(device)) for batch in source]
    return [torch.cat(path) for path in zip(*batches, strict=True)]
