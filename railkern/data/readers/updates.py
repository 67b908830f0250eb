"""Logs with a row whenever any sensor reports, in which the others are blank or held."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from railkern.data.names import listing
from railkern.data.readers.table import Column, Role, Table

_HEAD = 5000


def own_rows(chosen: list[Column], table: Table) -> NDArray[np.bool_] | None:
    """The rows that the chosen channels were written for, if the table is such a log."""
    rows = len(chosen[0].values)
    peers = [
        c for c in table.columns if c.role in (Role.CHANNEL, Role.SPARSE) and len(c.values) == rows
    ]
    fresh = {c: _is_fresh(c.values[:_HEAD]) for c in peers if _takes_turns(c.values[:_HEAD])}
    mine = [column for column in chosen if column in fresh]
    if not mine or np.any(list(fresh.values()), 0).mean() < 0.95:
        return None
    together = [c for c in mine if np.mean(fresh[c] == fresh[mine[0]]) > 0.95]
    if together != mine:
        keys = ",".join(column.name or str(column.place) for column in together)
        raise ValueError(
            "a row is written whenever any sensor updates, so the rows' rate is no sensor's; "
            f"choose one sensor's channels, as with --channels {keys}"
        )
    table.notes.append(f"only the rows in which {listing([c.title for c in mine])} update are used")
    return np.any([_is_fresh(column.values) for column in mine], 0)


def _is_fresh(values: NDArray[Any]) -> NDArray[np.bool_]:
    return np.asarray(~np.isnan(values) & (np.diff(values.astype(float), prepend=np.nan) != 0))


def _takes_turns(values: NDArray[Any]) -> bool:
    """Whether it often stands still, and neither clipping nor coarse steps explain that."""
    fresh = _is_fresh(values)
    steps = abs(np.diff(values[fresh].astype(float)))
    stale = ~fresh & (values != np.fmin.reduce(values)) & (values != np.fmax.reduce(values))
    if np.count_nonzero(fresh[:-1] & stale[1:]) < max(0.03 * len(values), 8) or not steps.any():
        return False
    least = np.count_nonzero(steps < 1.5 * steps[steps > 0].min())
    return bool(np.isnan(values).mean() > 0.2 or stale.sum() > 5 * least)
