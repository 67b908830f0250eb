"""railkern inside other people's code: libraries, data loaders, pickles and exported graphs."""

import copy
import pickle

import numpy as np
import pytest
import torch
from torch import nn
from torch.utils.data import DataLoader

from railkern import adapters, export
from railkern.data.windows import Windows
from railkern.models import SPIMCLConfig, SynchronyConfig, TrainedModel
from railkern.nn import SensorPerturb
from tests.machines import tones
from tests.real_easyfsl import import_easyfsl

LABELS = torch.arange(5).repeat(3)


def image_backbone():
    return nn.Sequential(nn.Conv2d(3, 4, 3), nn.ReLU(), nn.Flatten())


@pytest.mark.parametrize(
    "settings", [{}, {"feature_centering": torch.full((144,), 0.1), "feature_normalization": 2}]
)
def test_predicts_as_easyfsl_does(settings):
    easyfsl, backbone = import_easyfsl(), image_backbone()
    support, query = torch.randn(15, 3, 8, 8), torch.randn(200, 3, 8, 8)
    ours, theirs = (
        kind(backbone, **settings)
        for kind in (adapters.PrototypicalNetworks, easyfsl.methods.PrototypicalNetworks)
    )
    for classifier in (ours, theirs):
        classifier.process_support_set(support, LABELS)
    assert torch.equal(ours(query).argmax(1), theirs(query).argmax(1))
    torch.testing.assert_close(ours.prototypes, theirs.prototypes)
    assert ours.is_transductive() == theirs.is_transductive()


def test_runs_in_easyfsls_evaluation_loop():
    centres = 3 * torch.randn(5, 20)
    task = (
        centres[LABELS] + torch.randn(15, 20),
        LABELS,
        centres[LABELS] + torch.randn(15, 20),
        LABELS,
        list(range(5)),
    )
    assert (
        import_easyfsl().utils.evaluate(adapters.SoftKMeans(), [task], device="cpu", use_tqdm=False)
        == 1
    )


def test_trains_a_backbone_and_keeps_tasks_out_of_its_weights():
    classifier = adapters.SoftKMeans(image_backbone(), steps=1)
    classifier.process_support_set(torch.randn(15, 3, 8, 8), LABELS)
    nn.functional.cross_entropy(classifier(torch.randn(15, 3, 8, 8)), LABELS).backward()
    assert classifier.backbone[0].weight.grad.abs().sum() > 0
    assert list(classifier.state_dict()) == ["backbone.0.weight", "backbone.0.bias"]
    assert classifier.double().support_features.dtype == torch.float64


@pytest.mark.parametrize("normalize", [False, True])
@pytest.mark.parametrize("distance", ["euclidean", "cosine"])
def test_the_learn2learn_interface(distance, normalize):
    support, query = torch.randn(15, 9), torch.randn(7, 9)
    classifier = adapters.PrototypicalClassifier(distance=distance, normalize=normalize)
    classifier.fit_(support, LABELS)
    means = support.view(3, 5, 9).mean(0)
    a, b = (
        nn.functional.normalize(x) if normalize or distance == "cosine" else x
        for x in (query, means)
    )
    expected = a @ b.T if distance == "cosine" else -torch.cdist(a, b).square()
    torch.testing.assert_close(classifier(query).log_softmax(1), expected.log_softmax(1))


@pytest.mark.slow
@pytest.mark.parametrize("start", ["fork", "spawn"])
def test_each_worker_perturbs_with_its_own_noise(start):
    x = np.random.default_rng(0).normal(size=(58, 2000)).astype(np.float32)
    assert SensorPerturb()(x[:, ::-1]).dtype == np.float32  # and the parent has run the kernel
    loader = DataLoader(
        [x] * 4,
        None,
        num_workers=2,
        collate_fn=SensorPerturb(),
        multiprocessing_context=start,
        timeout=120,
    )
    assert len({float(y[0, 0]) for y in loader}) == 4


CONFIGS = [
    SPIMCLConfig(width=2, groups=((0,), (1,))),
    SPIMCLConfig("waveform", 2, "pair"),
    SPIMCLConfig("residual", lags=3),
    SPIMCLConfig("envelope"),
    SynchronyConfig(((1,), (0,)), ("a", "b"), width=4, lags=2),
]


@pytest.fixture(params=CONFIGS, ids=["spectrum", "waveform", "residual", "envelope", "classifier"])
def model(request):
    network = request.param.build(2, 259, Windows(tones(), 259)[:]).eval()
    return TrainedModel(network, request.param, ("left", "right"), 1000.0, 259)


def features(network, x):
    return getattr(network, "clean", network)(x).detach()


def test_models_pickle_copy_and_move(model):
    x = torch.randn(3, 2, 259)
    for twin in (pickle.loads(pickle.dumps(model)), copy.deepcopy(model)):
        assert torch.equal(features(twin.network, x), features(model.network, x))
    assert features(model.network.to("meta"), x.to("meta")).is_meta


@pytest.mark.slow
def test_export(model, tmp_path):
    onnxruntime = pytest.importorskip("onnxruntime")
    x = Windows(tones(), 259)[:5] + 3
    expected, program = features(model.network, x), export.to_program(model)
    assert "railkern." not in program.graph_module.code
    torch.testing.assert_close(program.module()(x), expected)
    export.to_onnx(model, tmp_path / "model.onnx")
    (actual,) = onnxruntime.InferenceSession(tmp_path / "model.onnx").run(
        None, {"windows": x.numpy()}
    )
    np.testing.assert_allclose(actual, expected, atol=3e-4 * expected.abs().max().item())
