"""No settled verdict on two quantities is wrong. The unit sizes here are independent of units.py."""

import random
from fractions import Fraction as F

import pytest

from hopgraph.model.comparison.claims import TitledText
from hopgraph.model.comparison.verdicts import compare

# By what is measured: each unit's spellings, and its true size. units.py lacks some of them.
UNITS = {
    "timeout": {
        "ms|milliseconds": F(1, 1000),
        "s|sec|second|seconds|Seconds": 1,
        "m|min|mins|minutes": 60,
        "h|hr|hours": 3600,
        "d|days": 86400,
        "weeks": 604800,
        "fortnights": 1209600,
    },
    "length": {
        "mm": F(1, 1000),
        "cm|centimetres": F(1, 100),
        "in|inches": F("0.0254"),
        "ft|feet": F("0.3048"),
        "m|metres|meters": 1,
        "km|Km|kilometres": 1000,
        "mi|miles": F("1609.344"),
        "nautical miles|nm": 1852,
    },
    "area": {
        "sq ft|square feet|ft²": F("0.09290304"),
        "square metres|sq m|m²|m2|m^2|metres squared": 1,
        "acres": F("4046.8564224"),
        "ha|hectares": 10**4,
        "square kilometres|km²|km2|sq. km|km squared": 10**6,
    },
    "storage": {
        "bytes|B": 1,
        "kb|kB|KB|k|kilobytes": 10**3,
        "mb|MB|Mb|M|megs": 10**6,
        "MiB": 2**20,
        "gb|GB|G|gigabytes": 10**9,
        "GiB": 2**30,
        "tb|TB": 10**12,
    },
    "weight": {
        "mg": F(1, 1000),
        "g|grams": 1,
        "lb|lbs|pounds": F("453.59237"),
        "kg|kilos": 1000,
        "t|tonnes": 10**6,
    },
    "bandwidth": {"kbps|kbit/s": 10**3, "mbps|Mbps|Mb/s": 10**6, "MBps|MB/s": 8 * 10**6, "Gbps": 10**9},
}
NUMBERS = {
    "1": 1,
    "2": 2,
    "two": 2,
    "1.5": F(3, 2),
    "1,5": F(3, 2),
    "1 1/2": F(3, 2),
    "1½": F(3, 2),
    ".5": F(1, 2),
}
NUMBERS |= {"12": 12, "thirty": 30, "60": 60, "80": 80, "500": 500, "five hundred": 500, "2 dozen": 24}
NUMBERS |= {"two and a half": F(5, 2), "1,500": 1500, "1.500": 1500, "1 500": 1500, "1500": 1500, "1e3": 1000}
NUMBERS |= {
    "2 thousand": 2000,
    "2k": 2000,
    "1.2 million": 1_200_000,
    "half a million": 500_000,
    "3 lakh": 300_000,
}
# Wordings that change the amount, each with a factor by which the true amount could differ.
HEDGES = {
    "over {}": 50,
    "up to {}": F(1, 50),
    "{} or more": 50,
    "twice {}": 2,
    "{} per node": 50,
    "1 to {}": F(1, 2),
}
FRAMES = [
    "Its {noun} is {amount}.",
    "{noun}: {amount}",
    "It has a {noun} of {amount}.",
    "It has {amount} of {noun}.",
]


def verdict(noun, falcon, heron):
    passages = [TitledText(["Falcon"], [falcon]), TitledText(["Heron"], [heron])]
    found = compare(f"Which has the greater {noun}, Falcon or Heron?", passages)
    return found.answer if found.is_settled else None


def amount_of(noun, rng):
    """A random amount of `noun`: its wording, and its true size."""
    written = rng.choice(list(NUMBERS) if rng.random() < 0.5 else ["2", "12", "80", "500", "1,500"])
    number = NUMBERS[written]
    if noun == "users":
        words, size = written, number
    elif noun == "temperature":
        sign, unit = (
            rng.choice(["", "", "-", "−", "minus "]),
            rng.choice(["°C", "°F", "° F", "degrees Celsius", "K"]),
        )
        number *= -1 if sign else 1
        size = (number - 32) * F(5, 9) if "F" in unit else number - F("273.15") * (unit == "K")
        return f"{sign}{written} {unit}", size
    else:
        units = list(UNITS[noun].items())
        index = rng.randrange(len(units))
        words = f"{written}{rng.choice([' ', ' ', '']) if written[-1].isdigit() else ' '}"
        words, size = words + rng.choice(units[index][0].split("|")), number * units[index][1]
        if index and rng.random() < 0.25:
            spellings, smaller = units[index - 1]
            words += f"{rng.choice([' ', ', ', ' and '])}30 {rng.choice(spellings.split('|'))}"
            size += 30 * smaller
    if rng.random() < 0.15:
        hedge, factor = rng.choice(list(HEDGES.items()))
        return hedge.format(words), size * factor
    return words, size


@pytest.mark.parametrize("noun", [*UNITS, "temperature", "users"])
def test_no_verdict_is_wrong_and_many_are_given(noun):
    rng, settled = random.Random(noun), 0
    frames = ["It has {amount} {noun}.", "{noun}: {amount}"] if noun == "users" else FRAMES
    for _ in range(2_000):
        (one, size), (other, other_size) = amount_of(noun, rng), amount_of(noun, rng)
        texts = [rng.choice(frames).format(noun=noun, amount=words) for words in (one, other)]
        if answer := verdict(noun, *texts):
            assert (answer == "Falcon", answer == "Heron") == (size > other_size, size < other_size), texts
            settled += 1
    assert settled > 50


@pytest.mark.parametrize(
    ("noun", "falcon", "heron", "answer"),
    [
        ("temperature", "70 °F", "30 °C", "Heron"),
        ("temperature", "32 °F", "0 °C", None),
        ("temperature", "-5 °C", "-2 °C", "Heron"),
        ("area", "500 square metres", "2 square kilometres", "Heron"),
        ("area", "500 m2", "2 km2", "Heron"),
        ("timeout", "80 minutes", "1 hour 30 minutes", "Heron"),
        ("timeout", "80 minutes", "1h30min", "Heron"),
        ("timeout", "80 minutes", "an hour and a half", None),
        ("timeout", "one second", "500 ms by default", "Falcon"),
        ("timeout", "30", "5000", None),
        ("term", "30 days", "1 month", None),
        ("size", "500 kb", "2 mb", "Heron"),
        ("size", "500 KB", "2 mb", None),
        ("size", "1 GB", "1,010 MB", None),
        ("height", "5 feet 11 inches", "175 cm", "Falcon"),
        ("height", "about 100 m", "105 m", None),
        ("height", "3 furlongs", "2 furlongs", None),
        ("budget", "$2m", "$900", None),
        ("version", "1.10", "1.9", None),
        ("population", "1.2 million", "90,000", "Falcon"),
    ],
)
def test_a_comparison_is_settled_where_both_quantities_are_understood(noun, falcon, heron, answer):
    assert verdict(noun, f"Its {noun} is {falcon}.", f"Its {noun} is {heron}.") == answer
