"""Files of named arrays: which of them are the signal, its rate and its channel names."""

import re
from typing import Any

import numpy as np
from numpy.typing import NDArray

from railkern.data.readers import clocks
from railkern.data.readers.columns import Table, table_of_array

_RATE = re.compile(r"fs|sr|sfreq|(sampl(e|ing)_?)?rate|sampl(e|ing)_?freq(uency)?")
_NAMES = re.compile(r"channels|(channel_?|ch_)?names|columns")
_SIGNALS = ("x", "data", "signal", "signals")


def table_of_variables(variables: dict[str, NDArray[Any]]) -> Table:
    table, names, arrays = Table([]), None, {}
    for key, value in variables.items():
        last = key.rsplit(".", 1)[-1].casefold()
        if _RATE.fullmatch(last) and value.size == 1 and value.dtype.kind in "fiu":
            table.fs = float(value.item())
        elif _NAMES.fullmatch(last) and value.dtype.kind in "US":
            names = [name.strip() for name in value.astype(str).ravel()]
        elif value.size > 1 and value.dtype.kind in "fiucMV":
            arrays[key] = value

    longest = max((max(value.shape) for value in arrays.values()), default=0)
    signals = {}
    for key, value in arrays.items():
        if max(value.shape) < longest / 10:
            table.notes.append(f"{key} is too short to be a channel, and is left out")
        elif value.size == max(value.shape) and clocks.is_clock(key, value.ravel()):
            table.columns += table_of_array(value, [key]).columns
        else:
            signals[key] = value
    # Beside a matrix of channels, vectors are labels or other asides.
    matrices = [key for key, value in signals.items() if np.squeeze(value).ndim > 1]
    if len(matrices) == 1 and matrices[0].casefold() in _SIGNALS:
        table.notes += [f"{key} is left out" for key in signals if key != matrices[0]]
        signals = {matrices[0]: signals[matrices[0]]}

    for key, value in signals.items():
        # A lone variable's name often changes from file to file, so it names no channel.
        columns = table_of_array(value, names if len(signals) == 1 else None).columns
        if len(signals) > 1:
            titles = (
                [key]
                if len(columns) == 1
                else [f"{key}.{c.name or n}" for n, c in enumerate(columns, 1)]
            )
            columns = [c._replace(name=title) for c, title in zip(columns, titles, strict=True)]
        table.columns += columns
    return table
