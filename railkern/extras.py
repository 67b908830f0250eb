"""What to tell someone who lacks an optional library."""

import sys

_WAITING_FOR_3_15 = ("asammdf", "h5py", "onnxruntime")  # which pyproject.toml leaves out there


def needs(error: ModuleNotFoundError, extra: str) -> str:
    """The end of a sentence such as "reading it needs ..."."""
    if error.name in _WAITING_FOR_3_15 and sys.version_info >= (3, 15):
        return (
            f"needs {error.name}, which has no build for Python 3.15 yet: "
            f"install railkern's extra [{extra}] under Python 3.14"
        )
    return f"needs {error.name}: install railkern's extra [{extra}]"
