"""National Instruments' TDMS, through npTDMS."""

from pathlib import Path

from nptdms import TdmsFile

from railkern.data.readers import limits
from railkern.data.readers.columns import Column, Table


def read(path: Path) -> Table:
    with TdmsFile.open(path) as file:
        channels = [each for group in file.groups() for each in group.channels() if len(each) > 1]
        limits.check_values(sum(map(len, channels)))
        several_groups = len({channel.group_name for channel in channels}) > 1
        columns = []
        for channel in channels:
            name = f"{channel.group_name}/{channel.name}" if several_groups else channel.name
            step = channel.properties.get("wf_increment")
            columns.append(Column(name, channel[:], float(f"{1 / step:.9g}") if step else None))
    return Table(columns)
