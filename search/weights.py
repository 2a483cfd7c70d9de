"""The weights of the linear models that rank routes and estimate confidence. `make fit-search` fits them."""

import json
from math import exp
from pathlib import Path
from typing import Any

Features = dict[str, Any]  # numbers and truth values, by name

PATH = Path(__file__).with_name("weights.json")
WEIGHTS: dict[str, dict[str, float]] = json.loads(PATH.read_text())


def weighted_sum(scorer: str, features: Features) -> float:
    weights = WEIGHTS.get(scorer, {})
    return float(sum(weights.get(name, 0) * value for name, value in features.items()))


def probability(scorer: str, features: Features) -> float:
    return 1 / (1 + exp(-max(weighted_sum(scorer, features), -50)))
