"""Repeatable randomness that leaves the caller's own alone."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch


@contextmanager
def seeded(*keys: int) -> Iterator[None]:
    """Seed torch from these integers within a block, and restore its generators afterwards."""
    if min(keys) < 0:
        raise ValueError(f"seed must be at least 0, got {min(keys)}")
    seed = int(np.random.SeedSequence(keys).generate_state(1)[0])
    on_gpu = torch.cuda.is_initialized()
    with torch.random.fork_rng(range(torch.cuda.device_count() if on_gpu else 0)):
        torch.default_generator.manual_seed(seed)
        if on_gpu:
            torch.cuda.manual_seed_all(seed)
        yield
