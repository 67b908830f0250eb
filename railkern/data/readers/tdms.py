"""National Instruments' TDMS, through npTDMS."""

import re
from pathlib import Path
from typing import Any

import numpy as np
from nptdms import TdmsFile
from nptdms.scaling import get_scaling

from railkern.data.readers import limits, stated
from railkern.data.readers.options import Reading
from railkern.data.readers.table import Column, Table
from railkern.data.units import quantity_of

_NO_DATE = np.datetime64("1905")  # LabVIEW writes the start of 1904 where it knows no time


def read(path: Path, reading: Reading) -> Table:
    with TdmsFile.open(path) as file:
        groups = {group.name: group for group in file.groups()}
        if reading.table is not None:
            groups = {"": reading.pick_table(groups, "group", bool)}
        channels = [each for group in groups.values() for each in group.channels() if len(each) > 1]
        limits.check_values(sum(map(len, channels)))
        several_groups = len({channel.group_name for channel in channels}) > 1
        table = Table([], is_cut=file.file_status.incomplete_final_segment)
        for channel in channels:
            name = f"{channel.group_name}/{channel.name}" if several_groups else channel.name
            about = {**file.properties, **file[channel.group_name].properties, **channel.properties}
            column = Column(name, channel[:], str(about.get("unit_string", "")))
            column.group = channel.group_name if several_groups else ""
            _describe(column, about, table.notes)
            table.speed = table.speed or stated.speed_among(_facts(about))
            table.columns.append(column)
    return table


def _describe(column: Column, about: dict[str, Any], notes: list[str]) -> None:
    has_scale = any(re.match(r"NI_Scale\[\d+]_Scale_Type", key) for key in about)
    if has_scale and about.get("NI_Scaling_Status") != "scaled" and not get_scaling(about, {}, {}):
        column.fault = "is in raw counts, with a scale that cannot be applied; export it scaled"
    axis_unit = str(about.get("wf_xunit_string", ""))
    if quantity_of(axis_unit) == "frequency":
        column.fault = f"is a spectrum against {axis_unit}, not a time history"
    elif axis_unit.strip() in ("", "Time") or quantity_of(axis_unit) == "time":
        column.fs = stated.in_hertz(about.get("wf_increment", 0), axis_unit, is_interval=True)
    rates = [fact for fact in _facts(about) if stated.is_rate_name(fact[0])]
    column.fs = column.fs or stated.rate_among(rates, notes)
    start = about.get("wf_start_time")
    if isinstance(start, np.datetime64) and start > _NO_DATE:
        offset = float(about.get("wf_start_offset", 0))
        column.start = (start - np.datetime64("2000")) / np.timedelta64(1, "s") + offset


def _facts(about: dict[str, Any]) -> list[stated.Fact]:
    return [fact for fact in about.items() if isinstance(fact[1], (int, float, str))]
