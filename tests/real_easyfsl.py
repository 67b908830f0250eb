"""The real easyfsl, without the large packages that only its image networks and data sets use."""

import sys
from importlib.util import find_spec
from unittest.mock import MagicMock

import pytest


def import_easyfsl():
    if find_spec("easyfsl") is None:
        pytest.skip("easyfsl is not installed")
    unused = ["pandas", "torchvision", "torchvision.models", "torchvision.models.resnet"]
    absent = [name for name in unused if find_spec(name.partition(".")[0]) is None]
    sys.modules.update(dict.fromkeys(absent, MagicMock()))
    try:
        import easyfsl.methods
        import easyfsl.utils
    finally:
        for name in absent:
            del sys.modules[name]
    return easyfsl
