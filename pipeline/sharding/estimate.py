"""How long the Beam job will take, so that a user can stop it early and choose a --limit."""

from .staging import Staged

# Core-seconds for a million characters of documents, measured on AMD EPYC cores. Parsing is most of it.
_PARSED, _LEXICAL = 28, 3
_STARTING_SECONDS = 30
_SUGGESTED_LIMIT = 2_000  # more examples than a default abstractive run on a CPU trains on


def time_estimate(staged: Staged, coreference: str, workers: int | None) -> str:
    """The message that tells a user how long the job should take, and for a large one what --limit saves.

    `workers` is None where the runner chooses their number.
    """
    examples = sum(staged.chunks.values())
    core_seconds = sum(staged.characters.values()) / 1e6 * (_LEXICAL if coreference == "lexical" else _PARSED)

    def duration(share: float) -> str:
        return format_duration(_STARTING_SECONDS + share * core_seconds / (workers or 1))

    cores = "of one core's time" if workers is None else f"with {_counted(workers, 'worker')}"
    estimate = f"Expect {examples:,} examples to take about {duration(1)} {cores}."
    kept = staged.kept_by_limit(_SUGGESTED_LIMIT)
    if kept > examples / 2:
        return estimate
    limited = duration(kept / examples)
    return f"{estimate} --limit {_SUGGESTED_LIMIT} would keep {kept:,} of them, and take about {limited}."


def format_duration(seconds: float) -> str:
    """A duration as text, such as "4 minutes" or "2.4 hours"."""
    if seconds >= 90 * 60:
        return f"{seconds / 3_600:.1f} hours"
    return _counted(max(1, round(seconds / 60)), "minute")


def _counted(number: int, noun: str) -> str:
    return f"{number} {noun}s" if number > 1 else f"{number} {noun}"
