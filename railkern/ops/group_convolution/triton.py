"""Each group is a matrix product whose right factor is gathered from x as it is needed."""

from typing import Any, NamedTuple

import triton
import triton.language as tl
from torch import Tensor

from railkern.ops.gpu.launch import Launch, Tile, Tiles, dense, planned, tiles
from railkern.ops.gpu.tiles import Matrix, matrix, product, program, read, span, write, zeros
from railkern.ops.group_convolution.layout import Layout, with_tables
from railkern.ops.guard import Draw, Route

# Channels by instants, or for the weights' gradient filters by weights.
TILES = Tiles(
    "group_convolution",
    Tile(16, 64, stages=1),
    Tile(16, 64),
    Tile(16, 128, stages=1),
)
BATCH_CHUNKS = 64  # whose weight gradients are found side by side, and then added
SUMMED = tl.constexpr(32)  # weights that a program adds up


class Sizes(NamedTuple):
    batch: Any
    channels: Any
    length: Any
    outputs: Any
    y_length: Any
    taps: Any
    stride: Any
    padding: Any
    dilation: Any
    groups: Any
    widest: Any
    weights: Any
    chunks: Any


class Group(NamedTuple):
    order: tl.tensor
    inputs: tl.tensor
    first_output: tl.tensor
    outputs: tl.tensor
    first_weight: tl.tensor


@triton.jit
def _locate(
    index: tl.tensor,
    order: tl.tensor,
    table: tl.tensor,
    s: Sizes,
    across: tl.tensor,
    CHANNELS: tl.constexpr,
) -> tuple[tl.tensor, Group, tl.tensor, tl.tensor]:
    """A program's sample, group, tile of the group's channels, and one of ``across`` tiles."""
    down = tl.cdiv(s.widest, CHANNELS)
    rest = index // across // down
    row = table + rest % s.groups * 5
    group = Group(
        order + tl.load(row), tl.load(row + 1), tl.load(row + 2), tl.load(row + 3), tl.load(row + 4)
    )
    return rest // s.groups, group, index // across % down * CHANNELS, index % across


