"""The ops in careful PyTorch, to run eagerly or compiled.

Inductor has no complex arithmetic and slow random numbers, so each rival takes `jit` and applies
it to its real-valued parts alone. None guards against offsets, NaN or dead channels.
"""

import torch
from torch.nn.functional import linear, normalize, pad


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


def scaled_distance(a, b, a_scale, b_scale):
    a_gain, b_gain = 1 / a_scale[..., :, None], 1 / b_scale[..., None, :]
    a_norm, b_norm = a.norm(dim=-1)[..., :, None], b.norm(dim=-1)[..., None, :]
    dots = (a @ b.mT) * (a_gain / a_norm) * (-2 * b_gain / b_norm)
    return (dots + a_gain**2 + b_gain**2).clamp_min(0)


def soft_kmeans(support, labels, query, ways, steps):
    """Euclidean, with classes as rows, which is the quicker way round for the softmax."""
    members = (labels == torch.arange(ways, device=labels.device)[:, None]).to(query.dtype)
    sums, shots = members @ support, members.sum(-1, keepdim=True)
    prototypes = sums / shots
    for step in range(steps + 1):
        logits = (2 * prototypes) @ query.mT - prototypes.square().sum(-1, keepdim=True)
        if step < steps:
            share = logits.softmax(-2)
            prototypes = (sums + share @ query) / (shots + share.sum(-1, keepdim=True))
    return logits.log_softmax(-2).mT, prototypes


def soft_kmeans_by_gram(support, labels, query, ways, steps):
    """The same, with the Gram matrix that our kernel uses."""
    members = (labels == torch.arange(ways, device=labels.device)[:, None]).to(query.dtype)
    sums, shots = members @ support, members.sum(-1, keepdim=True)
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

    members = (labels == torch.arange(ways, device=labels.device)[:, None]).to(query.dtype)
    sums, shots = members @ support, members.sum(-1, keepdim=True)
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
