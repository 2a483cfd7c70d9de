"""Guards on output files: a command may overwrite only a file that the same kind of command wrote."""

import json
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from ..errors import UserError
from ..model.prediction import Evidence, Failure, Prediction, RetrievedPassage

_POLICY = (
    b"""<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">"""
)
_ANSWER_FIELDS = {"id", "question", "answer", "evidence"}
_EVIDENCE_FIELDS = {"title", "paragraph", "sentence", "text", "score"}


def refuse_replacing(
    output: str | Path, flag: str, inputs: Iterable[str | Path], is_ours: Callable[[Path], bool]
) -> None:
    """Raise if `output` is a folder, one of the inputs, or a non-empty file that `is_ours` rejects."""
    if not (path := Path(output)).exists():
        return
    if path.is_dir():
        raise UserError(f"{output} is a folder. Give {flag} a file's name.")
    if any(given.exists() and path.samefile(given) for given in map(Path, inputs)):
        raise UserError(f"{flag} would replace {output}, which is an input. Give it another path.")
    if path.is_file() and path.stat().st_size and not is_ours(path):
        raise UserError(
            f"{flag} would replace {output}, which this command did not write. Give it another path."
        )


def is_page(path: Path) -> bool:
    """Whether the file starts as templates/base.html does."""
    with path.open("rb") as file:
        start = file.read(400)
    return start.startswith(b'<!doctype html>\n<html lang="en">\n') and _POLICY in start


def is_answers(path: Path) -> bool:
    """Whether `answer` wrote the file: every line is a prediction or a failure.

    The predictions of `evaluate`, which have a `reference`, do not count.
    """

    def is_line(line: dict[str, Any]) -> bool:
        if "answer" not in line:
            return line.keys() >= Failure.__required_keys__ or line.keys() >= {"id", "question", "passages"}
        is_predicted = line.keys() >= _ANSWER_FIELDS and "reference" not in line
        return is_predicted and all(fact.keys() >= _EVIDENCE_FIELDS for fact in line["evidence"])

    try:
        with path.open("rb") as file:
            return all(is_line(json.loads(line)) for line in file)
    except (ValueError, TypeError, AttributeError):
        return False


def refuse_losing_fields(output: str | Path) -> None:
    """Raise if a user has added fields of their own to an existing file of predictions."""
    if not Path(output).is_file():
        return
    added = None
    with open(output, "rb") as file, suppress(ValueError, TypeError, AttributeError):  # a damaged file
        lines = (json.loads(line) for line in file if line.strip())
        added = next((name for line in lines for name in _added_fields(line)), None)
    if added is not None:
        raise UserError(
            f"--output would replace {output}, to which `{added}` has been added. Give it another path."
        )


def _added_fields(line: dict[str, Any]) -> Iterator[str]:
    form = Failure if line.keys() >= Failure.__required_keys__ else Prediction
    yield from line.keys() - form.__annotations__.keys()
    for name, kind in {"evidence": Evidence, "runners_up": Evidence, "passages": RetrievedPassage}.items():
        for item in line.get(name, ()):
            yield from item.keys() - kind.__annotations__.keys()


def is_evaluation(folder: Path) -> bool:
    """Whether `evaluate` has written to the folder before."""
    try:
        return json.loads((folder / "metrics.json").read_bytes()).keys() >= {"system", "split", "scored"}
    except (OSError, ValueError, AttributeError):
        return False


def refuse_foreign_files(folder: Path, names: Iterable[str]) -> None:
    """Raise if any of `names` is already in `folder`. Use this where the command has not written before."""
    for path in (folder / name for name in names):
        refuse_replacing(path, "--output", (), lambda _: False)
