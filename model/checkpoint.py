"""Everything needed to go on with a stage: the newest weights, Adam's moments, and the loop's place."""

import json
from collections import defaultdict
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from ..errors import UserError
from .optimiser import Optimiser


def save(path: Path, optimiser: Optimiser, place: dict[str, Any]) -> None:
    # Copied, because safetensors refuses tied weights.
    tensors = {
        f"network/{name}": w.to("cpu", copy=True) for name, w in optimiser.network.state_dict().items()
    }
    for index, moments in optimiser.adam.state_dict()["state"].items():
        tensors |= {f"adam/{index}/{name}": moment for name, moment in moments.items()}
    save_file(tensors, path, {"place": json.dumps(place)})


def restore(path: Path, optimiser: Optimiser) -> dict[str, Any]:
    """Gives the loop's place."""
    weights: dict[str, Tensor] = {}
    moments: dict[int, dict[str, Tensor]] = defaultdict(dict)
    try:
        with safe_open(path, "pt") as file:
            place = json.loads(file.metadata()["place"])
            for key in file.keys():  # noqa: SIM118
                owner, *index, name = key.split("/")
                (weights if owner == "network" else moments[int(*index)])[name] = file.get_tensor(key).clone()
    except SafetensorError as error:
        raise UserError(f"{path} is damaged ({error}). Delete it, and that stage starts again.") from error
    optimiser.network.load_state_dict(weights)
    optimiser.adam.load_state_dict(optimiser.adam.state_dict() | {"state": moments})
    return place
