"""The units that recordings come in, and the factors between them.

A general library would read ``g`` as a gram, and knows none of the loggers' spellings.
"""

import math
import re
import unicodedata
from typing import NamedTuple

GRAVITY, INCH = 9.80665, 0.0254

# For each quantity: spellings, and their size in its first unit.
_QUANTITIES = {
    "time": {
        "s sec secs second seconds": 1.0,
        "ms msec millis millisecond milliseconds": 1e-3,
        "us usec micros microsecond microseconds": 1e-6,
        "ns nsec nanos nanosecond nanoseconds": 1e-9,
        "min minutes": 60.0,
        "h hours": 3600.0,
        "day days": 86400.0,
    },
    "frequency": {"1/s rps": 1.0},  # and _RATE
    "shaft speed": {"rpm 1/min r/min u/min min-1 rev/min": 1.0},
    "acceleration": {
        "m/s2 m/s/s m/sec2 ms-2 ms2 mps2": 1.0,
        "g gs g's gn": GRAVITY,
        "mg": GRAVITY / 1e3,
        "mm/s2": 1e-3,
        "cm/s2 gal": 1e-2,
        "in/s2": INCH,
        "ft/s2": 12 * INCH,
    },
    "velocity": {"m/s": 1.0, "cm/s": 1e-2, "mm/s": 1e-3, "um/s": 1e-6, "in/s ips": INCH},
    "road speed": {"km/h kmh kph": 1.0, "mph": 1.609344},
    "length": {"m": 1.0, "km": 1e3, "cm": 1e-2, "mm": 1e-3, "um": 1e-6, "mil mils": INCH / 1e3},
    "angular rate": {"rad/s": 1.0, "deg/s °/s dps": math.pi / 180, "mdps": math.pi / 180e3},
    "voltage": {"v volt volts": 1.0, "mv": 1e-3, "uv": 1e-6, "kv": 1e3},
    "current": {"amp amps ampere": 1.0, "ma": 1e-3},
    "force": {"newton": 1.0, "kn": 1e3, "lbf": 4.4482216},
    "pressure": {"pa": 1.0, "kpa": 1e3, "bar": 1e5, "psi": 6894.757},
    "strain": {"m/m": 1.0, "um/m ue microstrain": 1e-6},
    "temperature": {"°c degc celsius": 1.0},
}
_RATE = re.compile(
    r"(k|K|M|m|G|kilo|mega)?(?i:hz|hertz|sps|(s|sa|samples?|scans?|pts)(/|per)s(ec(ond)?)?)"
)
_PREFIXES = {None: 1.0, "m": 1e-3, "k": 1e3, "K": 1e3, "kilo": 1e3, "M": 1e6, "mega": 1e6, "G": 1e9}
NUMBER = (
    r"[+-]?(?:[1-9]\d{0,2}(?:[ ,.'\u00a0\u202f]\d{3})+(?!\d)|\d+|(?=[.,]\d))"
    r"(?:[.,]\d+)?(?:[eE][+-]?\d+)?"
)
_LETTERS = {"A": "amp", "N": "newton"}  # in lower case, these name axes and counters
_NAMES_WITH_UNITS = [
    re.compile(r"(.*?)[\s_/]*[\[({]([^\[({]*)[\])}]"),  # ax [g]
    re.compile(r"(.+?)[\s_](m?g|mp?s2|mV|rpm|Hz|[muµn]s|[^\s_/]+/\S+)", re.IGNORECASE),  # ax_mg
    re.compile(r"(\w+|.+(?= /))\s*/\s*(\S+)"),  # t/s
]


class Unit(NamedTuple):
    quantity: str
    size: float


_UNITS = {
    spelling: Unit(quantity, size)
    for quantity, sizes in _QUANTITIES.items()
    for spellings, size in sizes.items()
    for spelling in spellings.split()
}


def unit_named(text: str) -> Unit | None:
    plain = re.sub(r"[\s^*·\[\]()]", "", unicodedata.normalize("NFKC", text))
    if rate := _RATE.fullmatch(plain):
        return Unit("frequency", _PREFIXES[rate[1]])
    return _UNITS.get(_LETTERS.get(plain) or plain.casefold().replace("μ", "u"))


def quantity_of(text: str) -> str:
    """What a unit measures, or nothing if it is unknown."""
    unit = unit_named(text)
    return unit.quantity if unit else ""


def quantity_in(text: str, decimal: str = ".") -> tuple[float, str] | None:
    """``"25.6 kHz"`` as ``(25.6, "kHz")``, and ``"25,600"`` or ``"25.6k"`` as ``(25600, "")``.

    It is ``None`` unless all of the text is understood. ``decimal`` is the mark of the numbers
    around it, if that is known, and settles whether one mark before three digits groups them.
    """
    if not (found := re.fullmatch(rf"\s*({NUMBER})\s*(.*?)\s*", text)):
        return None
    digits, unit, size = found[1], found[2], 1.0
    if not unit_named(unit) and unit[:1] in ("k", "K", "M"):
        unit, size = unit[1:].strip(), _PREFIXES[unit[0]]
    known, marks = unit_named(unit), re.findall(r"[.,]", digits)
    may_group = re.fullmatch(r"[+-]?[1-9]\d{0,2}[.,]\d{3}", digits) and marks != [decimal]
    # 25,600 kHz is more likely a decimal comma, but that would be a guess.
    if (unit and not known) or (
        may_group and (not decimal or size * (known.size if known else 1) != 1)
    ):
        return None
    point = "" if may_group or not marks or marks.count(marks[-1]) > 1 else marks[-1]
    plain = re.sub(rf"[^\deE+{point}-]", "", digits).replace(",", ".")
    return size * float(plain), unit


def split_unit(name: str) -> tuple[str, str]:
    """``"ax [g]"`` as ``("ax", "g")``. A name that ends in no known unit stays whole."""
    for pattern in () if unit_named(name) else _NAMES_WITH_UNITS:
        if (found := pattern.fullmatch(name.strip())) and unit_named(found[2]):
            return found[1], found[2].strip()
    return name.strip(), ""


def factor_between(given: str, wanted: str) -> float:
    """What turns values in one unit into another: 1 if either is unknown."""
    if given == wanted:
        return 1.0
    old, new = unit_named(given), unit_named(wanted)
    if old is None or new is None:
        return 1.0
    if old.quantity != new.quantity:
        raise ValueError(f"is in {given}, which cannot be converted to {wanted}")
    return old.size / new.size


def in_rpm(speed: float, unit: str) -> float | None:
    """A shaft's speed in rpm, or ``None`` if no shaft turns in that unit, as with km/h."""
    known = unit_named(unit or "rpm")
    per_minute = {"shaft speed": 1.0, "frequency": 60.0, "angular rate": 60 / math.tau}
    if known is None or known.quantity not in per_minute:
        return None
    return speed * known.size * per_minute[known.quantity]
