"""The units that a comparison understands. An amount in any other unit cannot settle one."""

from fractions import Fraction
from typing import NamedTuple


class Unit(NamedTuple):
    """A unit's size in the base unit of its dimension.

    The size is a range where usage varies: a month has 28 to 31 days, and a kB 1,000 or 1,024 bytes.
    """

    dimension: str
    least: Fraction
    most: Fraction
    zero: Fraction = Fraction(0)  # the zero point of a temperature scale, in °C


_DAY = 86_400
_FOOT, _POUND = Fraction("0.3048"), Fraction("453.59237")
_LENGTHS: dict[str, Fraction | int] = {
    "mm, millimetre, millimeter": Fraction(1, 1_000),
    "cm, centimetre, centimeter": Fraction(1, 100),
    "m, metre, meter": 1,
    "km, kilometre, kilometer": 1_000,
    "inch, inches": _FOOT / 12,
    "ft, foot, feet": _FOOT,
    "mi, mile": 5_280 * _FOOT,
}
_SQUARES: dict[str, Fraction | int] = {
    f"square {name}, sq {name}, {name}², {name}2": size * size
    for names, size in _LENGTHS.items()
    for name in names.split(", ")
}
_SIZES: dict[str, dict[str, Fraction | int | tuple[int, int]]] = {
    "time": {
        "ms, millisecond": Fraction(1, 1_000),
        "s, sec, second": 1,
        "min, minute": 60,
        "h, hr, hrs, hour": 3_600,
        "day": _DAY,
        "week": 7 * _DAY,
        "month": (28 * _DAY, 31 * _DAY),
        "year": (365 * _DAY, 366 * _DAY),
    },
    "length": {**_LENGTHS},
    "area": {"ha, hectare": 10_000, "acre": 43_560 * _FOOT**2, **_SQUARES},
    "mass": {"g, gram": 1, "kg, kilogram": 1_000, "tonne": 10**6, "lb, lbs, pound": _POUND},
    "volume": {"ml, mL, millilitre, milliliter": 1, "l, L, litre, liter": 1_000},
    "bytes": {
        "byte": 1,
        "kB, KB, kilobyte": (10**3, 2**10),
        "MB, megabyte": (10**6, 2**20),
        "GB, gigabyte": (10**9, 2**30),
        "TB, terabyte": (10**12, 2**40),
        "KiB": 2**10,
        "MiB": 2**20,
        "GiB": 2**30,
        "TiB": 2**40,
    },
    # A small b may mean bits or bytes, so these are compared only with each other.
    "bits or bytes": {
        "kb": (10**3, 2**10),
        "mb": (10**6, 2**20),
        "gb": (10**9, 2**30),
        "tb": (10**12, 2**40),
    },
    "bit rate": {"kbps, Kbps": 10**3, "mbps, Mbps": 10**6, "gbps, Gbps": 10**9},
    "share": {"%, percent, per cent": 1},
}


def _spellings(names: str) -> list[str]:
    """The comma-separated names and their plurals. A short symbol has no plural: "ms" is not metres."""
    spellings = []
    for name in names.split(", "):
        spellings += [name, f"{name}s"] if len(name) > 2 else [name]
    return spellings


UNITS = {
    spelling: Unit(dimension, *map(Fraction, size if isinstance(size, tuple) else (size, size)))
    for dimension, sizes in _SIZES.items()
    for names, size in sizes.items()
    for spelling in _spellings(names)
}
UNITS |= dict.fromkeys(("°C", "degrees Celsius"), Unit("temperature", Fraction(1), Fraction(1)))
UNITS |= dict.fromkeys(
    ("°F", "degrees Fahrenheit"), Unit("temperature", Fraction(5, 9), Fraction(5, 9), Fraction(-160, 9))
)
