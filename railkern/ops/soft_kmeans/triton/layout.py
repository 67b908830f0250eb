"""How an episode is laid out, and how its phases are run.

The work is a list of phases, each a loop over independent tiles that talk to later phases through
a workspace. A small episode has one program, which runs every phase in one launch with barriers
between them. A large one has many, and the same kernel is launched once for each phase.
"""

from itertools import accumulate
from typing import Any, NamedTuple

import triton
import triton.language as tl
from torch import Tensor

from railkern.ops.gpu.distances import Scaled
from railkern.ops.gpu.launch import dense, launch, tile_for, tiles
from railkern.ops.gpu.tiles import Matrix, matrix_at, program, read, span
from railkern.ops.soft_kmeans import scales

EUCLIDEAN, INSTANCE, PAIR = map(tl.constexpr, (scales.EUCLIDEAN, scales.INSTANCE, scales.PAIR))
QUERIES, CLASSES, FEATURES = tl.constexpr(32), tl.constexpr(16), tl.constexpr(64)  # in a tile

# Past this many query features, an episode is spread over programs unless others fill the GPU.
ONE_PROGRAM_FEATURES = 1 << 16
PROGRAMS_TO_FILL = 512


class Sizes(NamedTuple):
    shots: Any
    queries: Any
    classes: Any
    hidden: Any
    steps: Any
    kept: Any  # steps whose arrays are kept: all of them for the gradient, or else 1


class Offsets(NamedTuple):
    """Where each array starts in one path's workspace. Those marked * hold each kept step."""

    query_notes: Any  # (M, 2)
    query_hidden: Any  # (M, H)
    means: Any  # (K, D)
    prototypes: Any  # * (K, D)
    prototype_notes: Any  # * (K, 2)
    prototype_hidden: Any  # * (K, H)
    distances: Any  # * (M, K), before any pair's gain
    log_probs: Any  # * (M, K)
    masses: Any  # * (M, K), in the first path alone
    d_distances: Any  # * (M, K)
    d_sums: Any  # * (K, D): the prototypes' gradient over their total mass
    d_query_hidden: Any  # (M, H)
    d_prototype_hidden: Any  # * (K, H)
    d_pair_hidden: Any  # (query tiles, K, H)
    end: Any


class Path(NamedTuple):
    support: Any
    query: Any
    workspace: Any
    features: Any
    at: Offsets


class Episode(NamedTuple):
    """This program's episode, and its share: tiles ``rank``, ``rank + team`` and so on."""

    index: tl.tensor
    rank: tl.tensor
    team: tl.tensor
    labels: tl.tensor
    size: Sizes


class Plan:
    """The arguments that the forward and backward kernels share."""

    def __init__(
        self,
        support: list[Tensor],
        query: list[Tensor],
        labels: Tensor,
        query_weight: Tensor | None,
        scale_weights: list[Tensor],
        classes: int,
        steps: int,
        metric: int,
        fixed_scale: float,
        *,
        for_gradient: bool = False,
    ) -> None:
        self.episodes, queries = query[0].shape[:-2].numel(), query[0].shape[-2]
        hidden = len(scale_weights[0]) if scale_weights else 0
        self.size = Sizes(
            labels.shape[-1], queries, classes, hidden, steps, steps + 1 if for_gradient else 1
        )
        self.hidden_tile = tile_for(hidden)
        self.paths = tuple(
            self._path(s, q, for_gradient) for s, q in zip(support, query, strict=True)
        )
        features = max(path.features for path in self.paths)
        small = max(queries, self.size.shots) * features <= ONE_PROGRAM_FEATURES
        most = max(tiles(queries, QUERIES.value), tiles(features, FEATURES.value))
        self.team = 1 if small else min(most, tiles(PROGRAMS_TO_FILL, max(self.episodes, 1)))
        self._labels = dense(labels)
        self._arguments = {
            "label_stride": labels.shape[-1] if labels.ndim > 1 else 0,
            "weights": dense(query_weight),
            "scale": scales.ScaleWeights(*map(dense, scale_weights)) if scale_weights else None,
            "fixed_gain": 1 / fixed_scale,
            "METRIC": metric,
        }

    def _path(self, support: Tensor, query: Tensor, for_gradient: bool) -> Path:
        (_, m, k, h, _, kept), d = self.size, query.shape[-1]
        lengths = [2 * m, m * h, k * d] + [
            kept * n for n in (k * d, 2 * k, k * h, m * k, m * k, m * k)
        ]
        gradients = [
            kept * m * k,
            kept * k * d,
            m * h,
            kept * k * h,
            tiles(m, QUERIES.value) * k * h,
        ]
        lengths += [n * for_gradient for n in gradients]
        at = Offsets(*accumulate((16 * tiles(n, 16) for n in lengths), initial=0))
        return Path(dense(support), dense(query), query.new_empty(self.episodes, at.end), d, at)

    def run(self, kernel: Any, phases: int, **arrays: Any) -> None:
        spans = [(0, phases)] if self.team == 1 else [(n, n + 1) for n in range(phases)]
        shared = {
            "paths": self.paths,
            "size": self.size,
            "team": self.team,
            "HIDDEN": self.hidden_tile,
        }
        for begin, end in spans:
            launch(
                kernel,
                self.episodes * self.team,
                self._labels,
                begin=begin,
                end=end,
                **shared,
                **self._arguments,
                **arrays,
                num_warps=8,
                num_stages=1,
                maxnreg=255,
                sanitize_overflow=False,
            )