@triton.jit
def _unfolded(
    x: tl.tensor, s: Sizes, g: Group, sample: tl.tensor, n: tl.tensor, t: tl.tensor
) -> tl.tensor:
    """What weights ``n`` of a filter, a tap of a channel each, meet at outputs ``t``."""
    channel = tl.load(g.order + n // s.taps, n < g.inputs * s.taps, 0)
    at = t[None, :] * s.stride + (n % s.taps * s.dilation - s.padding)[:, None]
    inside = (
        (n < g.inputs * s.taps)[:, None] & (at >= 0) & (at < s.length) & (t < s.y_length)[None, :]
    )
    return tl.load(x + ((sample * s.channels + channel) * s.length)[:, None] + at, inside, 0)


@triton.jit
def _outputs(y: tl.tensor, s: Sizes, g: Group, sample: tl.tensor) -> Matrix:
    return matrix(y + (sample * s.outputs + g.first_output) * s.y_length, g.outputs, s.y_length)


@triton.jit
def _convolve(
    x: tl.tensor,
    weight: tl.tensor,
    bias: tl.tensor,
    order: tl.tensor,
    table: tl.tensor,
    y: tl.tensor,
    s: Sizes,
    CHANNELS: tl.constexpr,
    TIME: tl.constexpr,
) -> None:
    sample, g, top, tile = _locate(program(), order, table, s, tl.cdiv(s.y_length, TIME), CHANNELS)
    if top < g.outputs:
        o, t = span(top, CHANNELS), span(tile * TIME, TIME)
        filters = matrix(weight + g.first_weight, g.outputs, g.inputs * s.taps)
        total = zeros(filters, CHANNELS, TIME)
        for start in range(0, filters.columns, 16):
            n = span(start, 16)
            total += product(read(filters, o, n), _unfolded(x, s, g, sample, n, t))
        if bias is not None:
            total += tl.load(bias + g.first_output + o, o < g.outputs, 0)[:, None]
        write(_outputs(y, s, g, sample), o, t, total)


@triton.jit
def _pull_back_inputs(
    d_y: tl.tensor,
    weight: tl.tensor,
    order: tl.tensor,
    table: tl.tensor,
    d_x: tl.tensor,
    s: Sizes,
    index: tl.tensor,
    CHANNELS: tl.constexpr,
    TIME: tl.constexpr,
) -> None:
    sample, g, top, tile = _locate(index, order, table, s, tl.cdiv(s.length, TIME), CHANNELS)
    if top < g.inputs:
        c, t, pulls = span(top, CHANNELS), span(tile * TIME, TIME), _outputs(d_y, s, g, sample)
        total = zeros(pulls, CHANNELS, TIME)
        for tap in range(0, s.taps):
            at = t + s.padding - tap * s.dilation
            met = tl.where((at >= 0) & (at % s.stride == 0), at // s.stride, s.y_length)
            filters = Matrix(
                weight + g.first_weight + tap, g.inputs, g.outputs, s.taps, g.inputs * s.taps
            )
            for start in range(0, g.outputs, 16):
                o = span(start, 16)
                total += product(read(filters, c, o), read(pulls, o, met))
        rows = matrix(d_x + sample * s.channels * s.length, s.channels, s.length)
        write(rows, tl.load(g.order + c, c < g.inputs, s.channels), t, total)


@triton.jit
def _pull_back_weights(
    d_y: tl.tensor,
    x: tl.tensor,
    order: tl.tensor,
    table: tl.tensor,
    sums: tl.tensor,
    s: Sizes,
    index: tl.tensor,
    CHANNELS: tl.constexpr,
    TIME: tl.constexpr,
) -> None:
    """Over one chunk of the batch. A chunk's sums are those of the weights, then the biases."""
    chunk, g, top, tile = _locate(
        index, order, table, s, tl.cdiv(s.widest * s.taps, TIME), CHANNELS
    )
    own = sums + chunk * (s.weights + s.outputs)
    out = matrix(own + g.first_weight, g.outputs, g.inputs * s.taps)
    if top < g.outputs and tile * TIME < out.columns:
        o, n, total = span(top, CHANNELS), span(tile * TIME, TIME), zeros(out, CHANNELS, TIME)
        of_bias = zeros(out, CHANNELS, 32)
        for sample in range(chunk, s.batch, s.chunks):
            for start in range(0, s.y_length, 32):
                t = span(start, 32)
                pull = read(_outputs(d_y, s, g, sample), o, t)
                total += product(pull, tl.trans(_unfolded(x, s, g, sample, n, t)))
                of_bias += pull
        write(out, o, n, total)
        if tile == 0:
            tl.store(own + s.weights + g.first_output + o, tl.sum(of_bias, 1), o < g.outputs)


@triton.jit
def _pull_back_groups(
    d_y: tl.tensor,
    x: tl.tensor,
    weight: tl.tensor,
    order: tl.tensor,
    table: tl.tensor,
    d_x: tl.tensor,
    sums: tl.tensor,
    for_weights: tl.tensor,
    s: Sizes,
    CHANNELS: tl.constexpr,
    TIME: tl.constexpr,
) -> None:
    """The first ``for_weights`` programs take the longer work, so that they start first."""
    if program() < for_weights:
        _pull_back_weights(d_y, x, order, table, sums, s, program(), CHANNELS, TIME)
    else:
        _pull_back_inputs(
            d_y, weight, order, table, d_x, s, program() - for_weights, CHANNELS, TIME
        )


@triton.jit
def _add_chunks(
    sums: tl.tensor, d_weight: tl.tensor, d_bias: tl.tensor, s: Sizes, CHUNKS: tl.constexpr
) -> None:
    n = span(program() * SUMMED, SUMMED)
    total = tl.sum(read(matrix(sums, s.chunks, s.weights + s.outputs), span(0, CHUNKS), n), 0)
    tl.store(d_weight + n, total, n < s.weights)
    if d_bias is not None:
        tl.store(d_bias + n - s.weights, total, (n >= s.weights) & (n < s.weights + s.outputs))


class Plan(NamedTuple):
    convolve: Launch
    pull_back: Launch
    add_chunks: Launch
    sums: tuple[int, int]  # their shape


@planned
def _plan(
    shape: tuple[int, ...], y_length: int, groups: int, weights: int, settings: tuple[int, ...]
) -> Plan:
    outputs, *geometry, widest = settings
    chunks, tile = min(shape[0], BATCH_CHUNKS), TILES.pick()
    s = Sizes._make([*shape, outputs, y_length, *geometry, groups, widest, weights, chunks])
    shared = {"s": s, "CHANNELS": tile.rows, "TIME": tile.columns, **tile.options()}

    def programs(samples: int, columns: int) -> int:
        return samples * groups * tiles(widest, tile.rows) * tiles(columns, tile.columns)

    for_weights = programs(chunks, widest * s.taps)
    return Plan(
        Launch(_convolve, programs(s.batch, y_length), **shared),
        Launch(
            _pull_back_groups,
            for_weights + programs(s.batch, s.length),
            for_weights=for_weights,
            **shared,
        ),
        Launch(_add_chunks, tiles(weights + outputs, SUMMED.value), s=s, CHUNKS=BATCH_CHUNKS),
        (chunks, weights + outputs),
    )


@with_tables
def forward(
    y: Tensor,
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    order: Tensor,
    table: Tensor,
    *settings: int,
) -> None:
    plan = _plan(x.shape, y.shape[-1], len(table), len(weight), settings)
    plan.convolve(dense(x), weight=dense(weight), bias=dense(bias), order=order, table=table, y=y)


@with_tables
def backward(
    d_in: list[Tensor],
    d_out: list[Tensor],
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    order: Tensor,
    table: Tensor,
    *settings: int,
) -> None:
    plan = _plan(x.shape, d_out[0].shape[-1], len(table), len(weight), settings)
    if len(order) < x.shape[1]:
        d_in[0].zero_()
    sums = weight.new_empty(plan.sums)
    plan.pull_back(
        dense(d_out[0]),
        x=dense(x),
        weight=dense(weight),
        order=order,
        table=table,
        d_x=d_in[0],
        sums=sums,
    )
    plan.add_chunks(sums, d_weight=d_in[1], d_bias=None if bias is None else d_in[2])


def route_of(x: Tensor, *_: Any) -> Route:
    return (x.dtype,)


def sample(draw: Draw) -> tuple[Any, ...]:
    layout = Layout(groups=[[4, 0, 2], [3, 1]], filters=[2, 5], taps=3)
    weight, bias = draw(3 * (3 * 2 + 2 * 5)), draw(2 + 5)
    stride, padding, dilation = 1, 1, 1
    return draw(2, 5, 45), weight, bias, layout.to_text(), stride, padding, dilation
