"""The detector that hears a trained model, in the way that it was trained to be heard."""

from collections.abc import Sequence
from functools import cached_property

import torch
from torch import Tensor
from torch.nn.functional import normalize, one_hot

from railkern.data.recordings import Recording
from railkern.data.windows import Windows
from railkern.diagnosis.detectors.by_views import ViewDetector
from railkern.diagnosis.detectors.protocol import FAR, Distances, Examples, without_selves
from railkern.diagnosis.detectors.views import MODEL_VIEW, Viewed
from railkern.diagnosis.migrations import with_untrained_score
from railkern.models import TrainedModel

LEAST_ERROR = 0.02  # that a score on a few held-out classes can vouch for
NEAREST = 0.1  # of a class's spread. Closer than this is no closer


class ModelDetector(ViewDetector):
    """Its trust is how many times fewer errors than the spectrum it made on held-out data."""

    def __init__(self, examples: Examples, model: TrainedModel | None) -> None:
        super().__init__([MODEL_VIEW], examples, {})
        record = with_untrained_score(model) if model else {}
        self._spread = record.get("spread", 0.0)
        if "untrained_score" in record:
            errors = [1 - record[name] + LEAST_ERROR for name in ("untrained_score", "score")]
            self.trust = errors[0] / errors[1]

    @cached_property
    def comparer(self) -> "Cosines":  # type: ignore[override]
        return Cosines(self._viewed[0], self._examples, self._spread)


class Cosines:
    """A :class:`Comparer` of unit features: with each example, and with its class's prototype.

    Args:
        spread: The squared distance between two recordings of a class, on held-out data.
    """

    def __init__(self, viewed: Viewed, examples: Examples, spread: float) -> None:
        self.weights, self.spacings = torch.ones(1, dtype=torch.float64), [FAR]
        self._vectors, self._labels = normalize(viewed.vectors[:, 0].double()), examples.labels
        members, count = one_hot(self._labels).double(), examples.references
        sums = members.T @ self._vectors
        self._prototypes = normalize(sums)
        self._window_noise, self._windows = float(viewed.noise.median()), examples.windows

        cosines = self._vectors @ self._prototypes.T
        rest = torch.linalg.vecdot(self._vectors, normalize(sums[self._labels] - self._vectors))
        cosines = torch.where(members > 0, rest[:, None], cosines)
        squares = without_selves(self._squares(self._vectors, cosines, count))
        own = squares.masked_fill(~examples.is_same_class(), FAR).amin(1)
        self._spread = max(spread, float(own[own < FAR].median().nan_to_num(0)))
        self.left_out = self._beyond_spread(squares, examples.windows)

    def distances(self, seen: list[Tensor], windows: Tensor) -> Distances:
        vectors = normalize(seen[0][:, 0].double())
        return self._beyond_spread(self._squares(vectors, vectors @ self._prototypes.T), windows)

    def _squares(
        self, vectors: Tensor, with_prototypes: Tensor, count: int | None = None
    ) -> Tensor:
        with_examples = vectors @ self._vectors[:count].T
        # The prototype alone would favour the class with the most examples.
        with_prototypes = with_prototypes[:, self._labels[:count]].maximum(with_examples)
        return 2 - with_examples - with_prototypes

    def _beyond_spread(self, squares: Tensor, windows: Tensor) -> Distances:
        """What differs within a class takes a recording equally far from every class."""
        noise = self._window_noise * (1 / windows[:, None] + 1 / self._windows.median())
        usual = noise.double().clamp_min(max(self._spread, LEAST_ERROR))
        shared, floor = squares.amin(1, keepdim=True).minimum(usual), NEAREST * usual
        logs = (squares - shared + floor).log()[None]
        return Distances(logs, floor.log().expand_as(logs))


def spread_of(model: TrainedModel, recordings: Sequence[Recording]) -> float:
    """For the record of its training: how far apart it puts two recordings of one class."""
    means: dict[str, list[Tensor]] = {}
    for each in recordings:
        if len(own := means.setdefault(each.label, [])) < 4:
            features = model.embed(Windows([each], model.window).sample(32))
            own.append(normalize(normalize(features).mean(0), dim=0))
    squares = torch.cat([torch.pdist(torch.stack(own)).square() for own in means.values()])
    return float(squares.median().nan_to_num(0))
