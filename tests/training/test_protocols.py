import math

import pytest
import torch

from railkern.data.cwru import catalogue, fetch
from railkern.data.datasets import Cwru, Held, Hst
from railkern.data.recordings import Recording
from railkern.data.windows import Windows
from railkern.models import SPIMCLConfig
from railkern.training.augment import with_random_gains
from railkern.training.evaluation import score_folds, score_windows
from tests.machines import knocks, tones, untrained


def test_one_class_episodes_ask_about_one_class_each():
    windows = Windows(tones(noise=0.05), 64)
    (score,) = score_windows(untrained(windows.sample()), windows, episodes=7, one_class=True)
    assert (score.confusion.sum(), score.accuracy) == (7 * 50, 1)
    assert (score.confusion.sum(1) % 50 == 0).all()


def test_folds_share_the_episodes_and_weigh_alike():
    clear, drowned = Held(tones(noise=0.05)), Held(tones(noise=1000))
    model = untrained(Windows(clear.support, 64).sample())
    (both,) = score_folds(model, [clear, drowned], 64, episodes=100)
    (half,) = score_folds(model, [drowned], 64, episodes=50)
    assert both.confusion.sum() == 100 * 50
    assert (both.accuracy, both.ci95) == pytest.approx(((1 + half.accuracy) / 2, half.ci95 / 2))


def test_the_envelope_knows_a_rhythm_on_another_machine_and_the_spectrum_does_not():
    def machines(resonances):
        return [
            Recording(knocks(period, resonance, 50_000)[None], 1.0, ("a",), str(period))
            for period, resonance in zip((97, 131, 173), resonances, strict=True)
        ]

    held = Held(machines((0.1, 0.2, 0.3)), machines((0.2, 0.3, 0.1)))
    envelope, spectrum = (
        score_folds(untrained(Windows(held.support, 4096)[:], config), [held], 4096, episodes=9)
        for config in (SPIMCLConfig("envelope"), SPIMCLConfig("spectrum"))
    )
    assert envelope[0].accuracy > 0.95 > 0.5 > spectrum[0].accuracy


@pytest.mark.parametrize("protocol", ["fault-type", "fault-type-lone"])
def test_no_bearing_is_on_both_sides_of_a_fold(real_data, protocol):
    sizes = {str(fetch(e)): e.mils for e in catalogue() if e.load_hp == 0 and 0 < e.mils < 28}
    for support, query, *_ in Cwru().folds(protocol):
        assert (
            {each.label for each in support} == {each.label for each in query} == {"IR", "B", "OR"}
        )
        assert not {sizes[each.source] for each in support} & {sizes[each.source] for each in query}


def test_other_speeds_and_unknown_protocols():
    folds = Hst(3).folds("other-speed")
    assert all("200 km/h" in each.source for held in folds for each in held.support)
    assert [held.query[0].source.split()[3] for held in folds] == ["160", "250", "300"]
    with pytest.raises(ValueError, match="has protocols standard, one-class, other-speed"):
        Hst().folds("other-load")


def test_random_gains_keep_phases_and_the_ratio_of_channels():
    x = torch.randn(4000, 2, 63, dtype=torch.float64)
    gains = (torch.fft.rfft(with_random_gains(x, 0.5)) / torch.fft.rfft(x))[..., 1:]
    torch.testing.assert_close(gains[:, 0], gains[:, 1].abs().to(gains))
    assert gains.abs().log().std().item() == pytest.approx(0.5 * math.sqrt(2), rel=0.05)
    assert with_random_gains(x, 0) is x
