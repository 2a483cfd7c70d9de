"""How long the Beam job will take, so that a user can stop it early and choose a --limit."""

from .staging import Staged

# Core-seconds for a million characters of documents, measured on AMD EPYC cores. Parsing is most of it.
_PARSED, _LEXICAL = 60, 5
_STARTING_SECONDS = 30
_LIMIT = 2_000  # more than a default run on a CPU can train a writer on


def time_estimate(staged: Staged, coreference: str, workers: int | None) -> str:
    """`workers` is None where the runner chooses their number."""
    examples = sum(staged.chunks.values())
    core_seconds = sum(staged.characters.values()) / 1e6 * (_LEXICAL if coreference == "lexical" else _PARSED)

    def duration(share: float) -> str:
        return in_words(_STARTING_SECONDS + share * core_seconds / (workers or 1))

    cores = "of one core's time" if workers is None else f"with {workers} worker{'s' * (workers > 1)}"
    estimate = f"Expect {examples:,} examples to take about {duration(1)} {cores}."
    if (kept := staged.kept_by_limit(_LIMIT)) > examples / 2:
        return estimate
    limited = duration(kept / examples)
    return f"{estimate} --limit {_LIMIT} would keep {kept:,} of them, and take about {limited}."


def in_words(seconds: float) -> str:
    if seconds >= 90 * 60:
        return f"{seconds / 3_600:.1f} hours"
    minutes = max(1, round(seconds / 60))
    return f"{minutes} minute{'s' * (minutes > 1)}"
