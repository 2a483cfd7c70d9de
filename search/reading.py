"""A few words of a quote, picked by a pretrained reader."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

from ..model.prompts import Prompt
from ..pipeline.annotate.sentences import Span
from ..pipeline.annotate.titles import key
from .quoting import CitedSentence
from .system import SearchSystem
from .weights import Features


def read(
    system: SearchSystem, question: str, quote: Sequence[CitedSentence]
) -> Iterator[tuple[str, CitedSentence, Features]]:
    """Each answer with its sentence. A reader often names the bridge, so it also reads the last hop alone."""
    last = max((cited.route for cited in quote), key=lambda route: len(route.chain))
    readings = [quote, [cited for cited in quote if cited.route is last]] if last.link else [quote]
    prompts = [Prompt(question, *_context(reading)) for reading in readings]
    replies = system.read(prompts)
    for reading, prompt, reply in zip(readings, prompts, replies, strict=True):
        if reply.span:
            source = reading[sum(start <= reply.span[0] for start, _ in prompt.sentences) - 1]
            features = {
                "bias": 1,
                "answerable": max(-8, min(8, reply.answerable)) / 4,
                "log_probability": max(-8, reply.log_probability) / 4,
                "agreed": len(replies) > 1 and key(replies[0].answer) == key(replies[1].answer),
                "sentence": source.score,
            }
            yield reply.answer, source, features


def _context(sentences: Sequence[CitedSentence]) -> tuple[str, list[Span]]:
    """Each part after its passage's label, with where in the whole each sentence stands."""
    context, spans = "", []
    for before, cited in pairwise([None, *sentences]):
        assert cited
        context += (
            " " if before and before.route is cited.route else "\n" * bool(before) + cited.passage.prefix
        )
        spans.append((len(context), len(context := context + cited.sentence.plain)))
    return context, spans
