"""The few fitted numbers that rank routes and judge answers. `make fit-search` makes weights.json."""

import json
from math import exp
from pathlib import Path
from typing import Any

Features = dict[str, Any]  # numbers and truth values, by name

PATH = Path(__file__).with_name("weights.json")
WEIGHTS: dict[str, dict[str, float]] = json.loads(PATH.read_text())


def weighed(scorer: str, features: Features) -> float:
    weights = WEIGHTS.get(scorer, {})
    return float(sum(weights.get(name, 0) * value for name, value in features.items()))


def probability(scorer: str, features: Features) -> float:
    return 1 / (1 + exp(-max(weighed(scorer, features), -50)))
