"""Interrupting a stage and going on with it: the newest weights, Adam's moments, and the loop's state."""

import json
import signal
import threading
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NoReturn

from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from ...errors import UserError
from ...pipeline.migrations.runs import migrate_moments, migrate_weights
from .optimiser import Optimiser
from .weights import BLANK_CHECKSUM, is_whole, seal


def save(path: Path, optimiser: Optimiser, loop_state: dict[str, Any]) -> None:
    # Copied, because safetensors refuses tied weights.
    tensors = {
        f"network/{name}": w.to("cpu", copy=True) for name, w in optimiser.network.state_dict().items()
    }
    for index, moments in optimiser.adam.state_dict()["state"].items():
        tensors |= {f"adam/{index}/{name}": moment for name, moment in moments.items()}
    save_file(tensors, path, {"place": json.dumps(loop_state), **BLANK_CHECKSUM})
    seal(path)


def restore(path: Path, optimiser: Optimiser) -> dict[str, Any]:
    """Load a checkpoint into the network and Adam, and return the loop's state."""
    weights: dict[str, Tensor] = {}
    moments: dict[int, dict[str, Tensor]] = defaultdict(dict)
    try:
        if not is_whole(path):
            raise ValueError("its checksum has changed")
        with safe_open(path, "pt") as file:
            loop_state = json.loads(file.metadata()["place"])
            for key in file.keys():  # noqa: SIM118
                owner, _, name = key.partition("/")
                if owner == "network":
                    weights[name] = file.get_tensor(key).clone()
                else:
                    index, moment = name.split("/")
                    moments[int(index)][moment] = file.get_tensor(key).clone()
        network, adam = optimiser.network, optimiser.adam
        network.load_state_dict(migrate_weights(weights, network.state_dict()))
        state = migrate_moments(moments, weights, len(adam.param_groups[0]["params"]))
        adam.load_state_dict(adam.state_dict() | {"state": state})
    except (SafetensorError, ValueError, TypeError, KeyError, RuntimeError) as error:
        cause = str(error).splitlines()[0]
        raise UserError(f"{path} is damaged ({cause}). Delete it, and that stage starts again.") from error
    return loop_state


@contextmanager
def holding_signals() -> Iterator[list[int]]:
    """Collect Ctrl-C and SIGTERM in a list, so that the loop can save first. A second Ctrl-C acts at once."""
    received: list[int] = []

    def hold(number: int, _frame: object) -> None:
        if number == signal.SIGINT and number in received:
            raise KeyboardInterrupt
        received.append(number)

    is_main = threading.current_thread() is threading.main_thread()  # only it may handle signals
    earlier = {number: signal.signal(number, hold) for number in (signal.SIGINT, signal.SIGTERM) if is_main}
    try:
        yield received
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)


def exit_on_signal(number: int) -> NoReturn:
    raise KeyboardInterrupt if number == signal.SIGINT else SystemExit(128 + number)
