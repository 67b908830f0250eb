"""The ops as SciPy's FFT around threaded, vectorised Numba loops."""

import numba
import numpy as np
import scipy.fft
import torch

from bench.rivals.torch_ops import sine_tapers

jit = numba.njit(parallel=True, fastmath=True, cache=True, error_model="numpy")


def _rfft(x):
    return scipy.fft.rfft(x, workers=torch.get_num_threads())


def _irfft(spectrum, length):
    return scipy.fft.irfft(spectrum, length, overwrite_x=True, workers=torch.get_num_threads())


def _normal(shape, like):
    # torch draws float32 normals faster than NumPy or Numba do.
    return torch.randn(shape, dtype=like.dtype).numpy()


@jit
def _reshape_spectrum(spectrum, draws):
    for r in numba.prange(len(spectrum)):
        bins = spectrum[r, 1:]
        amplitude = np.empty(len(bins), draws.dtype)
        for k in range(len(bins)):
            amplitude[k] = np.sqrt(bins[k].real ** 2 + bins[k].imag ** 2)
        cutoff, std = 0.3 * amplitude.max(), amplitude.std()
        for k in range(len(bins)):
            gain = max(1 + std * draws[r, k] / amplitude[k], 0)
            bins[k] *= gain if amplitude[k] >= cutoff else 1


@jit
def _add_noise(y, x, draws):
    for r in numba.prange(len(y)):
        std = y.dtype.type(0.1 * x[r].std())
        for t in range(y.shape[1]):
            y[r, t] += std * draws[r, t]


def sensor_perturb(x):
    rows = x.numpy().reshape(-1, x.shape[-1])
    spectrum = _rfft(rows)
    _reshape_spectrum(spectrum, _normal(spectrum.shape, x))
    y = _irfft(spectrum, x.shape[-1])
    _add_noise(y, rows, _normal(rows.shape, x))
    return torch.from_numpy(y).view(x.shape)


@jit
def _floored_amplitudes(spectra):
    rows, tapers, bins = spectra.shape
    amplitudes = np.zeros((rows, bins), spectra.real.dtype)
    floor, share = amplitudes.dtype.type(1e-3), amplitudes.dtype.type(1 / tapers)
    for r in numba.prange(rows):
        for n in range(tapers):
            for k in range(bins):
                amplitudes[r, k] += spectra[r, n, k].real ** 2 + spectra[r, n, k].imag ** 2
        for k in range(bins):
            amplitudes[r, k] = np.sqrt(amplitudes[r, k] * share) + floor
    return amplitudes


def log_spectrum(x, tapers):
    tapered = x.reshape(-1, 1, x.shape[-1]) * sine_tapers(x.shape[-1], tapers, x.dtype)
    # torch's logarithm is vectorised, and Numba's is not.
    return (
        torch.from_numpy(_floored_amplitudes(_rfft(tapered.numpy()))).log_().view(*x.shape[:-1], -1)
    )


def _hilbert(x):
    spectrum = _rfft(x)
    spectrum *= -1j
    return _irfft(spectrum, x.shape[-1])


def analytic_signal(x):
    return torch.complex(x, torch.from_numpy(_hilbert(x.numpy())))


@jit
def _features(x, turned):
    unit, cos, sin = np.empty_like(x), np.empty_like(x), np.empty_like(x)
    real, length = x.dtype.type, x.shape[1]
    for r in numba.prange(len(x)):
        mean, total, squares = real(x[r].mean()), real(0), real(0)
        for t in range(length):
            re, im = x[r, t] - mean, turned[r, t]
            envelope = np.sqrt(re * re + im * im)
            unit[r, t], cos[r, t], sin[r, t] = envelope, re / envelope, im / envelope
            total += envelope
            squares += envelope * envelope
        centre, gain = real(total / length), real((squares - total * total / length) ** -0.5)
        for t in range(length):
            unit[r, t] = (unit[r, t] - centre) * gain
    return unit, cos, sin


