"""Changing one import must change nothing but the time."""

import inspect

import pytest
import torch
from torch import nn

import railkern
from railkern import adapters, solvers
from tests.real_easyfsl import import_easyfsl
from tests.solvers.cases import NAMES, drawn_case, episode

every_solver = pytest.mark.parametrize("name", NAMES)


@pytest.fixture
def theirs():
    return import_easyfsl().methods


@pytest.fixture
def in_float64():
    """easyfsl makes one of its tensors in the default type."""
    torch.set_default_dtype(torch.float64)
    yield
    torch.set_default_dtype(torch.float32)


def scores_of(classifier, support, labels, query):
    classifier.process_support_set(support, labels)
    return classifier(query)


@every_solver
@pytest.mark.parametrize("seed", range(6))
@pytest.mark.usefixtures("in_float64")
def test_scores_agree_on_drawn_shapes_and_settings(theirs, name, seed):
    (support, labels, query), settings = drawn_case(NAMES[name], seed)
    support, query = map(nn.functional.normalize, (support, query))
    expected = scores_of(getattr(theirs, name)(**settings), support, labels, query)
    for backend in ("auto", "reference"):
        with railkern.backend(backend):
            found = NAMES[name](support, labels, query, **settings)
        # Sinkhorn stops short of its answer, and easyfsl's guard against 0 moves where.
        torch.testing.assert_close(found, expected, rtol=0, atol=2e-3 if name == "PTMAP" else 1e-6)


@every_solver
@pytest.mark.parametrize("shots", [5, 8])
def test_float32_predictions_agree(theirs, name, shots):
    options = {"feature_normalization": 2, "feature_centering": torch.full((640,), 0.1)}
    agreed = []
    for _ in range(4):
        task = episode(shots=shots)
        ours, expected = (scores_of(getattr(m, name)(**options), *task) for m in (adapters, theirs))
        torch.testing.assert_close(ours, expected, rtol=0, atol=2e-3 if name == "PTMAP" else 2e-5)
        agreed.append(ours.argmax(1) == expected.argmax(1))
    assert torch.cat(agreed).float().mean() >= 0.995


@every_solver
@pytest.mark.usefixtures("in_float64")
def test_modules_behave_alike_from_call_to_call(theirs, name):
    support, labels, query = episode(3, 2, 12, 20, dtype=torch.float64)
    found = []
    for library in (adapters, theirs):
        torch.manual_seed(1)
        backbone = nn.Linear(20, 16)
        classifier = getattr(library, name)(backbone, True, feature_normalization=2)
        with torch.no_grad():
            first = scores_of(classifier, support, labels, query)
            kept = [classifier(query), classifier.prototypes, classifier.support_features]
        found.append([first, kept, classifier.is_transductive(), backbone.weight.requires_grad])
    torch.testing.assert_close(*found, rtol=0, atol=1e-6)


@pytest.mark.parametrize("name", ["PrototypicalNetworks", "SimpleShot", "BDCSPN", "LaplacianShot"])
@pytest.mark.usefixtures("in_float64")
def test_gradients_reach_the_backbone(theirs, name):
    task, backbone = episode(3, 2, 12, 20, dtype=torch.float64), nn.Linear(20, 16)
    found = [
        torch.autograd.grad(
            scores_of(getattr(library, name)(backbone, feature_normalization=2), *task)[:, 0].sum(),
            backbone.weight,
        )
        for library in (adapters, theirs)
    ]
    torch.testing.assert_close(*found)


def test_easyfsls_pt_map_has_no_gradient_to_match(theirs):
    task, backbone = episode(3, 2, 12, 20), nn.Linear(20, 16)
    with pytest.raises(RuntimeError, match="inplace"):
        scores_of(theirs.PTMAP(backbone), *task).sum().backward()
    assert not scores_of(adapters.PTMAP(backbone), *task).requires_grad


@every_solver
def test_settings_have_its_names_and_defaults(theirs, name):
    parameters = inspect.signature(getattr(theirs, name).__init__).parameters.values()
    expected = {p.name: p.default for p in parameters if p.kind is p.KEYWORD_ONLY}
    shown = inspect.signature(NAMES[name]).parameters
    assert list(shown)[:5] == ["support", "labels", "query", "bank", "num_classes"]
    assert {key: shown[key].default for key in list(shown)[5:]} == expected


@pytest.mark.parametrize("backend", ["auto", "reference"])
@pytest.mark.parametrize("shape", [(5, 1, 75, 640), (3, 1, 45, 400), (5, 2, 75, 900)])
def test_pt_map_is_right_where_easyfsl_underflows(theirs, backend, shape):
    support, labels, query = episode(*shape)
    support, query = map(nn.functional.normalize, (support, query))
    expected = scores_of(theirs.PTMAP(), support.double(), labels, query.double())
    assert not torch.allclose(
        scores_of(theirs.PTMAP(), support, labels, query).double(), expected, atol=0.1
    )
    with railkern.backend(backend):
        found = solvers.pt_map(support, labels, query)
    torch.testing.assert_close(found.double(), expected, rtol=0, atol=2e-3)
