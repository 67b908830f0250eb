"""A user's model around our layers: exported or traced it is standard, and compiled it is fused."""

from collections import Counter

import pytest
import torch
from torch import nn

import railkern
from railkern import adapters
from railkern.nn import (
    Correlation,
    EnvelopeSpectrum,
    GroupStem,
    InstanceScale,
    LogSpectrum,
    PairScale,
    ResNet12,
    SensorPerturb,
    Standardize,
    Whiten,
)
from tests.helpers import kernels_run

pytestmark = pytest.mark.slow

LABELS = torch.tensor([7, 2, 7])


class Own(nn.Module):
    def __init__(self, function, *layers):
        super().__init__()
        self.function, self.layers = function, nn.ModuleList(layers)

    def forward(self, x):
        return self.function(x, *self.layers)


def backbone():
    return nn.Sequential(
        Standardize(3), LogSpectrum(), GroupStem([[2, 0], [1]], 4), ResNet12(4, width=2)
    )


def signal_ops(x, perturb):
    x = railkern.analytic_signal(perturb(x, seed=5)).abs()
    return railkern.synchrony(x) + railkern.synchrony(x, "plv")


def episodes(x, instance, pair):
    x = x[..., :8]
    found = railkern.soft_kmeans(x, LABELS, x.flip(-1), steps=1, scale=instance, gated=True)
    fixed = railkern.soft_kmeans(x, LABELS % 2, x.flip(-1), steps=1, scale=pair, num_classes=2)
    return found.log_probs.exp() + fixed.log_probs.exp()


def classifiers():
    support = torch.randn(3, 3 * 256)
    easyfsl = adapters.SoftKMeans(steps=1, gated=False)
    easyfsl.process_support_set(support, LABELS)
    learn2learn = adapters.PrototypicalClassifier(support, LABELS, normalize=True)
    return Own(lambda x, first, second: first(x) + second(x), easyfsl, learn2learn)


MODELS = {
    "backbone": backbone,
    "front_ends": lambda: Own(
        lambda x, envelope, residual: envelope(x)[:, :9] + residual(x).flatten(1),
        EnvelopeSpectrum(),
        nn.Sequential(Whiten(3, lags=2), Correlation()),
    ),
    "signal_ops": lambda: Own(signal_ops, SensorPerturb(p=0.7)),
    "soft_kmeans": lambda: Own(episodes, InstanceScale(8), PairScale(8)),
    "adapters": classifiers,
}
EXAMPLE, ANY_BATCH = (torch.randn(2, 3, 256),), ({0: torch.export.Dim.DYNAMIC},)


@pytest.fixture(params=MODELS)
def model(request):
    return MODELS[request.param]().eval()


def assert_same_on_another_batch(graph, model):
    x = torch.randn(5, 3, 256)
    torch.testing.assert_close(graph(x), model(x), rtol=1e-3, atol=3e-4)


@pytest.mark.parametrize("strict", [False, pytest.param(True, marks=pytest.mark.exhaustive)])
def test_export(model, strict):
    program = torch.export.export(model, EXAMPLE, dynamic_shapes=ANY_BATCH, strict=strict)
    assert not [node for node in program.graph.nodes if "railkern" in str(node.target)]
    assert_same_on_another_batch(program.module(), model)


@pytest.mark.parametrize(
    "model",
    [
        pytest.param(name, marks=() if name == "backbone" else pytest.mark.exhaustive)
        for name in MODELS
    ],
    indirect=True,
)
def test_onnx(model, tmp_path):
    onnxruntime, path = pytest.importorskip("onnxruntime"), tmp_path / "model.onnx"
    torch.onnx.export(
        model, EXAMPLE, path, input_names=["x"], dynamic_shapes=ANY_BATCH, verbose=False
    )
    session = onnxruntime.InferenceSession(path)
    assert_same_on_another_batch(
        lambda x: torch.from_numpy(session.run(None, {"x": x.numpy()})[0]), model
    )


@pytest.mark.skipif(not hasattr(torch.jit, "trace"), reason="torch 2.16 has no tracer")
@pytest.mark.filterwarnings("ignore::torch.jit.TracerWarning", "ignore:`torch.jit")
def test_trace(model, tmp_path):
    traced = torch.jit.trace(model, EXAMPLE)
    assert not [node for node in traced.inlined_graph.nodes() if "railkern" in node.kind()]
    traced.save(tmp_path / "model.pt")
    assert_same_on_another_batch(torch.jit.load(tmp_path / "model.pt"), model)


@pytest.mark.parametrize("name", ["backbone", "soft_kmeans"])
def test_compiled_code_runs_the_same_kernels(name):
    torch.compiler.reset()
    model, found, kernels = MODELS[name](), [], []
    for function in (model, torch.compile(model, fullgraph=True, backend="aot_eager")):
        with kernels_run() as ran:
            y = function(*EXAMPLE)
            found.append([y, torch.autograd.grad(y.sin().sum(), list(model.parameters()))])
        kernels.append(Counter(ran))
    assert kernels[0] == kernels[1] != {}
    torch.testing.assert_close(*found, rtol=1e-3, atol=1e-3)
