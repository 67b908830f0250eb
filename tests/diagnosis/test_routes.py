"""Files, streams, exported graphs, the estimator and classifiers all reach one decision."""

import json
from dataclasses import replace
from unittest import mock

import numpy as np
import pytest
import torch

import railkern
from railkern.diagnosis import Diagnoser, Stream, classify, judge
from railkern.export import to_onnx, to_program
from tests.machines import EXAMPLES, bearing, diagnoser_of, machine

with_and_without_faults = pytest.mark.parametrize("kinds", [EXAMPLES, {"healthy": 1}], ids=len)


def steady_signals(samples):
    dead = machine(1, samples) * torch.tensor([[0], [1]])
    return [*(machine(kind, samples) for kind in (1, 2, 3)), 4 * machine(1, samples), dead]


@with_and_without_faults
def test_a_stream_and_the_estimator_agree_with_a_file(kinds):
    x = torch.stack([machine(kind) for kind in kinds.values()]).numpy()
    estimator = railkern.adapters.VibrationClassifier(fs=1000).fit(x, list(kinds))
    diagnoser = estimator.diagnoser_
    for signal in steady_signals(8 * diagnoser.window):
        verdict, span = diagnoser.diagnose(signal), Stream(diagnoser, debounce=1).feed(signal)[-1]
        assert span.label == verdict.label
        assert span[3:] == pytest.approx((verdict.confidence, verdict.score), rel=1e-3)
        (chances,) = estimator.predict_proba(signal[None].numpy())
        assert chances == pytest.approx(list(verdict.probabilities.values()), abs=1e-4)


def by_onnx(diagnoser, folder):
    onnxruntime = pytest.importorskip("onnxruntime")
    to_onnx(diagnoser, folder / "graph.onnx")
    session = onnxruntime.InferenceSession(folder / "graph.onnx")
    assert json.loads(session.get_modelmeta().custom_metadata_map["classes"]) == diagnoser.classes
    return lambda x: session.run(None, {"signal": x.numpy()})


@pytest.mark.slow
@with_and_without_faults
def test_the_exported_graph_agrees_with_a_file(kinds, tmp_path):
    diagnoser = diagnoser_of(kinds)
    graph, classes = by_onnx(diagnoser, tmp_path), [*diagnoser.classes, None]
    for x in [
        *steady_signals(16_000)[:-1],
        machine(3, 7000),
        machine(1, 1024),
        machine(1, 150_000),
    ]:
        label, confidence, score, _ = graph(x)
        verdict = diagnoser.diagnose(x)
        assert classes[label] == verdict.label
        assert (confidence, score) == pytest.approx((verdict.confidence, verdict.score), rel=0.01)
    for value, first in [(0.0, 0), (np.nan, 0), (0.0, 10_000)]:
        x = machine(1)
        x[0, first:] = value
        assert graph(x)[0] == -1
    assert graph(torch.cat([machine(1, 59_000), machine(5, 2000)], -1))[0] == -1


@pytest.mark.slow
def test_a_graph_that_would_judge_otherwise_must_be_asked_for():
    diagnoser = Diagnoser.from_examples(
        {"inner": bearing(5.4, 900, 1), "outer": bearing(3.6, 900, 2)}
    )
    with pytest.raises(ValueError, match=r"shaft orders cannot be exported.*--lesser"):
        to_program(diagnoser)
    query = replace(bearing(3.6, 900, 2), speed=None)
    label, confidence, *_ = to_program(diagnoser, lesser=True).module()(query.x)
    assert (label, confidence) == (1, pytest.approx(diagnoser.diagnose(query).confidence, 0.01))


@pytest.fixture(scope="module")
def classifier(tmp_path_factory):
    torch.manual_seed(0)
    data = {name: [machine(kind) for _ in range(4)] for name, kind in EXAMPLES.items()}
    path = tmp_path_factory.mktemp("classifier") / "model"
    railkern.train(data, model="synchrony", groups=1, width=16, episodes=150, window=256, out=path)
    return railkern.load(path)


def test_a_classifier_can_say_unknown(classifier):
    assert [classify(classifier, machine(kind)).label for kind in (1, 3, 5)] == list(EXAMPLES)
    assert [classify(classifier, x).label for x in (machine(4), 0 * machine(1))] == [None] * 2
    assert all(classify(classifier, gain * machine(1)).is_alarm for gain in (1e-9, 3))


def test_a_classifier_has_the_same_decision(classifier):
    with mock.patch.object(judge, "decide", wraps=judge.decide) as decide:
        verdict = classify(classifier, torch.cat([machine(1), machine(5)], -1))
    assert decide.called
    assert (verdict.label, verdict.onset) == ("outer", pytest.approx(16_000, abs=1500))
