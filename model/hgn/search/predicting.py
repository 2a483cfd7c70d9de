"""A search and its answer, in the form of a prediction."""

from math import exp
from typing import Any

from ....pipeline.example import Example, stable_hash
from ....pipeline.shards import YES_NO
from ...prediction import Prediction
from .answering import Answer, Cited, bridges, probability, search_features
from .chain import Found, Route
from .weights import WEIGHTS

_VIA = {
    "title": "“{words}” in hop {hop}, which is this document's title",
    "heading": "“{words}” in hop {hop}, which is this section's heading",
    "hyperlink": "“{words}” in hop {hop}, which is a link to here",
    "name": "“{words}” in hop {hop}, a rare name that this passage shares",
    "acronym": "“{words}” in hop {hop}, which stands here in its other form",
    "coreference": "“{words}” in hop {hop}, which this neighbouring passage also speaks of",
}
_BACKWARD = "“{words}” here, which refers to hop {hop}"


def via(route: Route) -> str:
    """What led to a passage, in words."""
    if not (link := route.link):
        return "the question, which names this document" if route.features["title_asked"] else "the question"
    form = _BACKWARD if link.is_backward else _VIA[link.edge.kind]
    return form.format(words=link.edge.words, hop=len(link.origin.chain))


def passages(found: Found) -> list[dict[str, Any]]:
    return [
        {"title": own.title, "source": own.source, "text": own.text}
        | ({"headings": own.headings} if own.headings else {})
        | ({"page": own.pages[0]} if own.pages[0] else {})
        for own in (route.passage for route in found.taken)
    ]


def prediction(found: Found, answer: Answer) -> Prediction:
    return {
        "id": f"{stable_hash(found.query.text, 'id'):016x}",
        "question": found.query.text,
        "answer": answer.text,
        "confidence": round(answer.confidence, 4),
        "evidence": [_evidence(cited) for cited in answer.evidence],
        "passages": passages(found),
    } | ({"reason": answer.reason} if answer.reason else {})


def _evidence(cited: Cited) -> dict[str, Any]:
    route, at = cited
    passage = route.passage
    return {
        "title": passage.title,
        "paragraph": passage.paragraphs[at],
        "sentence": passage.numbers[at],
        "text": cited.text,
        "score": round(1 / (1 + exp(-10 * route.relevance)), 4),
        "source": passage.source,
        "start": passage.starts[at],
        "end": passage.ends[at],
        **({"page": passage.pages[at]} if passage.pages[at] else {}),
        "hop": len(route.chain),
        "via": via(route),
    }


def as_example(found: Found) -> Example:
    """For a trained run, which reads each passage as a paragraph."""
    taken = [route.passage for route in found.taken]
    titles, texts = [own.title for own in taken], ["\n".join(own.sentences) for own in taken]
    return Example(id="", question=found.query.text, titles=titles, texts=texts, is_split=True)


def answer_of_run(found: Found, predicted: Prediction, gives_spans: bool) -> Answer:
    """A run gives no probability, so the confidence is the search's alone."""
    text, confidence = predicted["answer"], probability("found", search_features(found))
    if not text or confidence < WEIGHTS["thresholds"]["found"]:
        return Answer(confidence=confidence)
    facts = [Cited(found.taken[fact["paragraph"]], fact["sentence"]) for fact in predicted["evidence"]]
    source, reason = None, predicted.get("reason", "")
    if gives_spans and text not in YES_NO and not reason:
        every = [Cited(route, at) for route in found.taken for at in range(len(route.passage.sentences))]
        source = next((own for own in (*facts, *every) if text in own.text), None)
        if not source:  # it was read from a title, or across two sentences
            return Answer(confidence=0)
        facts.append(source)
    cited = {own for fact in facts for own in (*bridges(fact.route), fact)}
    evidence = sorted(cited, key=lambda own: (found.taken.index(own.route), own.sentence))
    offset = source.text.index(text) if source else 0
    return Answer(
        text=text, evidence=evidence, source=source, offset=offset, reason=reason, confidence=confidence
    )
