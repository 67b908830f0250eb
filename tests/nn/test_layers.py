import numpy as np
import pytest
import scipy.signal
import torch

from railkern import sensor_perturb
from railkern.nn import (
    EnvelopeSpectrum,
    InstanceScale,
    LogSpectrum,
    PairScale,
    ResNet12,
    SensorPerturb,
    Standardize,
)
from railkern.nn.residuals import lagged_products
from tests.machines import knocks


def test_sensor_perturb_acts_in_eval_mode():
    x, layer = torch.randn(3, 50), SensorPerturb(0.5, 2, 0).eval()
    expected = sensor_perturb(x, threshold=0.5, strength=2, noise=0, seed=7)
    assert torch.equal(layer(x, seed=7), expected)
    assert not torch.equal(layer(x), layer(x))


def test_sensor_perturb_may_act_only_in_training():
    x, layer = torch.randn(3, 50), SensorPerturb(only_in_training=True)
    assert not torch.equal(layer(x), x)
    assert torch.equal(layer.eval()(x), x)


@pytest.mark.parametrize("target", [3, torch.tensor([3]), torch.arange(4), "worn"], ids=repr)
def test_sensor_perturb_passes_a_target_on(target):
    x, layer = torch.randn(4, 3, 50), SensorPerturb()
    (first, same), (second, _) = layer(x, target), layer(x, target)
    assert same is target
    assert first.shape == x.shape
    assert not torch.equal(first, second)


@pytest.mark.parametrize("p", [0, 0.3, 1])
def test_sensor_perturb_takes_whole_windows_by_chance(p):
    x, layer = torch.randn(50, 40, 3, 16), SensorPerturb(p=p)
    y = layer(x, seed=1)
    changed = (y != x).any(-1)
    assert torch.equal(changed.any(-1), changed.all(-1))
    assert changed.float().mean().item() == pytest.approx(p, abs=0.04 if 0 < p < 1 else 0)
    assert torch.equal(y[changed], sensor_perturb(x, seed=1)[changed])
    one_row = [not torch.equal(layer(x[0, 0, 0]), x[0, 0, 0]) for _ in range(200)]
    assert sum(one_row) / 200 == pytest.approx(p, abs=0.12)


def test_bad_settings_fail_when_the_layer_is_made():
    with pytest.raises(ValueError, match="got 2"):
        SensorPerturb(threshold=2)
    with pytest.raises(ValueError, match="p must be from 0 to 1, got 30"):
        SensorPerturb(p=30)
    with pytest.raises(ValueError, match="got 0"):
        InstanceScale(0)


def test_scales_start_near_a_quarter():
    x = torch.randn(40, 64)
    for g in (InstanceScale(64)(x), PairScale(64)(x, x[:5])):
        assert 0.2 < g.min() < g.max() < 0.3


def test_a_pair_scale_is_an_instance_scale_of_the_pair():
    pair, instance = PairScale(6), InstanceScale(12)
    instance.load_state_dict(pair.state_dict())
    query, prototypes = torch.randn(4, 6), torch.randn(3, 6)
    torch.testing.assert_close(
        pair(query, prototypes)[2, 1], instance(torch.cat([query[2], prototypes[1]]))
    )


@pytest.mark.parametrize("length", [1, 2, 16, 17, 122, 243])
def test_resnet_shape(length):
    features = ResNet12(3, width=4)(torch.randn(2, 3, length))
    assert features.shape == (2, 32, -(-length // 16))
    assert features[0].numel() == ResNet12.features(4, length)


def test_resnet_has_twelve_convolutions_in_its_branches():
    convolutions = [m for m in ResNet12(58).modules() if isinstance(m, torch.nn.Conv1d)]
    widths = [conv.out_channels for conv in convolutions if conv.kernel_size == (3,)]
    assert widths == [64] * 3 + [128] * 3 + [256] * 3 + [512] * 3


def test_dropping_leaves_only_the_last_branch_unused():
    network = ResNet12(2, width=2)
    network(torch.randn(4, 2, 40), drop_last=True).sum().backward()
    unused = {id(weight) for weight in network.parameters() if weight.grad is None}
    assert unused == {id(weight) for weight in network.last_block.branch.parameters()}


def test_resnet_names_a_wrong_shape():
    with pytest.raises(ValueError, match=r"got \(4, 3, 40\)"):
        ResNet12(2)(torch.randn(4, 3, 40))


def test_standardize_ignores_offsets_and_keeps_dead_channels_finite():
    x = torch.randn(500, 3, 64) * torch.tensor([[1e-6], [1e4], [0]]) + torch.tensor(
        [[1e-4], [0], [5]]
    )
    y = Standardize(3).fit(x)(x)
    assert y.square().mean((0, 2)).tolist() == pytest.approx([1, 1, 0], abs=1e-3)


@pytest.mark.parametrize("length", [1, 64, 243])
def test_log_spectrum(length):
    x = torch.randn(3, length, dtype=torch.float64)
    expected = np.log(abs(np.fft.rfft(x.numpy() * scipy.signal.windows.cosine(length))) + 1e-3)
    np.testing.assert_allclose(LogSpectrum()(x), expected, atol=1e-10)


def test_several_tapers_average_their_power():
    x = torch.randn(3, 50, dtype=torch.float64)
    tapers = np.sin(np.arange(1, 4)[:, None, None] * np.pi * (np.arange(50) + 0.5) / 50)
    expected = np.log(np.sqrt((abs(np.fft.rfft(tapers * x.numpy())) ** 2).mean(0)) + 1e-3)
    np.testing.assert_allclose(LogSpectrum(tapers=3)(x), expected, atol=1e-10)


@pytest.mark.parametrize("layer", [LogSpectrum(tapers=3), EnvelopeSpectrum()])
def test_a_dead_channel_gives_finite_values_and_gradients(layer):
    x = (torch.randn(2, 2, 512) * torch.tensor([[1], [0]])).requires_grad_()
    y = layer(x)
    assert y.isfinite().all()
    assert torch.autograd.grad(y.sum(), x)[0].isfinite().all()


@pytest.mark.parametrize("resonance", [0.15, 0.35])
@pytest.mark.parametrize("other", [0, 1])
def test_the_envelope_spectrum_shows_the_rhythm_at_any_resonance(resonance, other):
    x = torch.stack([knocks(128, resonance, 4096), other * torch.randn(4096)])
    lines = EnvelopeSpectrum()(x)
    assert lines[[31, 63, 95]].min() > 1.5 * lines[36:60].max()  # 32 knocks, from bin 1
    torch.testing.assert_close(EnvelopeSpectrum()(100 * x), lines, atol=1e-3, rtol=0)
    with pytest.raises(ValueError, match=r"256 samples or more, got \(2, 243\)"):
        EnvelopeSpectrum()(x[:, :243])


@pytest.mark.parametrize(("lags", "length"), [(0, 5), (1, 2), (4, 6), (3, 40)])
def test_lagged_products(lags, length):
    x = torch.randn(35, 3, length, dtype=torch.float64)
    runs = x.unfold(-1, lags + 1, 1).permute(0, 2, 3, 1).reshape(-1, 3 * (lags + 1))
    torch.testing.assert_close(lagged_products(x, lags), runs.T @ runs)
