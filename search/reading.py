"""A few words of a quote, picked by a pretrained reader."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise
from math import log

from ..pipeline.annotate.sentences import Span
from ..pipeline.annotate.terms import terms
from ..pipeline.annotate.titles import key
from .query import Query
from .quoting import CitedSentence
from .system import SearchSystem
from .weights import Features

_ASKS_NUMBER = re.compile(
    r"\bhow (?:many|much|long|old|big|large|high|far)\b|(?:^|[.,] +)when\b|\b(?:what|which) (?:year|date)\b",
    re.IGNORECASE,
)
_NUMBER = re.compile(
    r"\d|\b(?:one|two|three|four|five|six|seven|eight|nine|ten|eleven|twelve|\w+teen|(?:twen|thir|for|fif)ty"
    r"|half|twice|hundred|thousand|million|billion)s?\b",
    re.IGNORECASE,
)


def lacks_number(question: str, text: str) -> bool:
    return bool(_ASKS_NUMBER.search(question)) and not _NUMBER.search(text)


def read(
    system: SearchSystem, query: Query, quote: Sequence[CitedSentence]
) -> Iterator[tuple[str, CitedSentence, Features]]:
    """Each answer with its sentence. A reader often names the bridge, so it also reads the last hop alone."""
    from ..model.readers import Prompt  # here, since it imports transformers

    routes = list(dict.fromkeys(cited.route for cited in quote))
    last = max(routes, key=lambda route: len(route.chain))
    bridge = set(terms(last.link.edge.words)) if last.link else set()
    readings = [list(quote), *[[cited for cited in quote if cited.route is last]] * bool(last.link)]
    contexts = [_context(reading) for reading in readings]
    replies = system.read([Prompt(query.text, *context) for context in contexts])
    for number, (reading, (_, spans), reply) in enumerate(zip(readings, contexts, replies, strict=True)):
        if not reply.span:
            continue
        source = reading[sum(start <= reply.span[0] for start, _ in spans) - 1]
        words = set(terms(reply.answer))
        is_bridge = bool(words) and 2 * len(words & bridge) >= len(words)
        features = {
            "bias": 1,
            "answerable": max(-8, min(8, reply.answerable)) / 4,
            "log_probability": max(-8, reply.log_probability) / 4,
            "last_alone": number > 0,
            "last_alone_answerable": (number > 0) * max(-8, min(8, reply.answerable)) / 4,
            "agreed": len(replies) > 1 and key(replies[0].answer) == key(replies[1].answer),
            "linked": bool(source.route.link),
            "is_bridge": is_bridge,
            "before_last": bool(last.link) and source.route is not last,
            "sentence": source.score,
            "quote_sentences": log(len(quote)),
            "answer_asked": len(words & query.weights.keys()) / max(len(words), 1),
            "lacks_number": lacks_number(query.text, reply.answer),
            "has_number": bool(_ASKS_NUMBER.search(query.text) and _NUMBER.search(reply.answer)),
            "answer_words": log(len(reply.answer.split())),
        }
        yield reply.answer, source, features


def _context(sentences: list[CitedSentence]) -> tuple[str, list[Span]]:
    """Each part after its passage's label, with where in the whole each sentence stands."""
    context, spans = "", []
    for before, cited in pairwise([None, *sentences]):
        assert cited
        context += (
            " " if before and before.route is cited.route else "\n" * bool(before) + cited.passage.prefix
        )
        spans.append((len(context), len(context := context + cited.sentence.plain)))
    return context, spans
