"""Soft k-means from a table of dot products, in two launches each way.

A prototype is its class's support sum plus a share of each query, over its mass. So a step needs
only the dot products among the queries, the sums and the rows of a learned scale's first layer. The
first launch spreads that table over the card, and the second runs every step from it.

The table is float64, in which products of float32 are exact. Distances taken from it then keep
their digits under any offset, and beside any far class, with no centring and no second attempt.
"""

from railkern.ops.soft_kmeans.triton.backward import backward
from railkern.ops.soft_kmeans.triton.forward import forward
from railkern.ops.soft_kmeans.triton.trial import route_of, sample

__all__ = ["backward", "forward", "route_of", "sample"]
