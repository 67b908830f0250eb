"""Where the backward kernels find and leave gradients."""

from typing import Any, NamedTuple

import triton
import triton.language as tl

from railkern.ops.gpu.tiles import (
    Matrix,
    matrix_at,
    read,
    span,
    write,
)
from railkern.ops.soft_kmeans.triton.layout import (
    CLASSES,
    QUERIES,
    Episode,
)


class Gradients(NamedTuple):
    """Of one path. The first two are given, and may be None; the others are filled."""

    prototypes: Any
    log_probs: Any
    support: Any
    query: Any
    hidden_weight: Any  # one for each episode
    small_weights: Any  # (episodes, slots, 4, HIDDEN), zeroed: a slot for each tile that adds any


@triton.jit
def add_to(m: Matrix, i: tl.tensor, j: tl.tensor, tile: tl.tensor, first: tl.tensor) -> None:
    total = tile + tl.where(first, 0, read(m, i, j))
    tl.debug_barrier()
    write(m, i, j, total)


@triton.jit
def add_small_weights(e: Episode, g: Gradients, slot: tl.tensor, sums: tl.tensor) -> None:
    slots = tl.cdiv(e.size.queries, QUERIES) + tl.cdiv(e.size.classes, CLASSES)
    HIDDEN: tl.constexpr = sums.shape[1]
    add_to(
        matrix_at(g.small_weights, e.index * slots + slot, 4, HIDDEN),
        span(0, 4),
        span(0, HIDDEN),
        sums,
        False,
    )
