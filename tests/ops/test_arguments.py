"""Bad arguments get an error that states what was received."""

import re

import numpy as np
import pytest
import torch

import railkern
from railkern import analytic_signal, scaled_distance, sensor_perturb, soft_kmeans, synchrony
from railkern.nn import InstanceScale

x = torch.ones(3, 8)
labels = torch.tensor([0, 1, 2])
ops = torch.ops.railkern

BAD_CALLS = [
    (lambda: analytic_signal(np.ones(4)), TypeError, "got numpy.ndarray"),
    (lambda: analytic_signal(labels), TypeError, "torch.int64"),
    (lambda: analytic_signal(x.cfloat()), TypeError, "torch.complex64"),
    (lambda: analytic_signal(x.to_sparse()), TypeError, "sparse_coo"),
    (lambda: analytic_signal(x[0, 0]), ValueError, "got ()"),
    (lambda: analytic_signal(x[:, :0]), ValueError, "(3, 0)"),
    (
        lambda: sensor_perturb(x, threshold=1.5),
        ValueError,
        "threshold must be from 0 to 1, got 1.5",
    ),
    (lambda: sensor_perturb(x, strength=-1), ValueError, "got -1"),
    (lambda: sensor_perturb(x, noise=float("nan")), ValueError, "got nan"),
    (lambda: sensor_perturb(x, noise="loud"), TypeError, "got str"),
    (lambda: sensor_perturb(x, seed=0.5), TypeError, "got float"),
    (lambda: sensor_perturb(x, seed=labels), TypeError, "shape (3,)"),
    (lambda: sensor_perturb(x, seed=2**64), ValueError, f"got {2**64}"),
    (lambda: synchrony(x[0]), ValueError, "(..., channels, time), got (8,)"),
    (lambda: synchrony(x, "granger"), ValueError, "got 'granger'"),
    (lambda: synchrony(x, weight=2), ValueError, "got 2"),
    (lambda: scaled_distance(x, x[:, :5]), ValueError, "(3, 8) and (3, 5)"),
    (lambda: scaled_distance(x.expand(2, 3, 8), x.expand(4, 3, 8)), ValueError, "(4, 3, 8)"),
    (lambda: scaled_distance(x, x, a_scale=x[0]), ValueError, "broadcast to (3,), got (8,)"),
    (lambda: scaled_distance(x, x.to("meta")), ValueError, "got cpu and meta"),
    (lambda: soft_kmeans(x, labels.float(), x), TypeError, "torch.float32"),
    (lambda: soft_kmeans(x, labels[:2], x), ValueError, "got shape (2,)"),
    (lambda: soft_kmeans(x, labels, x[:, :5]), ValueError, "(3, 8) and (3, 5)"),
    (lambda: soft_kmeans(x[:0], labels[:0], x), ValueError, "(0, 8)"),
    (lambda: soft_kmeans([x, x], labels, [x]), ValueError, "got 2 and 1"),
    (lambda: soft_kmeans([], labels, []), ValueError, "got 0 and 0"),
    (lambda: soft_kmeans(x, labels, x, steps=-1), ValueError, "got -1"),
    (lambda: soft_kmeans(x, labels, x, steps=1.5), TypeError, "got float"),
    (lambda: soft_kmeans(x, labels, x, num_classes=2), ValueError, "from -1 to 1, got 2"),
    (lambda: soft_kmeans(x, labels - 2, x, num_classes=2), ValueError, "got -2"),
    (lambda: soft_kmeans(x, labels, x, scale=0), ValueError, "got 0"),
    (lambda: soft_kmeans(x, labels, x, scale="pair"), TypeError, "got str"),
    (lambda: soft_kmeans(x, labels, x, scale=InstanceScale(4)), ValueError, "(3, 8)"),
    (lambda: soft_kmeans(x, labels, x, query_weight=x[0]), ValueError, "got (8,)"),
    (lambda: soft_kmeans(x, labels, x, query_weight=-labels), ValueError, "negative, got -1"),
    (lambda: railkern.backend("cuda").__enter__(), ValueError, "got 'cuda'"),
]

# These skip the public checks, and must still not crash.
BAD_BARE_CALLS = [
    lambda: ops.analytic_signal(x[:, :0]),
    lambda: ops.sensor_perturb(x.half(), labels[0], 0.3, 1.0, 0.1),
    lambda: ops.sensor_perturb(x, labels[:0], 0.3, 1.0, 0.1),
    lambda: ops.synchrony_backward([x], x, 0.5, False),
    lambda: ops.scaled_distance(x, x[:, :2], None, None, None),
    lambda: ops.scaled_distance(x, x.double(), None, None, None),
    lambda: ops.scaled_distance_backward([None], x, x, None, None, None),
    lambda: ops.soft_kmeans([x], [x], labels, None, [], 3, 1, 2, 1.0),
    lambda: ops.soft_kmeans([x], [x], labels[:2], None, [], 3, 1, 0, 1.0),
    lambda: ops.soft_kmeans([x], [x], labels, None, [x] * 6, 3, 1, 3, 1.0),
]


@pytest.mark.parametrize(("call", "error", "message"), BAD_CALLS)
@pytest.mark.parametrize("backend", ["auto", "reference"])
def test_public_functions(backend, call, error, message):
    with railkern.backend(backend), pytest.raises(error, match=re.escape(message)):
        call()


@pytest.mark.parametrize("call", BAD_BARE_CALLS)
def test_bare_ops(call):
    with pytest.raises(ValueError, match="got"):
        call()


def test_numpy_scalars_are_numbers():
    result = soft_kmeans(
        x, labels, x, steps=np.int64(1), scale=np.float32(1), num_classes=np.int8(3)
    )
    assert result.log_probs.shape == (3, 3)
    assert torch.equal(sensor_perturb(x, noise=np.float32(1), seed=np.uint64(2**63)), x)
