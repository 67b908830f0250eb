"""Inputs and comparisons that the op tests share."""

import random
from contextlib import contextmanager

import torch

import railkern

# Every radix, both direct routes, lengths that fill only some lanes, and primes either side of
# the largest radix.
LENGTHS = [1, 2, 3, 4, 5, 6, 7, 8, 9, 12, 15, 16, 17, 31, 32, 33, 49, 61, 64, 67, 100, 121, 125]
LENGTHS += [127, 134, 243, 256, 500, 512, 625, 1000, 1009, 1024, 2310, 4096, 4913, 5000, 10007]
TOLERANCE = {torch.float32: 1e-4, torch.float64: 1e-10}
DTYPES = list(TOLERANCE)


def in_float64(op, *args, **kwargs):
    """The reference's result for the same values, on the CPU in float64."""
    with railkern.backend("reference"):
        return op(*widened(args), **{name: widened(value) for name, value in kwargs.items()})


def widened(value):
    if isinstance(value, (list, tuple)):
        return [widened(each) for each in value]
    if isinstance(value, torch.Tensor):
        return value.cpu().double() if value.is_floating_point() else value.cpu()
    return value


def assert_rows_close(actual, expected, tolerance, scale=None):
    """Each row's largest error is within `tolerance` of `scale`, by default the row's spread."""
    assert actual.shape == expected.shape
    if scale is None:
        scale = (expected - expected.mean(-1, keepdim=True)).abs().square().mean(-1).sqrt()
    error = (actual.cpu() - expected).abs().amax(-1)
    assert (error <= tolerance * scale).all(), f"worst row errs by {(error / scale).max():.2e}"


def assert_gradients_match(op, *inputs, tolerance):
    """Compares the gradients of a random mix of `op`'s outputs with float64 autograd's."""

    def gradients(*leaves):
        leaves = [leaf.detach().requires_grad_() for leaf in leaves]
        outputs = op(*leaves)
        outputs = [outputs] if isinstance(outputs, torch.Tensor) else outputs
        outputs = [torch.view_as_real(out) if out.is_complex() else out for out in outputs]
        generator = torch.Generator().manual_seed(1)
        mix = [torch.randn(out.shape, generator=generator).to(out) for out in outputs]
        return torch.autograd.grad(outputs, leaves, mix, materialize_grads=True)

    for actual, expected in zip(gradients(*inputs), in_float64(gradients, *inputs), strict=True):
        bound = tolerance * max(expected.abs().max().item(), 1e-3)
        torch.testing.assert_close(actual.cpu().double(), expected, rtol=0, atol=bound)


def random_signals(seed, dtype, device, channels=None):
    """Rows of a random shape and layout, whose sizes and offsets differ hugely."""
    rng = random.Random(seed)
    torch.manual_seed(seed)
    batch = [rng.randint(1, 3) for _ in range(rng.randint(0, 2))]
    shape = (*batch, channels or rng.randint(1, 21))
    x = torch.randn(*shape, rng.randint(20, 700), dtype=torch.float64)
    x = x + rng.choice([0, 3]) * torch.sin(torch.rand(*shape, 1) * torch.arange(x.shape[-1]))
    x = x + rng.choice([0, 1000]) * x.std(-1, keepdim=True)
    x = x * 10.0 ** torch.randint(-8, 9, (*shape, 1))
    return scrambled(x.to(device, dtype), rng)


def scrambled(x, rng):
    """The same values under other strides."""
    layout = rng.choice(["contiguous", "transposed", "sliced"])
    if layout == "transposed":
        return x.mT.contiguous().mT
    if layout == "sliced":
        return x.new_zeros(*x.shape[:-1], 2 * x.shape[-1] + 1)[..., 1::2].copy_(x)
    return x


@contextmanager
def threads(count):
    previous = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(previous)
