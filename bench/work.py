"""What the benchmarks share: shapes that print well, and a backward pass."""

import pytest
import torch


class Shape(tuple):
    def __new__(cls, *sizes):
        return super().__new__(cls, sizes)

    def __str__(self):
        return "x".join(map(str, self))


def numba_ops():
    return pytest.importorskip("bench.rivals.numba_ops", exc_type=ImportError)


def with_backward(forward, *leaves):
    """A function that runs `forward` and takes the gradient of each leaf."""
    for leaf in leaves:
        leaf.requires_grad_()
    upstream = torch.randn_like(forward())
    return lambda: torch.autograd.grad(forward(), leaves, upstream)
