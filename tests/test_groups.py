import numpy as np
import pytest
import scipy.signal
import torch

import railkern
from railkern.groups import (
    LINKAGES,
    SynchronyMap,
    consecutive_groups,
    find_groups,
    local_synchrony,
    random_groups,
)

SOURCE_OF = [0, 1, 2, 0, 1, 0, 2, 1]


def mixed(windows=20):
    x = torch.randn(windows, 3, 128)[:, SOURCE_OF]
    return (x + 0.2 * torch.randn_like(x)) * 10.0 ** torch.arange(8)[:, None]


@pytest.mark.parametrize("linkage", LINKAGES)
@pytest.mark.parametrize("measure", ["composite", "envelope", "phase"])
def test_finds_channels_with_a_common_source(measure, linkage):
    assert find_groups([mixed()], 3, measure, linkage) == ((0, 3, 5), (1, 4, 7), (2, 6))


def test_the_mean_ignores_how_windows_are_batched():
    x = mixed()
    torch.testing.assert_close(
        SynchronyMap.of(iter(x.split(7))).matrix.float(), railkern.synchrony(x).mean(0)
    )


@pytest.mark.parametrize("grouping", ["composite", "consecutive", "random"])
def test_a_dead_channel_uses_up_no_group(grouping):
    x = mixed()
    x[:, 3] = 9.81
    assert SynchronyMap.of([x]).dead == (3,)
    groups = find_groups([x], 3, grouping)
    assert len(groups) == 3
    assert sorted(sum(groups, ())) == [0, 1, 2, 4, 5, 6, 7]


def test_tied_distances_still_give_the_number_asked_for():
    found = SynchronyMap.of([torch.randn(4, 1, 50).expand(-1, 6, -1)])
    assert [len(found.groups(count)) for count in range(1, 7)] == [1, 2, 3, 4, 5, 6]
    with pytest.raises(ValueError, match="7 groups need as many live channels, got 6"):
        found.groups(7)


def test_a_nan_is_traced_to_its_channel():
    x = mixed()
    x[4, 6, 0] = torch.nan
    with pytest.raises(ValueError, match=r"channels \[6\]"):
        SynchronyMap.of([x])


def test_controls():
    assert [len(group) for group in consecutive_groups(range(58), 4)] == [15, 15, 14, 14]
    assert random_groups(range(58), 4, seed=1) != random_groups(range(58), 4, seed=2)


def test_local_synchrony():
    x = torch.randn(2, 200, dtype=torch.float64) + 3
    found = local_synchrony(*x, window=21)
    assert found.phase.mean().item() == pytest.approx(railkern.synchrony(x, "phase")[0, 1].item())
    envelopes = abs(scipy.signal.hilbert((x - x.mean(-1, keepdim=True)).numpy()))
    for t in (0, 77, 199):
        expected = np.corrcoef(envelopes[:, max(t - 10, 0) : t + 11])[0, 1]
        assert found.envelope[t].item() == pytest.approx(expected)
    assert not torch.stack(local_synchrony(x[0], torch.ones(200).double(), window=20)).any()
