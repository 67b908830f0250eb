"""Synchrony in bands and on complex input, by every measure."""

import numpy as np
import pytest
import torch
from scipy.signal import hilbert

import railkern
from railkern import analytic_signal, synchrony
from railkern.ops.synchrony import LAGGED, MEASURES
from tests.helpers import DTYPES, TOLERANCE, assert_gradients_match, in_float64, random_signals

every_measure = pytest.mark.parametrize("measure", MEASURES)
BANDS = {"bands": [(0, 9), (8, 13), (13, 30), (35, 50)], "fs": 100}
MODES = {"broad": {}, "bands": BANDS, "complex": {}}


def mixed(*shape, dtype=torch.float64):
    """Channels that share sources, some with a delay."""
    x = torch.randn(shape, dtype=dtype)
    return x + x[..., :1, :] + x.flip(-2).roll(3, -1)


def by_definition(z, measure):
    s, size = z[:, None] * z.conj(), abs(z)
    power = np.sqrt(np.outer(*[(size**2).mean(-1)] * 2))
    phase = (1 - abs(np.sin(np.angle(s)))).mean(-1)
    apart = np.zeros((len(z), len(z)))
    for i, j in np.argwhere(np.eye(len(z)) == 0):
        apart[i, j] = abs(np.corrcoef(abs(s[i, j].imag) / size[j], size[j])[0, 1])
    matrix = {
        "envelope": np.corrcoef(size),
        "phase": phase,
        "composite": (np.corrcoef(size) + phase) / 2,
        "plv": abs((s / abs(s)).mean(-1)),
        "coherence": abs(s.mean(-1)) / power,
        "imaginary_coherence": abs(s.mean(-1).imag) / power,
        "pli": abs(np.sign(s.imag).mean(-1)),
        "wpli": abs(s.imag.mean(-1)) / (abs(s.imag).mean(-1) + 1e-300),
        "orthogonal_envelope": (apart + apart.T) / 2,
    }[measure]
    np.fill_diagonal(matrix, measure not in LAGGED)
    return matrix


def of_parts(measure):
    return lambda x: synchrony(torch.complex(x[..., :-1:2], x[..., 1::2]), measure)


@every_measure
@pytest.mark.sampled(2)
def test_complex_input_is_taken_as_it_is(device, measure):
    z = mixed(6, 91, dtype=torch.complex128) + 2 - 1j
    actual = synchrony(z.to(device), measure).cpu()
    np.testing.assert_allclose(actual, by_definition(z.numpy(), measure), atol=1e-12)
    torch.testing.assert_close(synchrony(z.to(device).conj(), measure).cpu(), actual)


@every_measure
@pytest.mark.parametrize("length", [100, 101])
@pytest.mark.sampled(3)
def test_real_input_is_its_mean_free_analytic_signal(device, measure, length):
    x = mixed(5, length) + 3
    expected = by_definition(hilbert(x - x.mean(-1, keepdim=True)), measure)
    np.testing.assert_allclose(synchrony(x.to(device), measure).cpu(), expected, atol=1e-12)


@every_measure
@pytest.mark.sampled(2)
def test_bands_are_those_of_the_analytic_signal(device, measure):
    x = mixed(2, 5, 128).to(device)
    z = analytic_signal(x, **BANDS)
    assert z.shape == (2, 4, 5, 128)
    torch.testing.assert_close(synchrony(x, measure, **BANDS), synchrony(z, measure))


def test_values_are_mne_connectivitys():
    library = pytest.importorskip("mne_connectivity", reason="it is left out under Python 3.15")
    from mne.time_frequency import tfr_array_morlet

    x, hertz = mixed(3, 5, 400).numpy(), np.array([12.0])
    z = torch.from_numpy(tfr_array_morlet(x, 100, hertz, n_cycles=4, zero_mean=False)[:, :, 0])
    methods = {"plv": "plv", "pli": "pli", "wpli": "wpli", "coherence": "coh"}
    for measure, method in (methods | {"imaginary_coherence": "imcoh"}).items():
        theirs = library.spectral_connectivity_time(
            x, hertz, method, sfreq=100, n_cycles=4, mode="cwt_morlet", verbose=False
        )
        lower = np.tril(abs(theirs.get_data("dense")[..., 0]), -1)  # its imcoh has a sign
        np.testing.assert_allclose(synchrony(z, measure).tril(-1), lower, atol=1e-9)
    theirs = library.envelope_correlation(z.numpy()).get_data("dense")[..., 0]
    np.testing.assert_allclose(synchrony(z, "orthogonal_envelope"), theirs, atol=1e-9)


@pytest.mark.parametrize(
    ("hertz", "gain"), [(5, 0), (15, 0), (20, 0.5), (25, 1), (35, 1), (40, 0.5), (45, 0)]
)
def test_the_filter_halves_each_edge_and_shifts_no_phase(hertz, gain):
    tone = torch.exp(2j * np.pi * hertz * torch.arange(200, dtype=torch.float64) / 100 + 1j)
    z = analytic_signal(tone.real + 7, bands=[(20, 40)], fs=100)
    torch.testing.assert_close(z, gain * tone[None])


def test_neighbouring_bands_of_one_width_add_up_to_the_signal():
    x = torch.randn(3, 200, dtype=torch.float64)
    z = analytic_signal(x, bands=np.array([(0, 25), (25, 50)]), fs=100)
    torch.testing.assert_close(z.sum(0), analytic_signal(x - x.mean(-1, keepdim=True)))


