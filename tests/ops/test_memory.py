"""No kernel makes the large intermediate that the direct formula would."""

import subprocess
import sys

import pytest

# In each, the intermediate would take a gigabyte, and the inputs and outputs about 20 MB.
WORK = """
import resource, torch, railkern
x, query = torch.randn(256, 4000, requires_grad=True), torch.randn(5000, 1000, requires_grad=True)
support, scale = torch.randn(50, 1000), railkern.nn.PairScale(1000)
railkern.synchrony(x[:2]).sum().backward()
before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
railkern.synchrony(x).sum().backward()
railkern.scaled_distance(query, support).sum().backward()
railkern.soft_kmeans(support, torch.arange(50), query, scale=scale, steps=3)[0].sum().backward()
print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before)
"""


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="ru_maxrss is in kilobytes on Linux alone")
def test_peak_memory_stays_near_that_of_the_inputs():
    assert int(subprocess.check_output([sys.executable, "-c", WORK])) < 200_000
