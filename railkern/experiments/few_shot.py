"""One few-shot method, trained once and tested; and tables of such trials over seeds."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from railkern.data.datasets import DATASETS
from railkern.experiments.study import Shelf, Size, Study
from railkern.training.episodic import fit
from railkern.training.evaluation import score_folds
from railkern.training.loop import new_model
from railkern.training.recipes import Recipe


@dataclass(frozen=True)
class FewShotTrial:
    """Its result maps ``"PROTOCOL/SHOTS"`` to an ``accuracy`` and a ``ci95`` over episodes."""

    data: str
    method: str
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

    def run(self, device: str, checkpoint: Path, shelf: Shelf) -> dict[str, Any]:
        recipe, settings = self.recipe, self.recipe.settings
        dataset = DATASETS[self.data].sized(self.windows)
        cutting = (self.data, self.windows, recipe.invents_classes, recipe.window)
        windows = shelf.get("training", cutting, lambda: recipe.windows(dataset, dataset.seen()))
        config = replace(recipe.config, method=self.method)
        network = new_model(windows, config, settings, None).few_shot.to(device)
        if self.method != "untrained":
            fit(network, windows, settings, device=device, checkpoint=checkpoint)
        result = {}
        for protocol in self.protocols:
            scores = score_folds(
                network,
                shelf.get(protocol, (self.data, self.windows), partial(dataset.folds, protocol)),
                windows.length,
                self.windows,
                shots=self.shots,
                episodes=self.test_episodes,
                seed=settings.seed,
            )
            for shots, score in zip(self.shots, scores, strict=True):
                result[f"{protocol}/{shots}"] = {"accuracy": score.accuracy, "ci95": score.ci95}
        return result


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
    for data in sorted({trial.data for trial in trials}):
        if DATASETS[data].is_simulated:
            caption += f" `{data}` is simulated, and is not the paper's data."
    texts = [[cell if isinstance(cell, str) else text(cell) for cell in row] for row in rows]
    return study.write_table(name, caption, texts, trials)


def interval(values: Sequence[float]) -> float:
    """Half the width of Student's 95% interval for their mean."""
    from scipy.special import stdtrit

    return stdtrit(len(values) - 1, 0.975) * statistics.stdev(values) / math.sqrt(len(values))
