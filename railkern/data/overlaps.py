"""Finds which windows were cut, overlapping, from one signal, even after they were shuffled."""

import numpy as np
from torch import Tensor

_KEY = 4  # samples by which a window's start is looked for in the others
_BATCH = 256


def in_time_order(windows: Tensor) -> tuple[list[int], int]:
    """Of ``(N, C, L)``: their order, changed only to make those that overlap neighbours.

    Also how many windows must lie between two for them to share no sample, and not to touch.
    """
    x, length = windows.numpy(), windows.shape[-1]
    weights = np.random.default_rng(0).integers(1 << 62, size=(_KEY, x.shape[1]), dtype=np.uint64)

    def keys(part: np.ndarray) -> np.ndarray:
        bits = part.view(np.uint32).astype(np.uint64)
        places = part.shape[-1] - _KEY + 1
        return np.sum([weights[k] @ bits[..., k : k + places] for k in range(_KEY)], 0)

    starts = keys(np.ascontiguousarray(x[..., :_KEY]))[:, 0]
    by_start = dict(zip(starts.tolist(), range(len(x)), strict=True))
    following, hops = {}, []
    for first in range(0, len(x), _BATCH):
        found = keys(np.ascontiguousarray(x[first : first + _BATCH]))
        for row, hop in np.argwhere(np.isin(found[:, 1:], starts)) + np.array([first, 1]):
            if row not in following:
                later = by_start[int(found[row - first, hop])]
                if later != row and np.array_equal(x[row, :, hop:], x[later, :, : length - hop]):
                    following[int(row)] = later
                    hops.append(hop)
    order: dict[int, None] = {}
    for n in [*sorted(set(range(len(x))) - set(following.values())), *range(len(x))]:
        while n not in order:
            order[n], n = None, following.get(n, n)
    return list(order), int(length // np.median(hops)) if hops else 1
