"""The iterative solvers in batched PyTorch, at their defaults and with no autograd.

Classes are rows, which is the quicker way round. `jit` is applied to one step.
"""

from functools import cache, partial

import torch
from torch.nn.functional import normalize, one_hot


@cache
def _jitted(jit, function):
    return jit(function)


def _adam_step(state, step, rows, members, rate, temperature, marginal, conditional, is_cosine):
    prototypes, mean, square = state
    shots, lengths = members.shape[-1], prototypes.square().sum(-1, keepdim=True)
    scores = prototypes @ rows.mT
    scores = scores * lengths.rsqrt() if is_cosine else -(1 + lengths - 2 * scores).sqrt()
    logs = (temperature * scores).log_softmax(-2)
    chances = logs.exp()
    pulls = (chances[..., :shots] - members) * (temperature / shots)
    if conditional:
        chances, logs = chances[..., shots:], logs[..., shots:]
        slopes = marginal * chances.mean(-1, keepdim=True).log() - conditional * logs
        slopes = chances * (slopes - (chances * slopes).sum(-2, keepdim=True))
        pulls = torch.cat([pulls, slopes * (temperature / chances.shape[-1])], -1)
    if is_cosine:
        pulls, own = pulls * lengths.rsqrt(), (pulls * scores).sum(-1, keepdim=True) / lengths
    else:
        pulls = pulls / -scores
        own = pulls.sum(-1, keepdim=True)
    gradient = torch.addcmul(pulls @ rows, own, prototypes, value=-1)
    mean, square = mean.lerp(gradient, 0.1), square.lerp(gradient * gradient, 0.001)
    size = (square / (1 - 0.999**step)).sqrt_().add_(1e-8).mul_((1 - 0.9**step) / rate)
    return prototypes.addcdiv(mean, size, value=-1), mean, square


def _fine_tune(steps, settings, jit, support, labels, query):
    """For rows of unit length. A few episodes at a time stay in cache."""
    members, step, found = one_hot(labels).T.float(), _jitted(jit, _adam_step), []
    counts = torch.arange(1.0, steps + 1).unbind()
    for known, asked in zip(support.split(16), query.split(16), strict=True):
        rows = torch.cat([known, asked], -2) if settings[3] else known
        prototypes = members @ known / members.sum(-1, keepdim=True)
        state = prototypes, torch.zeros_like(prototypes), torch.zeros_like(prototypes)
        for count in counts:
            state = step(state, count, rows, members, *settings)
        found.append(
            asked @ normalize(state[0], dim=-1).mT if settings[4] else -torch.cdist(asked, state[0])
        )
    return torch.cat(found)


def _ten_scalings(kernel, of_classes, quota):
    for _ in range(10):
        of_queries = 1 / (kernel * of_classes).sum(-2, keepdim=True)
        of_classes = quota / (kernel * of_queries).sum(-1, keepdim=True)
    sums = (kernel * of_classes).sum(-2, keepdim=True) * of_queries
    return of_queries, of_classes, (sums - 1).abs().amax()


def pt_map(jit, support, labels, query):
    members, scale = one_hot(labels).T.float(), _jitted(jit, _ten_scalings)
    support, query = ((x + 1e-6).sqrt() for x in (support, query))
    sums, shots, quota = (
        members @ support,
        members.sum(-1, keepdim=True),
        query.shape[-2] // len(members),
    )
    prototypes = sums / shots
    for _ in range(11):
        kernel = (10 * (2 * prototypes @ query.mT - prototypes.square().sum(-1, True))).softmax(-2)
        of_classes = torch.ones_like(kernel[..., :1])
        for _ in range(100):
            of_queries, of_classes, error = scale(kernel, of_classes, quota)
            if error < 1e-5:
                break
        plan = kernel * of_queries * of_classes
        prototypes = prototypes.lerp((sums + plan @ query) / (shots + quota), 0.2)
    return plan.mT


def _bound_update(shares, costs, graph):
    return (0.7 * shares @ graph - costs).softmax(-2)


def laplacian_shot(jit, support, labels, query):
    members = one_hot(labels).T.float().expand(len(query), -1, -1)
    rows = torch.cat([support, query + (support.mean(1, True) - query.mean(1, True))], 1)
    cosines = normalize(members @ support, dim=-1) @ rows.mT / rows.norm(dim=-1)[:, None]
    guessed = (cosines == cosines.amax(1, keepdim=True))[..., support.shape[1] :]
    weights = torch.cat([members, guessed], -1) * cosines.exp()
    prototypes = weights @ rows / weights.sum(-1, keepdim=True)
    costs = prototypes.square().sum(-1, True) - 2 * prototypes @ query.mT
    gram = query @ query.mT
    graph = torch.zeros_like(gram).scatter_(1, gram.topk(3, 1).indices[:, 1:], 1)
    shares = (-costs).softmax(-2)
    for _ in range(10):  # about as many as an episode takes to settle
        shares = _jitted(jit, _bound_update)(shares, costs, graph)
    return shares.mT


BATCHED = {
    "LaplacianShot": laplacian_shot,
    "PTMAP": pt_map,
    "TIM": partial(_fine_tune, 50, (1e-4, 10.0, 1.0, 0.1, True)),
    "Finetune": partial(_fine_tune, 200, (1e-4, 1.0, 0.0, 0.0, True)),
    "TransductiveFinetuning": partial(_fine_tune, 25, (5e-5, 1.0, 0.0, 1.0, False)),
}
