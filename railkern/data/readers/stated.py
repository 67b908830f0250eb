"""The names under which files state their sample rate and speed, in any format."""

import re
from collections.abc import Iterable
from typing import Any

from railkern.data.names import words_of
from railkern.data.units import in_rpm, quantity_in, quantity_of, split_unit, unit_named

_SAMPLE = r"(?:sampl(?:e|es|ing)?|samp|data|scan|output|acq(?:uisition)?)[ _-]?"
RATE = (
    rf"{_SAMPLE}(?:rate|freq(?:uency)?)|samples[ _]?per[ _]?sec(?:ond)?|fs|f_s|sr|sfreq|odr"
    r"|abtast(?:rate|frequenz)|采样频?率"
)
INTERVAL = (
    rf"{_SAMPLE}(?:interval|period)|time[ _-]?(?:step|increment|interval)|delta[ _]?[tx]|dt"
    r"|(?:wf_|x_?)?increment"
)
_SPEED_WORDS = {"speed", "rpm", "drehzahl", "转速"}
_TURNING = re.compile(r"shaft|motor|rot.*|spindle|engine|pump|fan|machine|running|nominal|input")
_BRACKETS = re.compile(r"(.+?)\s*(?:[\[(](?:in )?(.+)[\])]|(%))")

Fact = tuple[str, Any]  # a name, with a number or a text such as "25.6 kHz"


def is_rate_name(name: str) -> bool:
    return re.fullmatch(RATE, _stem_and_unit(name)[0], re.IGNORECASE) is not None


def is_interval_name(name: str) -> bool:
    return re.fullmatch(INTERVAL, _stem_and_unit(name)[0], re.IGNORECASE) is not None


def is_speed_name(name: str, unit: str = "") -> bool:
    stem, own_unit = _stem_and_unit(name)
    words = [word for word in words_of(stem) if not word.isdigit()]
    if quantity_of(unit or own_unit) in ("shaft speed", "road speed") or "rpm" in words:
        return True
    return bool(words) and words[-1] in _SPEED_WORDS


def in_hertz(value: float, unit: str, *, is_interval: bool = False) -> float | None:
    """A stated rate or interval as a rate, or ``None`` if it cannot be one."""
    known = unit_named(unit)
    if not value > 0 or (known and known.quantity != ("time" if is_interval else "frequency")):
        return None
    size = value * (known.size if known else 1)
    if not is_interval:
        return size
    # Software that was told no interval writes 1.
    return None if size == 1 else float(f"{1 / size:.6g}")


def rate_among(facts: Iterable[Fact], notes: list[str], decimal: str = ".") -> float | None:
    """From the one rate that is stated, or else the one interval. Doubt gives only a note."""
    facts, rates, doubts = list(facts), [], []
    for is_wanted in (is_rate_name, is_interval_name):
        for name, value in (fact for fact in facts if is_wanted(fact[0])):
            found = _quantity(name, value, decimal)
            if found is None or (name == "FS" and not found[1]):  # that may be a full scale
                doubts.append(f"its {name} of {value} is not taken for a rate")
            else:
                rates.append(in_hertz(*found, is_interval=is_wanted is is_interval_name))
        if different := sorted({float(f"{r:.3g}"): r for r in reversed(rates) if r}.values()):
            break
    if len(different) == 1:
        return different[0]
    if different:
        doubts = [f"it states rates of {' and '.join(f'{rate:g}' for rate in different)} Hz"]
    notes += [f"{doubt}; give the rate with --fs" for doubt in doubts]
    return None


def speed_among(facts: Iterable[Fact], decimal: str = ".") -> float | None:
    """In rpm. The wind's speed, a vehicle's, or one in percent is no shaft's."""
    for name, value in facts:
        if is_speed_name(name) and (found := _quantity(name, value, decimal)):
            words = {word for word in words_of(_stem_and_unit(name)[0]) if not word.isdigit()}
            is_shaft = "rpm" in words or all(map(_TURNING.fullmatch, words - _SPEED_WORDS))
            if (found[1] or is_shaft) and (rpm := in_rpm(*found)) is not None:
                return abs(rpm)
    return None


def _stem_and_unit(name: str) -> tuple[str, str]:
    """What stands in brackets is the unit, even if it is unknown."""
    found = _BRACKETS.fullmatch(name.strip())
    return (found[1], found[2] or found[3]) if found else split_unit(name)


def _quantity(name: str, value: Any, decimal: str) -> tuple[float, str] | None:
    unit = _stem_and_unit(name)[1]
    found = quantity_in(value, decimal) if isinstance(value, str) else (float(value), "")
    if found is None or (unit and not unit_named(unit)):
        return None
    return found[0], found[1] or unit
