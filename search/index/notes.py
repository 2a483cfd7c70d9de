"""Lines that tell a user what was left out."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

_NAMED = 10  # the most files that one line names


def left_out_lines(whole: Iterable[tuple[str, str]], parts: Mapping[str, Sequence[str]]) -> list[str]:
    """Describe what was not indexed, a line for each omitted document and for each cause of omitted text.

    `whole` pairs each omitted document with the cause. `parts` lists what was left out of each other
    document.
    """
    by_cause = defaultdict(list)
    for source, causes in parts.items():
        for cause in causes:
            by_cause[cause].append(source)
    lines = [f"Left out {name}: {cause}." for name, cause in whole]
    return lines + [f"Left out of {name_a_few(sources)}: {cause}." for cause, sources in by_cause.items()]


def name_a_few(names: Sequence[str]) -> str:
    """List the first few names, and count the rest."""
    more = f" and {len(names) - _NAMED:,} more" if len(names) > _NAMED else ""
    return ", ".join(names[:_NAMED]) + more
