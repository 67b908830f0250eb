"""What a user can say about a file. Whatever is left unsaid is worked out from the file."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any

from railkern.checks import check_count, check_number
from railkern.data.names import listing, name_key
from railkern.data.units import quantity_of

DELIMITERS = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}


@dataclass
class Reading:
    """The options of :func:`railkern.read`.

    Attributes:
        fs: The sample rate. It beats whatever the file says.
        channels: Picks columns by name or by their place in the file, from 1. It can also name
            all the channels of a source that has no names.
        speed: The machine's speed, in rpm for a shaft. It beats a speed column.
        time_column: The clock, by name or place, or ``"none"`` if no column is one.
        time_unit: The clock's unit, such as ``"s"``, ``"ms"``, ``"us"`` or ``"days"``.
        header: The line or row that holds the columns' names, from 1, or 0 if none does.
        delimiter: One character, or ``"tab"`` or ``"space"``.
        decimal: ``"."`` or ``","``.
        table: Which sheet, member of a zip, group or variable to read, where there are several.
    """

    fs: float | None = None
    channels: Sequence[str | int] | None = None
    speed: float | None = None
    time_column: str | int | None = None
    time_unit: str | None = None
    header: int | None = None
    delimiter: str | None = None
    decimal: str | None = None
    table: str | int | None = None

    def __post_init__(self) -> None:
        if self.fs is not None:
            self.fs = check_number("fs", self.fs)
            if self.fs == 0:
                raise ValueError("fs must be above 0, got 0")
        if self.speed is not None:
            self.speed = check_number("speed", self.speed)
        if self.header is not None:
            check_count("header", self.header, low=0)
        if isinstance(self.channels, (str, int)):
            self.channels = [self.channels]
        if self.time_unit is not None and quantity_of(self.time_unit) != "time":
            raise ValueError(
                f"time_unit must be s, ms, us, ns, min, h or days, got {self.time_unit!r}"
            )
        if self.delimiter is not None:
            self.delimiter = DELIMITERS.get(self.delimiter, self.delimiter)
            if len(self.delimiter) != 1 or not self.delimiter.isascii():
                raise ValueError(
                    f"delimiter must be one character, tab or space, got {self.delimiter!r}"
                )
        if self.decimal not in (None, ".", ","):
            raise ValueError(f"decimal must be '.' or ',', got {self.decimal!r}")

    @classmethod
    def of(cls, options: Mapping[str, Any]) -> "Reading":
        names = [each.name for each in fields(cls)]
        if unknown := sorted(options.keys() - set(names)):
            raise TypeError(
                f"there is no option {unknown[0]}; for reading there are {', '.join(names)}"
            )
        return cls(**options)

    @property
    def has_no_clock(self) -> bool:
        return str(self.time_column).casefold() == "none" and self.time_column is not None

    def pick_table[T](self, tables: dict[str, T], kind: str, has_data: Callable[[T], bool]) -> T:
        """The one that ``table`` names or numbers, or else the only one that holds data."""
        names = list(tables)
        if self.table is not None:
            by_key = {str(n): name for n, name in enumerate(names, 1)}
            by_key |= {name_key(name.rpartition("/")[2]): name for name in reversed(names)}
            by_key |= {name_key(name): name for name in names}
            if name_key(str(self.table)) not in by_key:
                raise ValueError(f"it has no {kind} {self.table}: it has {listing(names)}")
            return tables[by_key[name_key(str(self.table))]]
        filled = [name for name in names if len(names) == 1 or has_data(tables[name])]
        if not filled:
            raise ValueError(f"it has no {kind} with rows of numbers")
        if len(filled) > 1:
            raise ValueError(
                f"it holds {len(filled)} tables ({listing(filled)}); choose one with --table"
            )
        return tables[filled[0]]
