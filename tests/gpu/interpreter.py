"""Running the Triton kernels on CPU tensors, which needs TRITON_INTERPRET=1."""

from contextlib import contextmanager, nullcontext
from dataclasses import replace
from functools import cache
from unittest import mock

import numpy as np

import railkern
from railkern.ops.guard import Guard

# The interpreter runs one program after another, so it plans for a card that few of them fill.
FEW_PROGRAMS = 6


@contextmanager
def interpreting(with_trials=False):
    _quicken()
    # Masked lanes divide by zero, of which the interpreter's NumPy would warn.
    with (
        railkern.backend("triton"),
        np.errstate(all="ignore"),
        filled_by(FEW_PROGRAMS),
        nullcontext() if with_trials else without_trials(),
    ):
        yield


def without_trials():
    """For where a launch computes nothing, or the test itself compares with the reference."""
    return mock.patch.object(Guard, "_admit", return_value=True)


@contextmanager
def filled_by(programs):
    """Plans as if this many programs filled a card."""
    from railkern.ops.gpu import launch

    launch.forget_plans()
    try:
        with mock.patch.object(launch, "PROGRAMS_TO_FILL", programs):
            yield
    finally:
        launch.forget_plans()


@cache
def _quicken():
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
