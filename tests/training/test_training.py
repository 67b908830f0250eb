import pytest
import torch

from railkern.data.windows import Windows
from railkern.models import SPIMCLConfig
from railkern.training import episodic, loop
from railkern.training.episodic import EpisodicSettings, train_few_shot
from railkern.training.evaluation import score_windows
from tests.machines import tones, untrained

TINY = SPIMCLConfig(width=2)


def weights(model):
    return model.network.state_dict()


def test_training_helps_on_unseen_classes():
    recordings = tones(12, noise=0.2)
    seen, unseen = Windows(recordings[::2], 64), Windows(recordings[1::2], 64)
    config = SPIMCLConfig(width=4)
    before, after = (
        score_windows(
            train_few_shot(seen, config, EpisodicSettings(count)).network,
            unseen,
            shots=[5],
            episodes=50,
        )[0]
        for count in (1, 150)
    )
    assert after.accuracy > max(0.7, before.accuracy + 0.2)


def test_a_resumed_run_ends_with_the_same_weights(tmp_path, monkeypatch):
    windows, settings = Windows(tones(), 32), EpisodicSettings(12, seed=4)
    unbroken = train_few_shot(windows, TINY, settings)
    budget = iter(range(12))

    def limited(*args, real=episodic.nll_loss):
        if next(budget) == 7:
            raise KeyboardInterrupt
        return real(*args)

    with monkeypatch.context() as patch:
        patch.setattr(loop, "CHECKPOINT_SECONDS", 0)
        patch.setattr(episodic, "nll_loss", limited)
        with pytest.raises(KeyboardInterrupt):
            train_few_shot(windows, TINY, settings, checkpoint=tmp_path / "run")
        with pytest.raises(ValueError, match="seed 4, not 5"):
            train_few_shot(windows, TINY, EpisodicSettings(12, seed=5), checkpoint=tmp_path / "run")
        with pytest.raises(ValueError, match="data"):
            train_few_shot(Windows(tones(), 32), TINY, settings, checkpoint=tmp_path / "run")
        budget = iter(range(5))  # enough only for the steps that remain
        resumed = train_few_shot(windows, TINY, settings, checkpoint=tmp_path / "run")
        finished = train_few_shot(windows, TINY, settings, checkpoint=tmp_path / "run")
    torch.testing.assert_close(weights(resumed), weights(unbroken), rtol=0, atol=0)
    torch.testing.assert_close(weights(finished), weights(unbroken), rtol=0, atol=0)


def test_seeds_differ_and_leave_the_global_generator_alone():
    windows, state = Windows(tones(), 32), torch.get_rng_state()
    first, second = (
        train_few_shot(windows, TINY, EpisodicSettings(2, seed=seed)) for seed in (0, 1)
    )
    score_windows(first.network, windows, episodes=2)
    assert torch.equal(torch.get_rng_state(), state)
    assert not torch.equal(first.network.scale.hidden_weight, second.network.scale.hidden_weight)


def test_divergence_is_an_error():
    recordings = tones()
    recordings[0].x[:] = torch.nan
    with pytest.raises(FloatingPointError, match="diverged"):
        train_few_shot(Windows(recordings, 32), TINY, EpisodicSettings(3))


def test_evaluation_scores_signal_and_chance():
    for noise, expected in [(0.05, 1.0), (1000, 0.2)]:
        windows = Windows(tones(noise=noise), 64)
        baseline = untrained(windows.sample())
        (score,) = score_windows(baseline, windows, episodes=200)
        assert score.accuracy == pytest.approx(expected, abs=0.03)
        assert score.confusion.sum() == 200 * 50
        assert score.confusion.trace().item() / (200 * 50) == pytest.approx(score.accuracy)
    # Fifty independent guesses an episode would give this; transduction correlates them a little.
    assert score.ci95 == pytest.approx(1.96 * (0.16 / 50 / 200) ** 0.5, rel=0.3)


def test_models_meet_the_same_episodes():
    windows = Windows(tones(8), 32)
    models = [untrained(windows.sample()), TINY.build(2, 32), TINY.build(2, 32)]
    scores = [score_windows(model, windows, episodes=40)[0] for model in models]
    assert all(torch.equal(s.confusion.sum(1), scores[0].confusion.sum(1)) for s in scores)
    assert score_windows(models[1], windows, episodes=40)[0].accuracy == scores[1].accuracy
    assert models[1].training
