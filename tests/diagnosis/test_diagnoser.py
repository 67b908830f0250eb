from dataclasses import replace

import pytest
import torch

from railkern.data import cwru
from railkern.data.readers import read
from railkern.data.windows import Windows
from railkern.diagnosis import Diagnoser, Stream
from railkern.models import SPIMCLConfig
from railkern.training.episodic import EpisodicSettings, train_few_shot
from tests.machines import machine, write_folder


@pytest.fixture
def diagnoser():
    examples = {f"kind{kind}": machine(kind) for kind in (1, 2, 3)}
    return Diagnoser.from_examples(examples, fs=1000, channels=["a", "b"])


def test_names_a_known_fault_and_its_channel(diagnoser):
    verdict = diagnoser.diagnose(machine(2).numpy().T)
    assert (verdict.label, next(iter(verdict.channels))) == ("kind2", "b")
    assert verdict.confidence > 0.99
    assert "assumed 1000 Hz" in verdict.notes[-1]


def test_a_new_fault_is_unknown_until_it_is_added(diagnoser):
    assert diagnoser.diagnose(machine(5)).label is None
    diagnoser.add("kind5", machine(5))
    assert [diagnoser.diagnose(machine(kind)).label for kind in (5, 1)] == ["kind5", "kind1"]


@pytest.mark.parametrize("windows", [1, 2, 5])
def test_short_queries_are_not_unknown_for_their_noise(diagnoser, windows):
    labels = [diagnoser.diagnose(machine(3, windows * diagnoser.window)).label for _ in range(20)]
    assert labels == ["kind3"] * 20


def test_faults_that_differ_only_in_a_tone():
    def humming(hertz):
        return torch.sin(2 * torch.pi * hertz * torch.arange(20_000) / 1000) + 0.5 * torch.randn(
            20_000
        )

    diagnoser = Diagnoser.from_examples({f"{hertz} Hz": humming(hertz) for hertz in (50, 120, 200)})
    assert [diagnoser.diagnose(humming(hertz)).label for hertz in (50, 200, 330)] == [
        "50 Hz",
        "200 Hz",
        None,
    ]


def test_healthy_examples_alone_give_an_anomaly_score_along_time():
    diagnoser = Diagnoser.from_examples({"healthy": machine(1)}, fs=1000)
    assert [diagnoser.diagnose(machine(1)).label for _ in range(20)] == ["healthy"] * 20
    verdict = diagnoser.diagnose(torch.cat([machine(1, 32_768), machine(4, 16_384)], -1))
    for span in verdict.timeline:
        assert span.start < 32.768 < span.end or (span.score > 1) == (span.start > 32)
    assert (verdict.label, verdict.onset) == (None, pytest.approx(32.768, abs=2))


def test_healthy_channels_do_not_dilute_a_fault_in_one():
    diagnoser, x = (
        Diagnoser.from_examples({"healthy": torch.randn(60, 16_000)}),
        torch.randn(60, 16_000),
    )
    assert diagnoser.diagnose(x).label == "healthy"
    x[7] *= 1.3
    verdict = diagnoser.diagnose(x)
    assert (verdict.label, next(iter(verdict.channels))) == (None, "8")


def test_channels_match_by_name_and_rates_by_resampling(diagnoser):
    x = machine(3, 40_000, fs=2500)
    verdict = diagnoser.diagnose(
        torch.stack([x[1], torch.nan * x[0], x[0]]), fs=2500, channels=["B", "spare", "a"]
    )
    assert verdict.label == "kind3"
    assert verdict.notes == ("resampled from 2500 to 1000 Hz",)


def test_problems_name_the_file_and_the_cause(diagnoser):
    good = replace(read(machine(1), channels=["a", "b"]), source="run7.csv")
    holed = good.x.clone()
    holed[1, ::500] = torch.inf
    for change, message in [
        ({"channels": ("a", "c")}, "lacks channel b"),
        ({"x": good.x[:1], "channels": ("1",)}, "has 1 channels, but 2"),
        ({"x": good.x[:, :100]}, "has 100 samples, fewer than one window"),
        ({"x": holed}, "499 samples between its gaps and missing values"),
    ]:
        with pytest.raises(ValueError, match=f"run7.csv.*{message}"):
            diagnoser.diagnose(replace(good, **change))


def test_a_folder_with_stray_files_and_an_example_that_lacks_a_channel(tmp_path):
    write_folder(tmp_path)
    for stray in (
        ".DS_Store",
        "kind1/._0.npz",
        "kind1/Thumbs.db",
        "kind2/README.txt",
        "kind2/photo.jpg",
    ):
        (tmp_path / stray).write_bytes(b"\0\1")
    (tmp_path / "kind3/more.csv").write_text("\n".join(["B", *map(str, machine(3)[1].tolist())]))
    diagnoser = Diagnoser.from_examples(tmp_path)
    assert (diagnoser.classes, diagnoser.channels) == (["kind1", "kind2", "kind3"], ("b",))
    assert "photo.jpg" in diagnoser.notes[0].notes[0]
    assert "lacks channel a" in diagnoser.notes[1].notes[0]


@pytest.mark.parametrize("with_model", [False, True])
def test_saved_examples_give_the_same_verdict(tmp_path, with_model):
    examples = {
        str(kind): replace(read(machine(kind)), label=str(kind)) for kind in (1, 2, 3, 4, 5)
    }
    model = with_model and train_few_shot(
        Windows(list(examples.values()), 128), SPIMCLConfig(width=4), EpisodicSettings(60)
    )
    diagnoser, query = Diagnoser.from_examples(examples, model or None), machine(4)
    diagnoser.save(tmp_path / "examples")
    verdict = Diagnoser.load(tmp_path / "examples").diagnose(query)
    assert verdict == diagnoser.diagnose(query)
    assert (verdict.label, sum(verdict.channels.values())) == ("4", pytest.approx(1))


def test_a_stream_ignores_how_it_is_chunked(diagnoser):
    x = torch.cat([machine(1, 8192), machine(2, 8192)], -1)
    whole, stream = Stream(diagnoser, 4).feed(x), Stream(diagnoser, 4)
    with pytest.raises(ValueError, match="NaN"):
        stream.feed(torch.nan * x)
    assert [span for chunk in x.split(777, -1) for span in stream.feed(chunk.numpy())] == whole
    assert (len(whole), whole[7].label, whole[-1].label) == (16, "kind1", "kind2")


def test_real_bearings_at_another_load(real_data):
    examples, queries = (
        {e.label: read(cwru.fetch(e)) for e in cwru.faults("DE", hp)} for hp in (0, 3)
    )
    diagnoser = Diagnoser.from_examples(examples)
    assert sum(diagnoser.diagnose(query).label == label for label, query in queries.items()) >= 12
    without = {label: {k: v for k, v in examples.items() if k != label} for label in queries}
    verdicts = [
        Diagnoser.from_examples(without[label]).diagnose(queries[label]) for label in queries
    ]
    assert sum(verdict.label is None for verdict in verdicts) >= 11
