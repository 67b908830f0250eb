"""The ops in careful PyTorch, to run eagerly or compiled.

Inductor has no complex arithmetic and slow random numbers, so each rival takes `jit` and applies
it to its real-valued parts alone. None guards against offsets, NaN or dead channels.
"""

import math
from functools import cache

import torch
from torch.nn.functional import avg_pool1d, linear, max_pool1d, normalize, pad


def eager(function):
    return function


def compiled(function):
    return torch.compile(function, fullgraph=True, dynamic=False)


def _centred_norm(x):
    return torch.linalg.vector_norm(x - x.mean(-1, keepdim=True), dim=-1, keepdim=True)


def sensor_perturb(jit):
    @jit
    def reshape(spectrum, draws):
        re, im = spectrum[..., 1:, :].unbind(-1)
        amplitude = torch.addcmul(re * re, im, im).sqrt()
        step = draws * (_centred_norm(amplitude) * amplitude.shape[-1] ** -0.5)
        selected = amplitude >= 0.3 * amplitude.amax(-1, keepdim=True)
        return pad((step / amplitude).clamp_min(-1) * selected + 1, (1, 0), value=1.0)

    @jit
    def add_noise(y, x, draws):
        return torch.addcmul(y, draws, _centred_norm(x) * (0.1 * x.shape[-1] ** -0.5))

    def run(x):
        spectrum = torch.fft.rfft(x)
        draws = torch.randn(*x.shape[:-1], x.shape[-1] // 2, dtype=x.dtype, device=x.device)
        gain = reshape(torch.view_as_real(spectrum), draws)
        return add_noise(torch.fft.irfft(spectrum * gain, x.shape[-1]), x, torch.randn_like(x))

    return run


def _hilbert(x):
    # irfft drops the imaginary parts that this leaves in bins 0 and L / 2.
    return torch.fft.irfft(torch.fft.rfft(x) * -1j, x.shape[-1])


def analytic_signal(x):
    return torch.complex(x, _hilbert(x))


def synchrony(jit, measure):
    @jit
    def from_parts(x, im):
        re = x - x.mean(-1, keepdim=True)
        envelope = torch.addcmul(re * re, im, im).sqrt()
        if measure != "plv":
            unit = normalize(envelope - envelope.mean(-1, keepdim=True), dim=-1)
            correlation = unit @ unit.mT
        if measure == "envelope":
            return correlation
        cos, sin = re / envelope, im / envelope
        if measure == "plv":
            cross = sin @ cos.mT
            real, imag = cos @ cos.mT + sin @ sin.mT, cross - cross.mT
            return (real * real + imag * imag).sqrt() / x.shape[-1]
        return 0.5 * correlation + 0.5 * (1 - mean_gaps(cos, sin))

    def mean_gaps(cos, sin):
        if jit is compiled:  # fused, so the large intermediate is never made
            gaps = sin.unsqueeze(-2) * cos.unsqueeze(-3) - cos.unsqueeze(-2) * sin.unsqueeze(-3)
            return gaps.abs().mean(-1)
        upper = cos.new_zeros(*cos.shape[:-1], cos.shape[-2])
        for i in range(cos.shape[-2] - 1):
            this, rest = slice(i, i + 1), slice(i + 1, None)
            gap = sin[..., this, :] * cos[..., rest, :]
            gap = gap.addcmul_(cos[..., this, :], sin[..., rest, :], value=-1)
            upper[..., i, rest] = gap.abs().mean(-1)
        return upper + upper.mT

    return lambda x: from_parts(x, _hilbert(x))


def band_synchrony(jit, measure, gains):
    """A few windows and one band at a time, which then stay in cache. `gains` is (bands, bins)."""

    @jit
    def phasors(parts):
        re, im = parts.unbind(-1)
        inverse = torch.addcmul(re * re, im, im).rsqrt()
        return re * inverse, im * inverse

    def plv(z):
        cos, sin = phasors(torch.view_as_real(z))
        cross = sin @ cos.mT
        real = torch.baddbmm(cos @ cos.mT, sin, sin.mT)
        return torch.complex(real, cross - cross.mT).abs() / z.shape[-1]

    @jit
    def wpli(re, im):
        lead = im.unsqueeze(-2) * re.unsqueeze(-3) - re.unsqueeze(-2) * im.unsqueeze(-3)
        return lead.sum(-1).abs() / (lead.abs().sum(-1) + 1e-20)

    def coherence(bins):  # by Parseval's theorem
        cross = bins @ bins.mH
        inverse = cross.diagonal(0, -2, -1).real.rsqrt()
        return cross.abs() * inverse.unsqueeze(-1) * inverse.unsqueeze(-2)

    spans = [slice(*(gain.nonzero()[[0, -1], 0] + torch.arange(2)).tolist()) for gain in gains]

    def one_band(spectrum, gain, span, length):
        if measure == "coherence":
            return coherence(spectrum[..., span] * gain[span])
        z = torch.fft.ifft(spectrum[..., : span.stop] * gain[: span.stop], length)
        return plv(z) if measure == "plv" else wpli(z.real.contiguous(), z.imag.contiguous())

    def few_windows(x):
        spectrum, bands = torch.fft.rfft(x), zip(gains, spans, strict=True)
        return torch.stack([one_band(spectrum, *band, x.shape[-1]) for band in bands], 1)

    windows = 2**20 if measure == "coherence" else 2**18
    return lambda x: torch.cat([few_windows(y) for y in x.split(max(windows // x[0].numel(), 1))])


@cache
def sine_tapers(length, count, dtype=torch.float32):
    angles = (torch.arange(length, dtype=dtype) + 0.5) * (math.pi / length)
    return (torch.arange(1, count + 1)[:, None] * angles).sin()


def log_spectrum(jit, tapers):
    @jit
    def finish(spectra):
        re, im = spectra.unbind(-1)
        return (torch.addcmul(re * re, im, im).mean(-2).sqrt_() + 1e-3).log_()

    def run(x):
        tapered = x.unsqueeze(-2) * sine_tapers(x.shape[-1], tapers, x.dtype)
        return finish(torch.view_as_real(torch.fft.rfft(tapered)))

    return run


def envelope_spectrum(jit):
    @jit
    def flatten(spectrum, length):
        re, im = spectrum[..., 1:, :].unbind(-1)
        phases = spectrum[..., 1:, :] * torch.addcmul(re * re, im, im).rsqrt()[..., None]
        return pad(phases, (0, 0, 0, length - length // 2))

    @jit
    def tapered_envelope(z, taper):
        re, im = z.unbind(-1)
        envelope = torch.addcmul(re * re, im, im).sqrt()
        return (envelope - envelope.mean(-1, keepdim=True)) * taper

    @jit
    def heights(lines):
        re, im = lines.unbind(-1)
        logs = torch.addcmul(re * re, im, im).log() / 2
        above = logs - avg_pool1d(logs, 61, 1, 30, count_include_pad=False) - 0.29
        return max_pool1d(above.amax(-2, keepdim=True).relu(), 3, 1, 1)[:, 0]

    def run(x):
        length = x.shape[-1]
        one_sided = flatten(torch.view_as_real(torch.fft.rfft(x)), length)
        z = torch.view_as_real(torch.fft.ifft(torch.view_as_complex(one_sided)))
        lines = torch.fft.rfft(tapered_envelope(z, sine_tapers(length, 1, x.dtype)))
        return heights(torch.view_as_real(lines)[..., 1 : 1 + length // 16, :])

    return run


def scaled_distance(a, b, a_scale, b_scale):
    a_gain, b_gain = 1 / a_scale[..., :, None], 1 / b_scale[..., None, :]
    a_norm, b_norm = a.norm(dim=-1)[..., :, None], b.norm(dim=-1)[..., None, :]
    dots = (a @ b.mT).mul_(a_gain / a_norm).mul_(-2 * b_gain / b_norm)
    return dots.add_(a_gain**2).add_(b_gain**2).clamp_min_(0)


def _class_sums(support, labels, ways):
    """And the shots ``(K, 1)``. With many classes, a product would mostly multiply zeros."""
    members = (labels == torch.arange(ways, device=labels.device)[:, None]).to(support.dtype)
    if ways <= 32:
        return members @ support, members.sum(-1, keepdim=True)
    zeros = support.new_zeros(*support.shape[:-2], ways, support.shape[-1])
    return zeros.index_add_(-2, labels, support), members.sum(-1, keepdim=True)


def soft_kmeans(support, labels, query, ways, steps):
    """Euclidean, with classes as rows, which is the quicker way round for the softmax."""
    sums, shots = _class_sums(support, labels, ways)
    prototypes = sums / shots
    for step in range(steps + 1):
        logits = (2 * prototypes) @ query.mT - prototypes.square().sum(-1, keepdim=True)
        if step < steps:
            share = logits.softmax(-2)
            prototypes = (sums + share @ query) / (shots + share.sum(-1, keepdim=True))
    return logits.log_softmax(-2).mT, prototypes


def soft_kmeans_by_gram(support, labels, query, ways, steps):
    """The same, with the Gram matrix that our kernel uses."""
    sums, shots = _class_sums(support, labels, ways)
    gram, sums_query = query @ query.mT, sums @ query.mT
    sums_square = sums.square().sum(-1, keepdim=True)
    share = torch.zeros_like(sums_query)
    for step in range(steps + 1):
        count, dots = shots + share.sum(-1, keepdim=True), sums_query + share @ gram
        square = sums_square + (share * (sums_query + dots)).sum(-1, keepdim=True)
        logits = dots * (2 / count) - square / count**2
        if step < steps:
            share = logits.softmax(-2)
    return logits.log_softmax(-2).mT, (sums + share @ query) / count


def learned_soft_kmeans(support, labels, query, ways, steps, weights, pairwise):
    """With paths stacked on the first axis, and the queries' share of g computed once."""
    hidden_weight, hidden_bias, output_weight, output_bias, alpha, beta = weights
    for_query, for_prototype = hidden_weight.chunk(2, 1) if pairwise else [hidden_weight] * 2
    span, floor = alpha.exp(), beta.exp()

    def gain(hidden):
        return 1 / (span * torch.sigmoid(hidden.relu() @ output_weight + output_bias) + floor)

    sums, shots = _class_sums(support, labels, ways)
    prototypes, unit = sums / shots, normalize(query, dim=-1)
    query_hidden = linear(query, for_query, hidden_bias).unsqueeze(-3)
    a = None if pairwise else gain(query_hidden)
    for step in range(steps + 1):
        cosine = normalize(prototypes, dim=-1) @ unit.mT
        hidden = linear(prototypes, for_prototype).unsqueeze(-2)
        if pairwise:
            logits = (2 * cosine - 2) * gain(query_hidden + hidden) ** 2
        else:
            b = gain(hidden + hidden_bias)
            logits = b * (2 * a * cosine - b)
        if step < steps:
            share = logits.softmax(-2).mean(0)
            prototypes = (sums + share @ query) / (shots + share.sum(-1, keepdim=True))
    return logits.softmax(-2).mean(0).log().mT
