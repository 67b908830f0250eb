"""Finds the columns that a model or example set of format 1 was made from."""

from dataclasses import replace

import numpy as np

from railkern.data.names import places_of
from railkern.data.readers.table import Column
from railkern.data.sensors import Sensors


def columns_of_format_1(
    numeric: list[Column], usual: list[Column], stored: Sensors
) -> list[Column]:
    """Where those differ from the ``usual`` channels. Otherwise, none."""
    if stored.is_named:
        # It could take a row of units for the names.
        places = [places_of(name, [c.unit for c in numeric]) for name in stored.channels]
        if all(len(each) == 1 for each in places):
            return [replace(numeric[n], name=numeric[n].unit) for (n,) in places]
    elif len(usual) < len(stored.channels) <= len(numeric):
        # It set aside only the clocks that rise most evenly.
        spare = sorted((c for c in numeric if c not in usual), key=_unevenness, reverse=True)
        return [c for c in numeric if c in usual or c in spare[: len(stored.channels) - len(usual)]]
    return []


def _unevenness(column: Column) -> float:
    steps = np.diff(column.values[:2000].astype(float))
    return float(steps.std() / abs(steps.mean())) if steps.mean() else np.inf
