import copy

import numpy as np
import pytest
import torch
from torch import nn

import railkern
from railkern.cli import main
from railkern.export import to_program
from railkern.models.trained import Features
from tests.machines import tones, write_folder

QUICK = {"episodes": 3, "width": 2}


@pytest.fixture
def data():
    x = torch.cat([each.x.unfold(-1, 64, 64).transpose(0, 1)[:20] for each in tones(4, noise=0.1)])
    return x, torch.arange(4).repeat_interleave(20)


def own_backbone():
    return nn.Sequential(nn.Conv1d(2, 8, 9), nn.BatchNorm1d(8), nn.ReLU(), nn.AdaptiveAvgPool1d(1))


def same_weights(a, b):
    torch.testing.assert_close(a.network.state_dict(), b.network.state_dict(), rtol=0, atol=0)


def test_every_form_of_data_gives_one_model(data):
    x, y = data
    model = railkern.train(x, y, fs=1000, **QUICK)
    assert (model.fs, model.window, model.training["score"] >= 0) == (1000, 64, True)
    for form in [
        (x.double().numpy(), y.numpy()),
        (list(x), y.tolist()),
        (torch.utils.data.TensorDataset(x, y),),
    ]:
        same_weights(railkern.train(*form, fs=1000, **QUICK), model)
    assert model.embed(x.bfloat16()).shape == model.embed(x.half().numpy()).shape


def test_the_command_and_the_function_agree(tmp_path):
    folder = write_folder(tmp_path / "data", files=3)
    assert main(f"train {folder} --out {tmp_path / 'model'} --episodes 3 --width 2".split()) == 0
    same_weights(railkern.train(folder, **QUICK), railkern.load(tmp_path / "model"))


def test_labels_are_any_hashables(data, tmp_path):
    x, y = data
    kinds = [1, "1", ("inner", 7), None]
    labels = [kinds[k] for k in y]
    railkern.train(x, labels, model="synchrony", episodes=60, width=8, out=tmp_path / "model")
    model = railkern.load(tmp_path / "model")
    assert model.predict(x[::20]) == kinds
    assert set(railkern.evaluate(nn.Flatten(), x, labels, episodes=2).classes) == set(kinds)


def test_your_own_backbone_learns_saves_and_loads(data, tmp_path):
    x, y = data
    backbone = own_backbone()
    before = backbone[0].weight.clone()
    model = railkern.train(x, y, backbone=backbone, episodes=60)
    assert torch.equal(backbone[0].weight, before)
    assert railkern.evaluate(model, x, y, shots=5, episodes=20).accuracy > 0.9
    model.save(tmp_path / "model")
    with pytest.raises(ValueError, match=r"backbone=Sequential\(\.\.\.\)"):
        railkern.load(tmp_path / "model")
    with pytest.raises(ValueError, match="does not hold the model"):
        railkern.load(tmp_path / "model", backbone=nn.Flatten())
    assert torch.equal(railkern.load(tmp_path / "model", own_backbone()).embed(x), model.embed(x))


@pytest.mark.parametrize("kind", ["protonet", "tpn", "maml", "synchrony", "own"])
def test_any_embedder_goes_everywhere(kind, data, tmp_path):
    x, y = data
    backbone = own_backbone() if kind == "own" else None
    if backbone:
        model = railkern.TrainedModel.of(own_backbone(), channels=2, window=64)
    else:
        model = railkern.train(x, y, model=kind, episodes=2, width=4, hold_out=0)
    model.save(tmp_path / "model")
    model = railkern.load(tmp_path / "model", backbone)
    # In float64, where a batch's other windows cannot hide behind rounding.
    features = Features(copy.deepcopy(model.network).double()).eval()
    torch.testing.assert_close(
        features(x[:1].double()), features(x.double())[:1], atol=1e-9, rtol=0
    )
    expected = model.network(x) if model.is_classifier else model.embed(x)
    torch.testing.assert_close(to_program(model).module()(x), expected, atol=1e-3, rtol=1e-3)
    task = {} if model.is_classifier else {"episodes": 2}
    assert railkern.evaluate(model, x, y, **task).confusion.sum() == 80
    examples = {each.label: each for each in tones(3)}
    assert (
        railkern.Diagnoser.from_examples(examples, model).diagnose(tones(3)[1]).label == "tone 01"
    )


def test_what_training_kept_aside_applies_only_to_its_own_data(tmp_path):
    own, other = (write_folder(tmp_path / name, range(4), files=4) for name in ("own", "other"))
    few_shot = railkern.train(own, test_classes=["kind0", "kind1"], **QUICK)
    assert [len(railkern.evaluate(few_shot, d, episodes=2).classes) for d in (own, other)] == [2, 4]
    classifier = railkern.train(own, model="synchrony", **QUICK)
    counts = [railkern.evaluate(classifier, d).confusion.sum() for d in (own, other)]
    assert counts == [4 * 62, 16 * 62]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x, y: railkern.train(x), "y is needed"),
        (lambda x, y: railkern.train(x, y[:5]), "80 windows, but y has 5"),
        (lambda x, y: railkern.train(x.mT, y), r"shape \(windows, channels, time\)"),
        (lambda x, y: railkern.train(x * torch.nan, y), "NaN or infinite.*window 0"),
        (lambda x, y: railkern.train(x, torch.eye(4)[y]), "one label for each window"),
        (lambda x, y: railkern.train(x, 0 * y), "two classes"),
        (lambda x, y: railkern.train([x[0], x[1, :, :9]], y[:2]), "one shape"),
        (lambda x, y: railkern.train(np.array([["a"] * 9]), [1]), "real numbers"),
        (lambda x, y: railkern.train(x, y, epochs=3), "no option epochs"),
        (lambda x, y: railkern.train(x, y, model="svm"), "model must be one of"),
        (lambda x, y: railkern.train(x, y, backbone=nn.Linear(3, 3)), r"shape \(2, 2, 64\)"),
        (lambda x, y: railkern.train(x, y, backbone=nn.Flatten(), width=3), "width has no effect"),
        (lambda x, y: railkern.train("cwru", y), "y is for your own data"),
        (lambda x, y: railkern.train(x, y, **QUICK).embed(x[..., :9]), r"\(B, 2, 64\)"),
        (lambda x, y: railkern.train(x, y, **QUICK).predict(x), "no classes"),
        (lambda x, y: railkern.evaluate(x, y), "model must be"),
    ],
)
def test_mistakes_get_our_own_message(call, message, data):
    with pytest.raises((ValueError, TypeError), match=message):
        call(*data)


def test_packages_resolve_on_first_use():
    assert railkern.models.TPN
    assert railkern.adapters.SoftKMeans
    assert not hasattr(railkern, "nothing")
