"""How the work of each launch is shared among programs."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
import triton.language as tl
from torch import Tensor

from railkern.ops.gpu.launch import (
    Launch,
    Tile,
    Tiles,
    dense,
    parts_to_fill,
    planned,
    tile_for,
    tiles,
)
from railkern.ops.soft_kmeans.scales import ScaleWeights
from railkern.ops.soft_kmeans.triton.layout import Sizes
from railkern.ops.soft_kmeans.triton.table import fill_tables

# Rows and columns of the table.
TABLE_TILES = Tiles("soft_kmeans table", Tile(64, 64), Tile(32, 32), Tile(16, 32))
FEATURES = 32  # in a tile
# Each program of a team reads every part of the table. At 50 queries, 16 parts of it are as many
# bytes as 1,300 features, so more would cost what they save.
MOST_SPLITS = 16


class Shape(NamedTuple):
    episodes: int
    shots: int
    queries: int
    classes: int
    features: tuple[int, ...]
    hidden: int
    units: int
    shares_labels: bool
    has_pulls: bool


class Inputs(NamedTuple):
    """The op's tensors, under the names that the second launch gives them."""

    labels: Tensor
    supports: tuple[Tensor, ...]
    queries: tuple[Tensor, ...]
    weights: Tensor | None
    scale: ScaleWeights | None


class Tables(NamedTuple):
    fill: Launch
    size: Sizes
    length: int  # of an episode's tables, one a path


def prepare(
    support: list[Tensor],
    query: list[Tensor],
    labels: Tensor,
    query_weight: Tensor | None,
    scale_weights: list[Tensor],
    classes: int,
    d_prototypes: Sequence[Tensor] | None = None,
) -> tuple[Shape, Inputs, Tensor]:
    """Runs the first launch. Returns the parts of the tables last."""
    scale = ScaleWeights(*map(dense, scale_weights)) if scale_weights else None
    first_layer = scale.hidden_weight if scale else None
    inputs = Inputs(
        dense(labels),
        tuple(map(dense, support)),
        tuple(map(dense, query)),
        dense(query_weight),
        scale,
    )
    features = tuple(path.shape[-1] for path in query)
    shape = Shape(
        episodes=query[0].shape[:-2].numel(),
        shots=labels.shape[-1],
        queries=query[0].shape[-2],
        classes=classes,
        features=features,
        hidden=0 if first_layer is None else first_layer.shape[0],
        units=0 if first_layer is None else first_layer.numel() // features[0],
        shares_labels=labels.ndim == 1,
        has_pulls=d_prototypes is not None,
    )
    tables = _plan_tables(shape)
    parts = labels.new_empty(
        shape.episodes * tables.size.splits * tables.length, dtype=torch.float64
    )
    tables.fill(
        parts,
        labels=inputs.labels,
        supports=inputs.supports,
        queries=inputs.queries,
        weights=inputs.weights,
        first_layer=first_layer,
        d_prototypes=d_prototypes,
    )
    return shape, inputs, parts


@planned
def _plan_tables(shape: Shape) -> Tables:
    class_bands, paths = 2 if shape.has_pulls else 1, len(shape.features)

    def programs(tile: Tile) -> int:
        across = max(tiles(shape.queries, tile.columns), 1) + tiles(shape.units, tile.columns)
        return shape.episodes * paths * (tiles(shape.queries, tile.rows) + class_bands) * across

    tile = TABLE_TILES.pick(programs)
    splits = parts_to_fill(programs(tile), min(tiles(max(shape.features), FEATURES), MOST_SPLITS))
    rows = shape.queries + class_bands * shape.classes
    width = 16 * tiles(shape.queries + shape.units + 1, 16)
    size = Sizes(
        shape.shots,
        shape.queries,
        shape.classes,
        shape.features,
        shape.units,
        label_stride=0 if shape.shares_labels else shape.shots,
        table_rows=rows,
        table_width=tl.constexpr(width),
        splits=splits,
    )
    fill = Launch(
        fill_tables,
        programs(tile) * splits,
        size=size,
        ROWS=tile.rows,
        COLUMNS=tile.columns,
        CLASSES=tile_for(shape.classes),
        FEATURES=FEATURES,
        debug=True,  # or Triton would drop the assertions on labels and weights
        sanitize_overflow=False,
        **tile.options(),
    )
    return Tables(fill, size, paths * rows * width)


@planned
def plan_steps(
    kernel: Any, choices: Tiles, shape: Shape, steps: int, metric: int, for_gradient: bool
) -> tuple[Launch, int]:
    """The second launch, and how many float64 it needs for scratch.

    A tile's rows are the queries that its warps are for, and its columns are features.
    """
    tables, tile = _plan_tables(shape), choices.pick()
    # The gradient sums over classes in a product, which takes 16 at the least.
    queries, classes = tile_for(shape.queries), tile_for(shape.classes, 16 if for_gradient else 8)
    room = 2 * len(shape.features) * queries + queries * classes
    room += tables.length if tables.size.splits > 1 else 0
    if for_gradient:
        room += (steps + 1 + len(shape.features)) * queries * classes + tables.length
    team = parts_to_fill(shape.episodes, tiles(max(shape.features), tile.columns))
    if queries > tile.rows:
        tile = tile._replace(warps=8, registers=255)
    elif shape.hidden or len(shape.features) > 1:
        tile = tile._replace(registers=255)
    launch = Launch(
        kernel,
        shape.episodes * team,
        size=tables.size,
        steps=steps,
        team=team,
        room=room,
        METRIC=metric,
        TILE=(queries, classes, tile_for(shape.hidden)),
        FEATURES=tile.columns,
        **tile.options(),
    )
    return launch, shape.episodes * team * room