@jit
def _mean_gaps(cos, sin):
    windows, channels, length = cos.shape
    gaps = np.zeros((windows, channels, channels), cos.dtype)
    for task in numba.prange(windows * channels):
        w, n = task // channels, task % channels
        i = n // 2 if n % 2 else channels - 1 - n // 2  # long and short rows in turn
        for j in range(i):
            total = cos.dtype.type(0)
            for t in range(length):
                total += abs(sin[w, i, t] * cos[w, j, t] - cos[w, i, t] * sin[w, j, t])
            gaps[w, i, j] = gaps[w, j, i] = total / length
    return gaps


def synchrony(x, measure):
    rows = x.numpy().reshape(-1, x.shape[-1])
    unit, cos, sin = (part.reshape(x.shape) for part in _features(rows, _hilbert(rows)))
    if measure == "plv":
        phasor = torch.complex(torch.from_numpy(cos), torch.from_numpy(sin))
        return (phasor @ phasor.mH).abs() / x.shape[-1]
    correlation = torch.from_numpy(unit) @ torch.from_numpy(unit).mT
    if measure == "envelope":
        return correlation
    return 0.5 * (correlation + 1 - torch.from_numpy(_mean_gaps(cos, sin)))


@jit
def _wpli(z, out):
    windows, channels, length = z.shape
    for w in numba.prange(windows):
        re, im = np.ascontiguousarray(z[w].real), np.ascontiguousarray(z[w].imag)
        for i in range(channels):
            for j in range(i):
                signed, whole = re.dtype.type(0), re.dtype.type(0)
                for t in range(length):
                    lead = im[i, t] * re[j, t] - re[i, t] * im[j, t]
                    signed += lead
                    whole += abs(lead)
                out[w, i, j] = out[w, j, i] = abs(signed) / whole


def band_wpli(x, gains):
    """A few windows and one band at a time. torch's transforms are the faster here."""
    out = x.new_zeros(len(gains), len(x), x.shape[1], x.shape[1])
    step = max(2**18 // x[0].numel(), torch.get_num_threads())
    for at in range(0, len(x), step):
        spectrum = torch.fft.rfft(x[at : at + step])
        for gain, matrices in zip(gains, out, strict=True):
            z = torch.fft.ifft(spectrum * gain, x.shape[-1])
            _wpli(z.numpy(), matrices[at : at + step].numpy())
    return out.transpose(0, 1)


@jit
def _soft_kmeans(support, labels, query, ways, steps):
    episodes, queries, features = query.shape
    log_probs = np.empty((episodes, queries, ways), query.dtype)
    prototypes = np.empty((episodes, ways, features), query.dtype)
    for e in numba.prange(episodes):
        sums, shots = np.zeros((ways, features), query.dtype), np.zeros(ways, query.dtype)
        for n, k in enumerate(labels):
            shots[k] += 1
            for d in range(features):
                sums[k, d] += support[e, n, d]
        totals, counts = sums.copy(), shots.copy()
        for step in range(steps + 1):
            for k in range(ways):
                shrink = query.dtype.type(1 / counts[k])
                counts[k] = shots[k]
                for d in range(features):
                    prototypes[e, k, d], totals[k, d] = totals[k, d] * shrink, sums[k, d]
            for m in range(queries):
                logits, top, odds = log_probs[e, m], -np.inf, 0.0
                for k in range(ways):
                    distance = query.dtype.type(0)
                    for d in range(features):
                        gap = query[e, m, d] - prototypes[e, k, d]
                        distance += gap * gap
                    logits[k], top = -distance, -distance if k == 0 else max(top, -distance)
                for k in range(ways):
                    odds += np.exp(logits[k] - top)
                for k in range(ways):
                    logits[k] -= top + np.log(odds)
                    if step < steps:
                        share = np.exp(logits[k])
                        counts[k] += share
                        for d in range(features):
                            totals[k, d] += share * query[e, m, d]
    return log_probs, prototypes


def soft_kmeans(support, labels, query, ways, steps):
    arrays = (x.numpy().reshape(-1, *x.shape[-2:]) for x in (support, query))
    log_probs, prototypes = _soft_kmeans(next(arrays), labels.numpy(), next(arrays), ways, steps)
    return torch.from_numpy(log_probs).view(*query.shape[:-1], ways), torch.from_numpy(prototypes)
