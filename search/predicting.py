"""Converts a search's result and its answer into a `Prediction`."""

from itertools import accumulate
from typing import cast

from ..model.prediction import Evidence, Prediction, RetrievedPassage
from ..pipeline.example import Example, stable_hash
from ..pipeline.shards import YES_NO
from .answering import Answer, Form
from .chain import Route, SearchResult
from .choosing import passage_features
from .index.tables import Passage
from .quoting import CitedSentence, all_sentences, bridges
from .weights import probability

_VIA = {
    "title": "“{words}” in hop {hop}, which is this document's title",
    "heading": "“{words}” in hop {hop}, which is this section's heading",
    "hyperlink": "“{words}” in hop {hop}, which is a link to here",
    "name": "“{words}” in hop {hop}, a rare name that this passage shares",
}
_BACKWARD = "“{words}” here, which refers to hop {hop}"
# Copied from a run's prediction.
_RUN_FIELDS = ("decision", "decision_probability", "unsure", "quoted", "warning")


def via(route: Route) -> str:
    """What led to a passage, in words."""
    if not (link := route.link):
        if route.is_looked_up:
            return "the question, whose identifier this passage has"
        return "the question, which names this document" if route.features["title_asked"] else "the question"
    form = _BACKWARD if link.is_backward else _VIA[link.edge.kind]
    return form.format(words=link.edge.words, hop=len(link.origin.chain))


def passages(found: SearchResult) -> list[RetrievedPassage]:
    """The passages found, each scored by the probability that it holds part of the answer.

    A score is capped at the one before it, so that the scores never rise down the list.
    """
    scores = accumulate(
        (probability("passage", passage_features(found, route)) for route in found.taken), min
    )
    return [_passage(route.passage, score) for route, score in zip(found.taken, scores, strict=True)]


def _passage(passage: Passage, score: float) -> RetrievedPassage:
    shown = RetrievedPassage(
        title=passage.title, source=passage.source, text=passage.text, score=round(score, 4)
    )
    if passage.headings:
        shown["headings"] = passage.headings
    if page := passage.sentences[0].page:
        shown["page"] = page
    return shown


def retrieved(found: SearchResult) -> Prediction:
    """A prediction that has passages and no answer."""
    query = found.query
    shown = Prediction(id=f"{stable_hash(query.asked, 'id'):016x}", question=query.asked)
    if query.text != query.asked:
        shown["searched_for"] = query.text
    if query.absent:
        shown["reason"] = f"No document has {' or '.join(query.absent)}."
    return shown | {"passages": passages(found)}


def prediction(found: SearchResult, answer: Answer) -> Prediction:
    shown = retrieved(found)
    best = shown.pop("passages")  # they are long, so they are put back as the last field
    shown["answer"] = answer.text
    if answer.form:
        shown["form"] = answer.form
    if answer.confidence is not None:
        shown["confidence"] = round(answer.confidence, 4)
    if answer.reason:
        shown["reason"] = answer.reason
    shown |= answer.of_run | {"evidence": list(map(_evidence, answer.evidence))}
    return shown | {"runners_up": list(map(_evidence, answer.runners_up)), "passages": best}


def _evidence(cited: CitedSentence) -> Evidence:
    passage, sentence = cited.passage, cited.sentence
    evidence = Evidence(
        title=passage.title,
        paragraph=sentence.paragraph,
        sentence=sentence.number,
        text=sentence.text,
        score=round(cited.score, 4),
        source=passage.source,
        start=sentence.start,
        end=sentence.start + len(sentence.text),
        hop=len(cited.route.chain),
        via=via(cited.route),
    )
    if sentence.page:
        evidence["page"] = sentence.page
    if cited.is_marked:
        evidence["marked"] = True
    return evidence


def as_example(found: SearchResult) -> Example:
    """The question and the passages found, as input for a trained run. Each passage is one paragraph."""
    taken = [route.passage for route in found.taken]
    titles = [passage.title for passage in taken]
    texts = ["\n".join(passage.plain_sentences) for passage in taken]
    return Example(id="", question=found.query.text, titles=titles, texts=texts, is_split=True)


def answer_of_run(found: SearchResult, predicted: Prediction, gives_spans: bool) -> Answer:
    """Map a trained run's prediction for `as_example(found)` back to the sentences of the index.

    `gives_spans` says that the run extracts short answers, as HGN does, and does not generate text.
    """
    text, reason = predicted["answer"], predicted.get("reason", "")
    facts = [
        all_sentences(found.taken[fact["paragraph"]])[fact["sentence"]]._replace(score=fact["score"])
        for fact in predicted["evidence"]
    ]
    is_quote = text == "\n".join(fact["text"] for fact in predicted["evidence"])
    source = None
    if text and gives_spans and not (is_quote or reason or text in YES_NO):
        every = [cited for route in found.taken for cited in all_sentences(route)]
        source = next((fact for fact in (*facts, *every) if text in fact.sentence.plain), None)
        is_quote = not source  # a span from a title, or across two sentences, is replaced by a quote
    if not text:
        return Answer()
    if source:
        facts.append(source)
    bridge_sentences = [] if is_quote else [bridge for fact in facts for bridge in bridges(fact.route)]
    by_place = {fact.place: fact for fact in (*bridge_sentences, *facts)}
    evidence = sorted(by_place.values(), key=lambda fact: (found.taken.index(fact.route), fact.position))
    of_run = cast(Prediction, {name: value for name, value in predicted.items() if name in _RUN_FIELDS})
    if "citations" in predicted:
        places = [fact.place for fact in evidence]
        of_run["citations"] = [
            [places.index(facts[n].place) for n in cites] for cites in predicted["citations"]
        ]
    form: Form | None = "short" if gives_spans else None
    if is_quote:
        text, form, reason = "\n".join(fact.sentence.text for fact in evidence), "quote", ""
    return Answer(
        text=text,
        form=form,
        evidence=evidence,
        source=source,
        reason=reason,
        of_run=of_run,
        confidence=predicted.get("confidence"),
    )
