"""One few-shot method, trained once and tested; and tables of such trials over seeds."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any, Literal, NamedTuple

from torch import nn

from railkern.data.datasets import DATASETS, Dataset, Held, Hst
from railkern.data.windows import Windows
from railkern.experiments.study import Size, Study
from railkern.models import MAML, TPN, ProtoNet, SPIMCLConfig, Untrained
from railkern.models.few_shot import FewShotModel
from railkern.training.episodic import fit
from railkern.training.evaluation import evaluate_held
from railkern.training.recipes import Recipe
from railkern.training.seeding import seeded

Method = Literal["spi-mcl", "protonet", "tpn", "maml", "untrained"]


def build(method: Method, config: SPIMCLConfig, windows: Windows) -> FewShotModel:
    """Every method gets the front end and backbone of ``config``."""
    channels, examples = len(windows.channels), windows.sample()
    if method == "untrained":
        return Untrained(examples, config)
    ours = config.build(channels, windows.length, examples)
    if method == "spi-mcl":
        return ours
    front_end = nn.Sequential(ours.normalize, ours.front_end)
    features = config.features(channels, windows.length)
    if method == "maml":
        return MAML(front_end, front_end(examples[:1]).shape[1:], ours.backbone, features)
    encoder = nn.Sequential(front_end, ours.backbone)
    return TPN(encoder, features) if method == "tpn" else ProtoNet(encoder)


@dataclass(frozen=True)
class FewShotTrial:
    """Its result maps ``"PROTOCOL/SHOTS"`` to an ``accuracy`` and a ``ci95`` over episodes."""

    data: str
    method: Method
    recipe: Recipe
    protocols: tuple[str, ...] = ("standard",)
    shots: tuple[int, ...] = (1, 5)
    test_episodes: int = 1000
    windows: int = 500

    def sized(self, size: Size, seed: int) -> "FewShotTrial":
        settings = self.recipe.settings
        episodes = min(settings.episodes, size.most_episodes or settings.episodes)
        recipe = replace(self.recipe, settings=replace(settings, episodes=episodes, seed=seed))
        return replace(self, recipe=recipe, test_episodes=size.test_episodes, windows=size.windows)

    def run(self, device: str, checkpoint: Path) -> dict[str, Any]:
        recipe, settings = self.recipe, self.recipe.settings
        windows = _training_windows(
            self.data,
            self.windows,
            Recipe(invents_classes=recipe.invents_classes, window=recipe.window),
        )
        with seeded(settings.seed):
            network = build(self.method, recipe.config, windows).to(device)
        if self.method != "untrained":
            fit(network, windows, settings, device=device, checkpoint=checkpoint)
        result = {}
        for protocol in self.protocols:
            scores = evaluate_held(
                network,
                _folds(self.data, self.windows, protocol),
                windows.length,
                self.windows,
                shots=self.shots,
                episodes=self.test_episodes,
                seed=settings.seed,
            )
            for shots, score in zip(self.shots, scores, strict=True):
                result[f"{protocol}/{shots}"] = {"accuracy": score.accuracy, "ci95": score.ci95}
        return result


def _dataset(name: str, windows: int) -> Dataset:
    return Hst(windows) if name == "hst" else DATASETS[name]


# Neighbouring trials share their data, which takes as long to make as some take to train.
@lru_cache(1)
def _training_windows(name: str, windows: int, recipe: Recipe) -> Windows:
    dataset = _dataset(name, windows)
    return recipe.windows(dataset, dataset.seen())


@lru_cache(1)
def _folds(name: str, windows: int, protocol: str) -> list[Held]:
    return _dataset(name, windows).folds(protocol)


class Cell(NamedTuple):
    """One figure of a table, and any that is published for it, in percent."""

    trial: FewShotTrial
    shots: int
    protocol: str = "standard"
    published: float | None = None


def write_table(
    study: Study, name: str, title: str, rows: Sequence[Sequence[Cell | str]]
) -> list[Path]:
    """Run what the cells need, at the study's size, and write their means over its seeds."""
    seeds = range(study.size.seeds)
    cells = [cell for row in rows for cell in row if isinstance(cell, Cell)]
    trials = [cell.trial.sized(study.size, seed) for cell in cells for seed in seeds]
    study.complete(sorted(trials, key=lambda trial: trial.data))

    def text(cell: Cell) -> str:
        records = [study.record_of(cell.trial.sized(study.size, seed)) for seed in seeds]
        scores = [record["result"][f"{cell.protocol}/{cell.shots}"] for record in records]
        accuracies = [score["accuracy"] for score in scores]
        spread = interval(accuracies) if len(scores) > 1 else scores[0]["ci95"]
        ours = f"{100 * statistics.fmean(accuracies):.2f} ± {100 * spread:.2f}"
        return ours if cell.published is None else f"{ours} ({cell.published:.2f})"

    over = f"{len(seeds)} seeds" if len(seeds) > 1 else "one seed's episodes"
    caption = f"{title} Accuracy in percent, with a 95% interval over {over}."
    if any(cell.published for cell in cells):
        caption += " The paper's figures are in brackets."
    if "hst" in study.data:
        caption += " `hst` is simulated, and is not the paper's data."
    texts = [[cell if isinstance(cell, str) else text(cell) for cell in row] for row in rows]
    return study.write_table(name, caption, texts, trials)


def interval(values: Sequence[float]) -> float:
    """Half the width of Student's 95% interval for their mean."""
    from scipy.special import stdtrit

    return stdtrit(len(values) - 1, 0.975) * statistics.stdev(values) / math.sqrt(len(values))
