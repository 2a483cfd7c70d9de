"""Asks a pretrained reader for a short answer from a quote."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence

from ..model.prompts import Prompt
from ..pipeline.annotate.sentences import Span
from ..pipeline.annotate.titles import phrase_key
from .quoting import CitedSentence
from .system import SearchSystem
from .weights import Features


def read(
    system: SearchSystem, question: str, quote: Sequence[CitedSentence]
) -> Iterator[tuple[str, CitedSentence, Features]]:
    """Yield each short answer with the sentence that contains it, and the features for its confidence.

    On a chain, a reader often answers with the bridge entity, so it also reads the last hop alone.
    """
    last = max((cited.route for cited in quote), key=lambda route: len(route.chain))
    readings = [quote, [cited for cited in quote if cited.route is last]] if last.link else [quote]
    prompts = [Prompt(question, *_context(reading)) for reading in readings]
    replies = system.read(prompts)
    for reading, prompt, reply in zip(readings, prompts, replies, strict=True):
        if reply.span:
            starts = [start for start, _ in prompt.sentences]
            source = reading[bisect_right(starts, reply.span[0]) - 1]
            features = {
                "bias": 1,
                "answerable": max(-8, min(8, reply.answerable)) / 4,
                "log_probability": max(-8, reply.log_probability) / 4,
                "agreed": len(replies) > 1 and phrase_key(replies[0].answer) == phrase_key(replies[1].answer),
                "sentence": source.score,
            }
            yield reply.answer, source, features


def _context(sentences: Sequence[CitedSentence]) -> tuple[str, list[Span]]:
    """The reader's text, with a labelled line for each hop, and the offsets of each sentence in it."""
    context, spans = "", []
    for position, cited in enumerate(sentences):
        if position == 0:
            context += cited.passage.prefix
        elif cited.route is sentences[position - 1].route:
            context += " "
        else:
            context += "\n" + cited.passage.prefix
        start = len(context)
        context += cited.sentence.plain
        spans.append((start, len(context)))
    return context, spans
