"""Training examples as flat, memory-mapped arrays. They are made from the shards once, and cached.

One file holds all values. An example's fields lie side by side there, so that reading it touches few pages.
"""

import json
import math
import mmap
import os
import shutil
import tempfile
from array import array
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ...errors import UserError
from ...pipeline.shards import checksum

Example = Mapping[str, Any]  # arrays by name, whose first axes may differ in length between examples

KEPT = 6  # sets of arrays that the cache holds; the least recently used are deleted
_PREFIX, _VALUES, _COUNTS, _SIZES, _FIELDS = "arrays-", "values", "counts.npy", "sizes.npy", "fields.json"


class Column(NamedTuple):
    """One field of several examples."""

    values: np.ndarray  # the examples' arrays, concatenated
    counts: np.ndarray  # the length of each example's array

    def starts(self) -> np.ndarray:
        return self.counts.cumsum() - self.counts

    def repeat_per_value(self, per_example: np.ndarray) -> np.ndarray:
        """Repeat each entry of `per_example` once for each of that example's values."""
        return per_example.repeat(self.counts)


Columns = dict[str, Column]


def stack(examples: Sequence[Example]) -> Columns:
    arrays = {name: [example[name] for example in examples] for name in examples[0]}
    return {
        name: Column(np.concatenate(parts), np.array(list(map(len, parts)))) for name, parts in arrays.items()
    }


def as_json(value: Any) -> np.ndarray:
    """Encode a value as JSON bytes, for an example that is rebuilt from its text in every epoch."""
    return np.frombuffer(json.dumps(value).encode(), np.uint8)


def from_json(column: Column) -> list[Any]:
    return [json.loads(text.tobytes()) for text in np.split(column.values, column.starts()[1:])]


def cache_folder() -> Path:
    return Path(os.environ.get("HOPGRAPH_CACHE") or Path.home() / ".cache" / "hopgraph")


class Arrays:
    """A cached set of encoded examples, opened for reading."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.sizes = folder, np.load(folder / _SIZES)  # [example, measure]
        self._fields = json.loads((folder / _FIELDS).read_text())  # each one's dtype, and its other axes
        self._counts = np.load(folder / _COUNTS)  # [example, field]
        self._widths = np.array(
            [np.dtype(dtype).itemsize * math.prod(axes) for dtype, axes in self._fields.values()]
        )
        self._starts = np.append(0, (self._counts @ self._widths).cumsum())  # in bytes
        with (folder / _VALUES).open("rb") as file:
            self._values = mmap.mmap(file.fileno(), self._starts[-1], access=mmap.ACCESS_READ)

    def __reduce__(self) -> tuple:
        """Pickle only the folder, so that a worker process maps the file for itself."""
        return Arrays, (self.folder,)

    def take(self, examples: np.ndarray) -> Columns:
        """Read the examples with these indexes."""
        counts = self._counts[examples].T.astype(int)  # [field, example]
        values, columns = memoryview(self._values), {}
        ends = self._starts[examples] + (counts * self._widths[:, None]).cumsum(axis=0)  # [field, example]
        bounds = pairwise([self._starts[examples].tolist(), *ends.tolist()])
        for (name, (dtype, axes)), lengths, (firsts, lasts) in zip(
            self._fields.items(), counts, bounds, strict=True
        ):
            data = bytearray().join(map(values.__getitem__, map(slice, firsts, lasts)))
            columns[name] = Column(np.frombuffer(data, dtype).reshape(lengths.sum(), *axes), lengths)
        self._values.madvise(mmap.MADV_DONTNEED)  # or this process would keep every page that it has read
        return columns


def cached_arrays(key: Any, examples: Iterable[Example]) -> Arrays:
    """Open the cached arrays for `key`. `examples` is consumed only if they have to be written first.

    `key` must cover everything that the examples depend on, except our source code, which is hashed here.
    """
    package = Path(__file__).parents[2]
    sources = sorted([*package.glob("model/**/*.py"), *package.glob("pipeline/annotate/*.py")])
    code = b"".join(path.read_bytes() for path in sources)
    folder = cache_folder() / (_PREFIX + checksum(code + json.dumps(key).encode())[:24])
    try:
        os.utime(folder)  # mark it as recently used
        return Arrays(folder)
    except (OSError, ValueError, EOFError):  # absent, or cut short
        shutil.rmtree(folder, ignore_errors=True)
    try:
        _write(folder, examples)
        return Arrays(folder)
    except OSError as error:
        raise UserError(
            f"The training arrays could not be written to {folder.parent} ({error}). Make room there, or "
            "set HOPGRAPH_CACHE to another folder."
        ) from error


def _write(folder: Path, examples: Iterable[Example]) -> None:
    """Evict old sets of arrays, write the new one in a temporary folder, and rename it into place."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    cached = sorted(folder.parent.glob(_PREFIX + "[0-9a-f]" * 24 + "*"), key=os.path.getmtime, reverse=True)
    for old in cached[KEPT - 1 :]:
        shutil.rmtree(old, ignore_errors=True)
    with tempfile.TemporaryDirectory(prefix=folder.name, dir=folder.parent) as temporary:
        written = Path(temporary, "written")
        written.mkdir()
        _write_examples(written, examples)
        with suppress(OSError):  # another run has written the same arrays meanwhile
            written.rename(folder)


def _write_examples(folder: Path, examples: Iterable[Example]) -> None:
    fields: dict[str, Any] = {}
    counts, sizes = array("i"), array("i")
    with (folder / _VALUES).open("wb") as file:
        for example in examples:
            fields = fields or {name: (field.dtype.name, field.shape[1:]) for name, field in example.items()}
            for name, (dtype, _) in fields.items():
                file.write(example[name].astype(dtype, casting="safe", copy=False).tobytes())
                counts.append(len(example[name]))
            sizes.extend(example["size"][0].tolist())
    np.save(folder / _COUNTS, np.reshape(counts, (-1, len(fields))))
    np.save(folder / _SIZES, np.reshape(sizes, (-1, *fields["size"][1])))
    (folder / _FIELDS).write_text(json.dumps(fields))