def test_coupling_shows_in_its_own_band_alone():
    x = torch.randn(2, 20_000)
    shared = analytic_signal(torch.randn(20_000), bands=[(10, 15)], fs=100)[0]
    x += 10 * torch.stack([shared.real, shared.imag])
    inside, outside = synchrony(x, "wpli", bands=[(10, 15), (30, 40)], fs=100)[:, 0, 1]
    assert inside > 0.95
    assert outside < 0.1


@pytest.mark.parametrize("seed", range(54))
@pytest.mark.sampled(4)
def test_any_shape_layout_and_scale(device, seed):
    x = random_signals(seed, DTYPES[seed // 27], device)
    measure, (mode, settings) = MEASURES[seed % 9], list(MODES.items())[seed // 9 % 3]
    op = of_parts(measure) if mode == "complex" else lambda x: synchrony(x, measure, **settings)
    x = x - x.mean(-1, keepdim=True) if mode == "complex" else x
    error = (op(x).cpu() - in_float64(op, x)).abs()
    # A sample within rounding of no lead may count for either side of the phase lag index.
    flips = 4 / x.shape[-1] if (measure, x.dtype) == ("pli", torch.float32) else 0
    assert error.max() <= TOLERANCE[x.dtype] + flips
    assert error.mean() <= TOLERANCE[x.dtype]


@every_measure
@pytest.mark.parametrize("shape", [(37, 2, 33), (2, 58, 243), (3, 4096), (2, 1009)], ids=str)
@pytest.mark.parametrize("mode", MODES)
def test_gradient(measure, shape, mode):
    x = mixed(*shape) * 7 + 100 * (mode != "complex")
    op = of_parts(measure) if mode == "complex" else lambda x: synchrony(x, measure, **MODES[mode])
    torch.testing.assert_close(op(x), in_float64(op, x), rtol=0, atol=1e-10)
    assert_gradients_match(op, x, tolerance=1e-8)


def test_the_phase_lag_index_has_no_gradient(device):
    x = mixed(3, 50).to(device).requires_grad_()
    assert not torch.autograd.grad(synchrony(x, "pli").sum(), x)[0].any()


@every_measure
@pytest.mark.sampled(2)
def test_dead_channels_and_silent_bands_score_zero(device, measure):
    x = mixed(4, 200, dtype=torch.float32)
    x[1], x[3] = 5, torch.sin(2 * np.pi * (torch.arange(200) * 40 % 200).double() / 200)
    x = x.to(device).requires_grad_()
    matrix = synchrony(x, measure, bands=[(4, 8)], fs=100)[0]
    assert torch.equal(matrix[1::2].cpu(), torch.eye(4)[1::2] * (measure not in LAGGED))
    gradient = torch.autograd.grad(matrix.sum(), x)[0]
    assert gradient.isfinite().all()
    assert not gradient[1::2].any()


@pytest.mark.parametrize("measure", LAGGED)
def test_copies_of_one_signal_do_not_lead_each_other(device, measure):
    row = torch.randn(300, device=device)
    assert synchrony(torch.stack([row, row, -3 * row]), measure, **BANDS).max() < 1e-5


@every_measure
@pytest.mark.parametrize("size", [1e-30, 1e30])
def test_extreme_sizes(measure, size):
    z = mixed(3, 100, dtype=torch.complex64)
    torch.testing.assert_close(synchrony(z * size, measure), synchrony(z, measure))


@every_measure
@pytest.mark.parametrize("mode", MODES)
@pytest.mark.sampled(3)
def test_a_nan_stays_in_its_pairs(device, measure, mode):
    x = torch.randn(9, 64, device=device, dtype=torch.cfloat if mode == "complex" else None)
    clean = synchrony(x, measure, **MODES[mode])
    x[4, 9] = torch.nan
    spoiled, row = synchrony(x, measure, **MODES[mode]), torch.arange(9, device=device) == 4
    touched = row ^ row[:, None]
    assert spoiled[..., touched].isnan().all()
    assert torch.equal(spoiled[..., ~touched], clean[..., ~touched])


def test_the_reference_keeps_no_pair_of_rows_for_its_gradient():
    x, kept = torch.randn(64, 100, requires_grad=True), {}

    def keep(tensor):
        kept[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
        return tensor

    with railkern.backend("reference"), torch.autograd.graph.saved_tensors_hooks(keep, lambda t: t):
        synchrony(x, "wpli")
    assert sum(kept.values()) < 32 * x.nbytes


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"bands": [(4, 8)]}, "bands need fs"),
        ({"bands": [], "fs": 100}, "list of .low, high. pairs"),
        ({"bands": (4, 8), "fs": 100}, "list of .low, high. pairs"),
        ({"bands": [(8, 4)], "fs": 100}, "low < high"),
        ({"bands": [(8, 8)], "fs": 100}, "low < high"),
        ({"bands": [(40, 51)], "fs": 100}, "half of fs"),
        ({"bands": [(-1, 5)], "fs": 100}, "at least 0"),
        ({"bands": [(4.2, 5.8)], "fs": 100}, "is empty.* 2 Hz apart"),
    ],
)
@pytest.mark.parametrize("op", [synchrony, analytic_signal])
def test_bad_bands_are_refused(op, settings, message):
    with pytest.raises(ValueError, match=message):
        op(torch.randn(3, 50), **settings)


def test_complex_input_takes_no_bands():
    with pytest.raises(ValueError, match="filtered already"):
        synchrony(torch.randn(3, 50, dtype=torch.cfloat), **BANDS)
