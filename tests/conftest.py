import os
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

import railkern

if not torch.cuda.is_available():
    os.environ["TRITON_INTERPRET"] = "1"

# Fresh tensors then hold NaN, so an output that a kernel fails to write cannot pass by luck.
torch.use_deterministic_algorithms(True, warn_only=True)


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


@pytest.fixture(params=["cpp", "triton", "reference"])
def device(request):
    """Runs a test on every back end, and gives the device for its tensors."""
    if request.param != "triton":
        with railkern.backend("reference" if request.param == "reference" else "auto"):
            yield torch.device("cpu")
        return
    pytest.importorskip("triton")
    if torch.cuda.is_available():
        yield torch.device("cuda")
        return
    request.getfixturevalue("_quick_interpreter")
    # Masked lanes divide by zero, of which the interpreter's NumPy would warn.
    with railkern.backend("triton"), np.errstate(all="ignore"):
        yield torch.device("cpu")


@pytest.fixture(scope="session")
def _quick_interpreter():
    """The interpreter patches its language anew for every call of a helper. Once is enough."""
    from triton.runtime.interpreter import InterpretedFunction, interpreter_builder

    # Its overflow checks cost most of the time, and report nothing outside debug mode.
    interpreter_builder.options = replace(interpreter_builder.options, sanitize_overflow=False)
    patched, patch_and_call = set(), InterpretedFunction.__call__

    def call(self, *args, **kwargs):
        if self.fn.__module__ in patched:
            return self.rewrite()(*args, **kwargs)
        patched.add(self.fn.__module__)
        return patch_and_call(self, *args, **kwargs)

    InterpretedFunction.__call__ = call


@pytest.fixture(scope="session")
def real_data():
    folder = os.environ.get("RAILKERN_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("RAILKERN_DATA does not name a folder of real data")
    return Path(folder)
