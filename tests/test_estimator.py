import pickle

import numpy as np
import pytest
import torch
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks
from sklearn.utils.validation import validate_data

import railkern
from tests.machines import machine


@pytest.fixture
def data():
    kinds = np.tile([10, 2, 3], 6)  # as texts, these sort in another order
    return torch.stack([machine(kind % 9, 2000) for kind in kinds]).numpy(), kinds


class OnTables(railkern.adapters.VibrationClassifier):
    """scikit-learn's checks skip an estimator that takes no table, so this one claims to."""

    def __sklearn_tags__(self):
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = True
        return tags


def validated_as_windows(estimator, *args, allow_nd, **settings):
    """Each number of the table becomes a channel, and sets the balance of two tones in it."""
    found = validate_data(estimator, *args, **settings)
    table, *y = found if len(args) > 1 else [found]
    time, shift = np.arange(64), np.arctan(table.astype(float))[..., None]
    windows = np.exp(shift) * np.sin(0.5 * time) + np.exp(-shift) * np.sin(2 * time)
    windows += np.random.default_rng(0).normal(0, 0.1, time.shape)
    return (windows, *y) if y else windows


@parametrize_with_checks([OnTables()])
def test_scikit_learns_own_checks_on_windows(estimator, check, monkeypatch):
    monkeypatch.setattr("railkern.adapters.sklearn.validate_data", validated_as_windows)
    check(estimator)


def test_set_output(data):
    x, y = data
    estimator = railkern.adapters.VibrationClassifier(fs=1000)
    plain = estimator.fit_transform(x, y)
    frame = estimator.set_output(transform="pandas").transform(x)
    assert list(frame.columns) == list(estimator.get_feature_names_out())
    np.testing.assert_array_equal(frame.to_numpy(), plain)
    pipeline = make_pipeline(clone(estimator), LogisticRegression()).set_output(transform="pandas")
    assert pipeline.fit(x, y).score(x, y) == 1


def test_cross_validation_and_pipelines(data):
    estimator = railkern.adapters.VibrationClassifier(fs=1000)
    assert cross_val_score(estimator, *data, cv=3).tolist() == [1, 1, 1]
    assert cross_val_score(make_pipeline(estimator, LogisticRegression()), *data, cv=3).min() == 1


def test_it_behaves_as_an_estimator(data):
    x, y = data
    estimator = railkern.adapters.VibrationClassifier(fs=1000)
    with pytest.raises(NotFittedError):
        estimator.predict(x)
    chances = pickle.loads(pickle.dumps(clone(estimator).fit(x, y))).predict_proba(x[::-1])
    np.testing.assert_allclose(chances.sum(1), 1)
    assert np.array_equal(np.unique(y)[chances.argmax(1)], y[::-1])
    with pytest.raises(ValueError, match="1 features"):
        estimator.fit(x, y).predict(x[:, :1])
