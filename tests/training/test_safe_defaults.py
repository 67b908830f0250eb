"""What training does unasked must neither flatter a model nor hide a fault from it."""

import numpy as np
import pytest
import torch

import railkern
from railkern.data.sources import open_dataset
from tests.machines import machine


def cut(hop, shuffled, classes=2):
    """Windows whose second channel holds each sample's own number."""
    runs = [
        torch.stack([torch.randn(4000), 5000 * k + torch.arange(4000.0)]) for k in range(classes)
    ]
    x = torch.cat([run.unfold(-1, 64, hop).transpose(0, 1) for run in runs])
    x = x[torch.randperm(len(x))] if shuffled else x
    return x, x[:, 1, 0].long() // 5000


def samples_of(recordings):
    return np.unique([each.x[1] for each in recordings])


@pytest.mark.parametrize(
    ("hop", "shuffled"), [(64, False), (32, False), (8, False), (8, True), (48, True)]
)
def test_no_held_out_window_overlaps_or_touches_another_side(hop, shuffled):
    data = open_dataset(*cut(hop, shuffled), {})
    splits = [data.validation()[:2], data.unseen()[:2], map(data.labelled, ("train", "test"))]
    for first, second in splits:
        gaps = np.subtract.outer(samples_of(first), samples_of(second))
        assert abs(gaps).min() > 1
        assert len(samples_of(first + second)) > 7500
    assert "recordings=" in data.unseen().notes[0]


def test_known_recordings_are_never_split():
    x, y = cut(32, shuffled=True)
    data = open_dataset(x, y, {}, recordings=x[:, 1, 0].long() // 1000)
    for first, second in [data.unseen()[:2], map(data.labelled, ("train", "test"))]:
        runs = [{int(each.x[1, 0]) // 1000 for each in side} for side in (first, second)]
        assert runs[0].isdisjoint(runs[1])
        assert len(runs[0] | runs[1]) == 8
    assert not data.unseen().notes
    with pytest.raises(ValueError, match="recordings has 3 labels"):
        railkern.train(x, y, recordings=[1, 2, 3])


def test_a_classifiers_score_says_if_it_may_be_flattered():
    x, y = torch.randn(80, 2, 64), torch.arange(80) % 2
    model = railkern.train(x, y, model="synchrony", episodes=2)
    assert "flatters" in railkern.evaluate(model, x, y).notes[0]


def test_a_small_class_still_has_its_shots():
    x, y = torch.randn(16, 2, 64), torch.arange(16) % 2
    result = railkern.evaluate(torch.nn.Flatten(), x, y, shots=5, episodes=4)
    assert (result.figures["shots"], result.figures["queries"]) == (5, 2)


def test_faults_that_differ_only_in_level_survive_training():
    def windows():
        return torch.cat([2**k * torch.randn(60, 2, 128) for k in range(3)])

    y = torch.arange(180) // 60
    model = railkern.train(windows(), y, episodes=200)
    assert model.training["gain_spread"] < 0.05
    assert railkern.evaluate(model, windows(), y, shots=5, episodes=100).accuracy > 0.9


def test_training_and_diagnosis_choose_one_window():
    examples = {kind: [machine(kind, 1000) for _ in range(3)] for kind in (1, 2)}
    model = railkern.train(examples, fs=1000, episodes=2, width=2)
    assert model.window == railkern.Diagnoser.from_examples(examples, fs=1000).window == 128


def test_a_model_from_before_the_gaps_is_scored_on_what_it_left_out():
    x, y = cut(8, shuffled=True)
    model = railkern.train(x, y, model="synchrony", episodes=2)
    with_gaps = railkern.evaluate(model, x, y).confusion.sum()
    del model.training["has_gaps"]
    last_quarters = sum(int(count) - int(0.75 * count) for count in y.bincount())
    assert with_gaps < railkern.evaluate(model, x, y).confusion.sum() == last_quarters
