"""Diagnosis by a trained classifier, which brings its own examples."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from railkern.data.readers import Source
from railkern.data.recordings import Recording
from railkern.diagnosis.diagnoser import Diagnoser
from railkern.diagnosis.measure.choice import usual_scale
from railkern.diagnosis.measure.instruments import Instruments
from railkern.diagnosis.measure.meters import Meter, Stats
from railkern.diagnosis.measure.summaries import Example, Summary
from railkern.diagnosis.verdict import Verdict
from railkern.models import TrainedModel
from railkern.models.trained import as_model

EXAMPLES_A_CLASS = 4
KEPT = ("embedding", "energy")


class _Opinion(Meter):
    """Gives ``embedding``: the probabilities, and the features that they came from if wanted."""

    def __init__(self, model: TrainedModel, with_features: bool) -> None:
        super().__init__()
        self.model, self.with_features = model, with_features

    def forward(self, windows: Tensor) -> Stats:
        if not self.with_features:
            return {"embedding": self.model.predict_proba(windows)[:, None]}
        features = self.model.embed(windows)
        head: Any = self.model.network.head
        chances = head(features.to(self.model.device)).softmax(-1).cpu()
        both = torch.cat([chances, torch.nn.functional.normalize(features)], 1)
        return {"embedding": both[:, None] / 2**0.5}


def classify(model: Any, source: Source, *, healthy: str | None = None, **reading: Any) -> Verdict:
    """The verdict of a classifier, or of its file. It is unknown if unlike all that it has seen."""
    return diagnoser_of(as_model(model), healthy).diagnose(source, **reading)


def diagnoser_of(model: TrainedModel, healthy: str | None = None) -> Diagnoser:
    """A model file that holds no examples has an ideal one for each class in their place."""
    names = list(map(str, model.classes))
    ideal = [
        {"class": k, "windows": [2.0, 1.0, 1.0], "embedding": [[row]] * 3}
        for k, row in enumerate(torch.eye(len(names)).tolist())
    ]
    examples = [
        Example(
            names[each["class"]],
            f"training example {n + 1}",
            Summary(
                {name: torch.tensor(each[name]) for name in KEPT if name in each},
                torch.tensor(each["windows"]),
            ),
            dead=tuple(each.get("dead", ())),
        )
        for n, each in enumerate(model.training.get("examples", ideal))
    ]
    scale = model.training.get("scale", [[1.0]] * len(model.channels))
    instruments = _instruments(model, torch.tensor(scale), "examples" in model.training)
    diagnoser = Diagnoser(instruments, examples=examples)
    diagnoser.healthy = healthy
    return diagnoser


@torch.no_grad()
def examples_to_keep(model: TrainedModel, recordings: Sequence[Recording]) -> dict[str, Any]:
    """For a classifier's record of training: a few recordings of each class, as it sees them."""
    scale, kept = usual_scale(recordings), []
    instruments = _instruments(model, scale, with_features=True)
    for k, name in enumerate(sorted({each.label for each in recordings})):
        own = [each for each in recordings if each.label == name]
        for recording in own[:: -(-len(own) // EXAMPLES_A_CLASS)]:
            example, _ = instruments.example(recording)
            stats, windows = example.summary
            values = {name: stats[name].double().round(decimals=5).tolist() for name in KEPT}
            kept.append({"class": k, "windows": windows.tolist(), "dead": example.dead, **values})
    return {"examples": kept, "scale": scale.tolist()}


def _instruments(model: TrainedModel, scale: Tensor, with_features: bool) -> Instruments:
    return Instruments(model.sensors, model.window, scale, own_meter=_Opinion(model, with_features))
