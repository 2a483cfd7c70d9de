"""Lines that tell a user what was left out."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

_NAMED = 10  # files in one line


def left_out_lines(whole: Iterable[tuple[str, str]], parts: Mapping[str, Sequence[str]]) -> list[str]:
    """`whole` are documents with their causes, and `parts` has what each other document lost."""
    by_cause = defaultdict(list)
    for source, causes in parts.items():
        for cause in causes:
            by_cause[cause].append(source)
    lines = [f"Left out {name}: {cause}." for name, cause in whole]
    return lines + [f"Left out of {some(sources)}: {cause}." for cause, sources in by_cause.items()]


def some(names: Sequence[str]) -> str:
    more = f" and {len(names) - _NAMED:,} more" if len(names) > _NAMED else ""
    return ", ".join(names[:_NAMED]) + more
