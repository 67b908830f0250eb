import pytest
import torch

from railkern.data import hst
from railkern.data.windows import Windows
from railkern.models import SPIMCLConfig, SynchronyConfig, TrainedModel
from railkern.training.episodic import EpisodicSettings, train_few_shot
from railkern.training.evaluation import score_windows
from railkern.training.supervised import SupervisedSettings, confusion_of, metrics, train_classifier
from tests.machines import tones, untrained


def test_metrics_by_hand():
    figures = metrics(torch.tensor([[3, 1, 0], [0, 4, 0], [0, 0, 0]]))
    expected = {"accuracy": 7 / 8, "precision": 0.9, "recall": 0.875, "f1": (6 / 7 + 8 / 9) / 2}
    assert figures == pytest.approx(expected)


def test_a_classifier_learns_and_keeps_its_groups(tmp_path):
    windows = Windows(tones(4), 64)
    config = SynchronyConfig(((1,), (0,)), windows.classes, width=16)
    train_classifier(windows, config, SupervisedSettings(100, 32)).save(tmp_path / "model")
    model = TrainedModel.load(tmp_path / "model")
    assert model.config == config
    confusion = confusion_of(model, Windows(tones(4)[2:], 64))
    assert confusion[:2].sum() == 0
    assert metrics(confusion)["accuracy"] > 0.95
    with pytest.raises(ValueError, match="not trained on tone 04"):
        confusion_of(model, Windows(tones(5), 64))


def test_residuals_tell_simulated_faults_apart_where_spectra_cannot():
    seen = Windows(hst.runs(["normal", "coil_spring_1", "yaw_damper_1"], 40, hst.TRAINING), 243)
    springs = [f"coil_spring_{n}" for n in (5, 6, 7, 8)]
    held = [Windows(hst.runs(springs, 20, run), 243) for run in (hst.SUPPORT, hst.QUERY)]
    config = SPIMCLConfig("residual", sensor_perturb=False, lags=4)
    models = [untrained(seen[:]), train_few_shot(seen, config, EpisodicSettings(5, ways=3)).network]
    spectrum, residual = (
        score_windows(m, *held, ways=4, shots=[5], episodes=30)[0].accuracy for m in models
    )
    assert spectrum < 0.4
    assert residual > 0.9
