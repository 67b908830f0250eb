"""Each fault of coupled sensors as a curve away from healthy, along which its severity grows.

A fault adds variance to the prediction's error in a few directions. A milder fault, or a noisier
sensor, scales all of that down alike, and the logarithm then bends the way back to healthy.
"""

import math

import torch
from torch import Tensor
from torch.nn.functional import normalize, one_hot

from railkern.diagnosis.measure.meters import TINY

STRENGTHS = 2 ** torch.arange(-12, 3, 0.25, dtype=torch.float64)  # of the variance that it adds
MOST_DIRECTIONS = 12  # in which it does
ROOM_FOR_CHANCE = 1.3  # times the squared length that noise is expected to have
NEAREST = 0.01  # of a recording's squared length. Closer than this is no closer
UNEXPLAINED = 0.18  # of that, which another track can add to a fault: an angle of 25 degrees
MILDEST = 0.06  # of the examples' severity
LEAN_OF_NOISE = 5  # standard deviations by which noise can move a recording toward some fault
LEAN_OF_CONDITIONS = 0.38  # the cosine that a change of conditions can have with one


class Curves:
    """Fitted to the examples' offsets from healthy: N flattened matrices ``(N, C x C)``.

    Args:
        noise: ``(N,)``, the squared length by which chance moves each.
        healthy: The class that lies at the origin, if any does.
    """

    def __init__(self, offsets: Tensor, labels: Tensor, noise: Tensor, healthy: int | None) -> None:
        members = one_hot(labels).double().T
        shares = members / members.sum(1, keepdim=True)
        self._is_fault = torch.arange(len(shares)) != (-1 if healthy is None else healthy)
        means = self._is_fault[:, None] * shares @ offsets
        # What a class's recordings differ by is removed, but for a fault's severity.
        along = normalize(means)[labels]
        across = offsets - (offsets * along).sum(1, keepdim=True) * along
        self._nuisance = _directions_in(across, 2 * ROOM_FOR_CHANCE * float(noise.mean()))
        self._means = self.without_nuisance(means)

        count = math.isqrt(offsets.shape[1])
        logs, directions = torch.linalg.eigh(means.view(-1, count, count))
        largest = logs.abs().topk(min(MOST_DIRECTIONS, count)).indices
        self._directions = directions.take_along_dim(largest[:, None], 2)
        logs = logs.gather(1, largest)[..., None]
        self._points = logs.sign() * (STRENGTHS * logs.abs().expm1()).log1p()
        lost = self._products(self._nuisance).square().sum(0)
        self._squares = self._points.square().sum(1) - lost
        self._mildest = MILDEST**2 * self._means.square().sum(1)

    def without_nuisance(self, offsets: Tensor) -> Tensor:
        return offsets - offsets @ self._nuisance.T @ self._nuisance

    def severities(self, offsets: Tensor) -> Tensor:
        """``(Q, K)``, as shares of the examples'."""
        return offsets @ self._means.T / self._means.square().sum(1).clamp_min(1e-9)

    def distances(self, offsets: Tensor, noise: Tensor, stray: float) -> tuple[Tensor, Tensor]:
        """Log squared distances ``(Q, K)``, and those by chance ``(Q, 1)``, over its own length.

        Args:
            noise: ``(Q,)``, the squared length by which chance moves each recording.
            stray: The same for the conditions that the healthy examples cover.
        """
        offsets, noise = self.without_nuisance(offsets), noise[:, None]
        size = offsets.square().sum(1, keepdim=True) + TINY
        # A curve starts twice as far out as a healthy recording can lean toward it.
        lean = (
            LEAN_OF_NOISE**2 * 2 * noise / offsets.shape[1]
            + LEAN_OF_CONDITIONS**2 * (size - ROOM_FOR_CHANCE * noise).relu()
        )
        start = (4 * lean).clamp(self._mildest, self._squares.amax(1))
        squares = size[..., None] - 2 * self._products(offsets) + self._squares
        squares = squares.masked_fill(self._squares < start[..., None], torch.inf).amin(2)

        # Noise and conditions take a recording equally far from every class.
        excused = ROOM_FOR_CHANCE * noise + stray + UNEXPLAINED * size
        shared, floor = squares.amin(1, keepdim=True).minimum(excused), NEAREST * size
        return ((squares - shared + floor) / size).log(), (floor / size).log()

    def _products(self, matrices: Tensor) -> Tensor:
        """``(Q, K, strengths)``: inner products with the points of each curve."""
        classes, count, kept = self._directions.shape
        directions = self._directions.transpose(0, 1).flatten(1)
        heights = (matrices.view(-1, count, count) @ directions * directions).sum(1)
        return torch.einsum("qkd,kds->qks", heights.view(-1, classes, kept), self._points)


def _directions_in(rows: Tensor, least: float) -> Tensor:
    """``(k, D)``, orthonormal: those in which the rows have a squared length over ``least``."""
    squares, mixtures = torch.linalg.eigh(rows @ rows.T)
    return normalize(mixtures[:, squares > least].T @ rows)
