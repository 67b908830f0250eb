"""Diagnosis as a scikit-learn estimator. It needs the extra [sklearn]."""

from collections.abc import Iterator
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from sklearn.base import (
    BaseEstimator,
    ClassifierMixin,
    ClassNamePrefixFeaturesOutMixin,
    TransformerMixin,
)
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from railkern.data.arrays import as_array
from railkern.data.sources import recordings_of_windows
from railkern.diagnosis import Diagnoser
from railkern.diagnosis.judge import Part
from railkern.diagnosis.measure.instruments import Measured
from railkern.diagnosis.measure.summaries import Summary
from railkern.progress import progress_bar


class VibrationClassifier(
    ClassNamePrefixFeaturesOutMixin,  # type: ignore[misc]
    ClassifierMixin,  # type: ignore[misc]
    TransformerMixin,  # type: ignore[misc]
    BaseEstimator,  # type: ignore[misc]
):
    """A :class:`Diagnoser` whose examples are the windows ``(n, channels, time)`` that it fits.

    ``predict`` always names a class, as scikit-learn expects. For unknown faults and the evidence,
    use ``diagnoser_``, whose classes are the labels as texts.

    Args:
        fs: The sample rate, if it is known.
        model: A trained model, its file or any module, to be heard beside the spectra.
        window: Samples in each of the shorter windows that one of yours is measured in.
    """

    def __init__(
        self, fs: float | None = None, model: Any = None, window: int | None = None
    ) -> None:
        self.fs, self.model, self.window = fs, model, window

    def fit(self, X: Any, y: Any) -> Self:
        """Take windows ``(n, channels, time)`` as the examples of the classes ``y``."""
        windows, y = validate_data(self, _as_one_array(X), y, allow_nd=True)
        check_classification_targets(y)
        self.classes_ = np.unique(y)
        self.diagnoser_ = Diagnoser.from_examples(
            windows, self.model, labels=y, strict=False, window=self.window, fs=self.fs
        )
        self._n_features_out = self._features(windows[:1]).shape[1]
        return self

    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        """``(n, classes)``, in the order of ``classes_``."""
        found = torch.stack([part.decision.probabilities for part in self._parts(X)]).double()
        order = [self.diagnoser_.classes.index(str(label)) for label in self.classes_.tolist()]
        return (found / found.sum(1, keepdim=True))[:, order].numpy()

    def predict(self, X: Any) -> NDArray[Any]:
        """The likeliest class of each window, however far it is."""
        best = self.predict_proba(X).argmax(1)
        return self.classes_[best]

    def transform(self, X: Any) -> NDArray[np.float64]:
        """``(n, D)``: the views of each window, side by side."""
        return self._features(self._validated(X))

    def _validated(self, X: Any) -> NDArray[Any]:
        check_is_fitted(self)
        return validate_data(self, _as_one_array(X), allow_nd=True, reset=False)

    @torch.no_grad()
    def _features(self, windows: NDArray[Any]) -> NDArray[np.float64]:
        library = self.diagnoser_.judge.library
        summaries = [library.instruments.merged(each, 0, 1) for each in self._measured(windows)]
        panel = library.panel(summaries[0].stats.keys())
        return panel.features(panel.see(Summary.joined(summaries))).double().numpy()

    @torch.no_grad()
    def _parts(self, X: Any) -> list[Part]:
        return [self.diagnoser_.judge.part(each) for each in self._measured(self._validated(X))]

    def _measured(self, windows: NDArray[Any]) -> Iterator[Measured]:
        """Each window as one stretch."""
        instruments = self.diagnoser_.instruments
        recordings = recordings_of_windows(windows, instruments.sensors, {"fs": self.fs})
        for recording in progress_bar(recordings, "diagnosing", "window"):
            yield instruments.query(recording, least=windows.shape[-1])

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array, tags.input_tags.three_d_array = False, True
        return tags


def _as_one_array(X: Any) -> Any:
    """scikit-learn's own checks drop a mask, and do not say that windows differ in length."""
    is_plain = isinstance(X, (list, tuple)) or np.ma.is_masked(X)
    return as_array(X).astype(float).filled(np.nan) if is_plain else X
