"""Runs pytest on the kernels in a build folder: run_sanitized.py FOLDER [pytest arguments]."""

import importlib.util
import sys
from pathlib import Path

import pytest
import torch  # noqa: F401  (first, so that the kernels share its OpenMP)

folder = Path(sys.argv[1]).resolve()
for path in folder.glob("_cpu_*.so"):
    spec = importlib.util.spec_from_file_location(f"railkern.{path.name.split('.')[0]}", path)
    sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules[spec.name])

assert Path(importlib.import_module("railkern.ops.native").kernels.__file__).parent == folder
# Capturing file descriptors would swallow a sanitizer's report.
sys.exit(pytest.main(["-q", "--capture=sys", *sys.argv[2:]]))
