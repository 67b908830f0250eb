"""The second launch: the steps, and then the prototypes."""

import triton
import triton.language as tl
from torch import Tensor

from railkern.ops.gpu.launch import Tile, Tiles
from railkern.ops.gpu.tiles import is_finite, product, read, span, write
from railkern.ops.soft_kmeans.reference import check_values
from railkern.ops.soft_kmeans.scales import ScaleWeights
from railkern.ops.soft_kmeans.triton.layout import Sizes, by_pair, of_path, support_sums
from railkern.ops.soft_kmeans.triton.plan import plan_steps, prepare
from railkern.ops.soft_kmeans.triton.steps import begin, head_for, masses, run_steps

TILES = Tiles(
    "soft_kmeans steps",
    Tile(64, 32, stages=1, registers=168),
    Tile(64, 64, stages=1, registers=255),
    Tile(64, 64, warps=8, stages=1, registers=255),
)


@triton.jit(do_not_specialize=["steps", "team", "room"])
def _soft_kmeans(
    parts: tl.tensor,
    scratch: tl.tensor,
    labels: tl.tensor,
    supports: "tuple[tl.tensor, ...]",
    queries: "tuple[tl.tensor, ...]",
    weights: tl.tensor,
    scale: ScaleWeights,
    gain: tl.float64,
    log_probs: tl.tensor,
    prototypes: "tuple[tl.tensor, ...]",
    path_log_probs: "tuple[tl.tensor, ...]",
    size: Sizes,
    steps: tl.tensor,
    team: tl.tensor,
    room: tl.tensor,
    METRIC: tl.constexpr,
    TILE: tl.constexpr,
    FEATURES: tl.constexpr,
) -> None:
    w = begin(
        parts, scratch, labels, weights, gain, size, team, room, log_probs.dtype.element_ty, TILE
    )
    head = None if scale is None else head_for(w, scale, METRIC)
    shares, found = run_steps(w, head, steps, path_log_probs, False, METRIC)
    if w.rank == 0:
        write(by_pair(w.e, log_probs), w.m, w.k, found)

    shrink = 1 / masses(w, shares)
    for path in range(0, len(queries)):
        support, query = (
            of_path(w.e, supports, path, size.shots),
            of_path(w.e, queries, path, size.queries),
        )
        for start in range(w.rank * FEATURES, query.columns, team * FEATURES):
            d = span(start, FEATURES)
            rows = read(query, w.m, d)
            # A query that is not finite has shares of NaN, unless its weight is 0.
            drawn = product(tl.trans(shares), tl.where(is_finite(rows), rows, 0).to(tl.float64))
            total = support_sums(w.e, support, w.k, d) + drawn
            write(of_path(w.e, prototypes, path, size.classes), w.k, d, total * shrink[:, None])


def forward(
    outputs: list[Tensor],
    support: list[Tensor],
    query: list[Tensor],
    labels: Tensor,
    query_weight: Tensor | None,
    scale_weights: list[Tensor],
    classes: int,
    steps: int,
    metric: int,
    fixed_scale: float,
) -> None:
    if labels.is_cpu:  # the interpreter skips the kernel's own assertions
        check_values(labels, query_weight, classes)
    shape, inputs, parts = prepare(support, query, labels, query_weight, scale_weights, classes)
    launch, room = plan_steps(_soft_kmeans, TILES, shape, steps, metric, False)
    prototypes, of_paths = tuple(outputs[1 : 1 + len(query)]), tuple(outputs[1 + len(query) :])
    launch(
        parts,
        scratch=parts.new_empty(room),
        **inputs._asdict(),
        gain=1 / fixed_scale,
        log_probs=outputs[0],
        prototypes=prototypes,
        path_log_probs=of_paths or None,
    )