@triton.jit
def this_episode(
    labels: tl.tensor, label_stride: tl.tensor, size: Sizes, team: tl.tensor
) -> Episode:
    index = program() // team
    return Episode(index, tl.program_id(0) % team, team, labels + index * label_stride, size)


@triton.jit
def array(
    e: Episode, p: Path, offset: tl.tensor, step: tl.tensor, rows: tl.tensor, columns: tl.tensor
) -> Matrix:
    return matrix_at(p.workspace + e.index * p.at.end + offset, step % e.size.kept, rows, columns)


@triton.jit
def by_pair(e: Episode, p: Path, offset: tl.tensor, step: tl.tensor) -> Matrix:
    return array(e, p, offset, step, e.size.queries, e.size.classes)


@triton.jit
def by_class(e: Episode, p: Path, offset: tl.tensor, step: tl.tensor, columns: tl.tensor) -> Matrix:
    return array(e, p, offset, step, e.size.classes, columns)


@triton.jit
def by_query(e: Episode, p: Path, offset: tl.tensor, columns: tl.tensor) -> Matrix:
    return array(e, p, offset, 0, e.size.queries, columns)


@triton.jit
def pairs_of(e: Episode, data: tl.tensor) -> Matrix:
    """This episode's part of a tensor ``(..., M, K)``."""
    return matrix_at(data, e.index, e.size.queries, e.size.classes)


@triton.jit
def queries_of(e: Episode, p: Path) -> Scaled:
    return Scaled(
        matrix_at(p.query, e.index, e.size.queries, p.features), by_query(e, p, p.at.query_notes, 2)
    )


@triton.jit
def prototypes_of(e: Episode, p: Path, step: tl.tensor) -> Scaled:
    return Scaled(
        by_class(e, p, p.at.prototypes, step, p.features),
        by_class(e, p, p.at.prototype_notes, step, 2),
    )


@triton.jit
def labels_of(e: Episode, n: tl.tensor) -> tl.tensor:
    return tl.load(e.labels + n, n < e.size.shots, -1)


@triton.jit
def shots_of(e: Episode, k: tl.tensor) -> tl.tensor:
    """How many support rows each class has: none past the last class."""
    count = tl.zeros((k.shape[0], 32), tl.int32)
    for start in range(0, e.size.shots, 32):
        count += (labels_of(e, span(start, 32))[None, :] == k[:, None]).to(tl.int32)
    return tl.sum(count, 1)


@triton.jit
def weights_of(e: Episode, weights: tl.tensor, m: tl.tensor, dtype: tl.constexpr) -> tl.tensor:
    if weights is None:
        found = (m < e.size.queries).to(dtype)
    else:
        found = tl.load(weights + e.index * e.size.queries + m, m < e.size.queries, 0)
    return found


@triton.jit
def mean_probs(
    e: Episode, paths: "tuple[Path, ...]", step: tl.tensor, m: tl.tensor, k: tl.tensor
) -> tl.tensor:
    total = tl.zeros((m.shape[0], k.shape[0]), paths[0].query.dtype.element_ty)
    for index in tl.static_range(len(paths)):
        total += tl.exp(read(by_pair(e, paths[index], paths[index].at.log_probs, step), m, k))
    return total / len(paths)
