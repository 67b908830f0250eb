"""Labels and conditions as text: finding them in file names, and selecting by them."""

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from string import Formatter
from typing import Any

from railkern.data.names import listing, name_key
from railkern.data.units import factor_between, in_rpm, quantity_in, quantity_of

# "load=0", "load=0,3" or "load!=0", several of those, or a mapping to values.
Where = str | Sequence[str] | Mapping[str, Any]

_MEASURE = re.compile(r"\s*([+-]?\d+(?:[.,]\d+)?(?:e[+-]?\d+)?)\s*(\S*)\s*", re.IGNORECASE)


@cache
def compiled_pattern(pattern: str) -> re.Pattern[str]:
    """``{speed}_{label}_*.csv`` as an expression that matches the end of a path.

    Where a name could be split in several ways, the label takes the most: ``inner_race``.
    """
    parts = []
    try:
        for literal, name, _, _ in Formatter().parse(pattern):
            parts.append("[^/]*?".join(map(re.escape, literal.split("*"))))
            if name is not None:
                body = {"label": "[^/]+", "speed": r"\d[^/]*?", "fs": r"\d[^/]*?"}.get(
                    name.casefold(), "[^/]+?"
                )
                parts.append(f"(?P<{name.casefold()}>{body})" if name else body)
        return re.compile(f"(?:^|/){''.join(parts)}$", re.IGNORECASE)
    except (ValueError, re.error) as error:
        raise ValueError(
            f"the pattern {pattern!r} must name each field once, as in "
            f"'{{speed}}_{{label}}.csv' ({error})"
        ) from None


def number_in(text: str, name: str, source: str) -> float:
    """A rate in Hz or a speed in rpm, from text such as ``25.6kHz`` or ``0600``."""
    number, unit = quantity_in(text) or (0.0, "?")
    is_known = quantity_of(unit) == "frequency" or (name == "speed" and quantity_of(unit))
    # No other numbers show what the comma of 1,797 means.
    if (unit and not is_known) or re.match(r"\s*[1-9]\d*,\d{3}(?![\d,.])", text):
        raise ValueError(f"{source}: its {name} must be a plain number, got {text!r}")
    # A user who gives speeds in km/h means them to be compared as they are.
    return (
        (in_rpm(number, unit) or number) if name == "speed" else number * factor_between(unit, "Hz")
    )


def selects(where: Where, rows: Sequence[Mapping[str, str]]) -> list[bool]:
    """Which rows meet every condition. It is an error if none does."""
    is_kept, names = [True] * len(rows), sorted({name for row in rows for name in row})
    for name, values, is_wanted in _tests(where):
        if name not in names:
            raise ValueError(
                f"the files have no condition {name}: they have {listing(names) or 'none'}. "
                "Conditions come from a manifest or --pattern"
            )
        found = [row.get(name, "") for row in rows]
        for value in values:
            if not any(_same(value, each) for each in found):
                raise ValueError(
                    f"no file has {name}={value}: there is {listing(sorted(set(found)))}"
                )
        is_kept = [
            keep and any(_same(value, each) for value in values) == is_wanted
            for keep, each in zip(is_kept, found, strict=True)
        ]
    if not any(is_kept):
        raise ValueError(f"no file meets all of {where}")
    return is_kept


def _tests(where: Where) -> Iterator[tuple[str, list[str], bool]]:
    """Each as a name, its values, and whether those are wanted or shunned."""
    if isinstance(where, Mapping):
        for name, given in where.items():
            values = given if isinstance(given, (list, tuple, set)) else [given]
            yield name_key(name), list(map(str, values)), True
        return
    for text in [where] if isinstance(where, str) else where:
        if not (found := re.fullmatch(r"(.+?)(!=|==?)(.+)", text)):
            raise ValueError(f"a condition must be like load=0, load=0,3 or load!=0, got {text!r}")
        yield name_key(found[1]), [each.strip() for each in found[3].split(",")], found[2] != "!="


def _same(wanted: str, found: str) -> bool:
    """Numbers are compared as numbers, so 0 finds ``00`` and ``0hp``."""
    a, b = _MEASURE.fullmatch(wanted), _MEASURE.fullmatch(found)
    if a and b and a[2].casefold() in ("", b[2].casefold()) and (not b[2] or b[2].isalpha()):
        return float(a[1].replace(",", ".")) == float(b[1].replace(",", "."))
    return wanted == found
