"""Baselines that need no training. Each takes a row of a shard and returns a prediction."""

from collections.abc import Callable

from ...pipeline.annotate.titles import mentions_title, short_title
from ...pipeline.row import Row
from ..prediction import Prediction, extracted
from ..questions import is_yes_no

_SENTENCES = 3
_MMR_RELEVANCE = 0.7  # MMR's λ: the weight of relevance, as against novelty


def lead3(row: Row) -> Prediction:
    return extracted(row, dict.fromkeys(range(min(_SENTENCES, len(row["sentences"]))), 1.0))


def first_of_paragraph(row: Row) -> Prediction:
    return extracted(row, {row["paragraphs"].index(paragraph): 1.0 for paragraph in set(row["paragraphs"])})


def question_lead(row: Row) -> Prediction:
    prediction = extracted(row, {0: 1.0})
    return prediction | {"answer": f"{row['question']}\n{prediction['answer']}"}


def mmr(row: Row) -> Prediction:
    """Maximal marginal relevance by tf-idf. Similarity is 0 unless the row stores the pair as neighbours."""
    redundancy = [0.0] * len(row["sentences"])
    chosen: dict[int, float] = {}
    while len(chosen) < min(_SENTENCES, len(redundancy)):
        scores = {
            sentence: _MMR_RELEVANCE * relevance - (1 - _MMR_RELEVANCE) * redundancy[sentence]
            for sentence, relevance in enumerate(row["relevance"])
            if sentence not in chosen
        }
        best = max(scores, key=scores.__getitem__)
        chosen[best] = scores[best]
        for neighbour, similarity in zip(row["neighbours"][best], row["similarities"][best], strict=True):
            redundancy[neighbour] = max(redundancy[neighbour], similarity)
    return extracted(row, chosen)


def oracle(row: Row) -> Prediction:
    """The sentences chosen for their ROUGE against the reference. This is a ceiling for extraction."""
    return extracted(row, dict.fromkeys(row["oracles"][0] if row["oracles"] else [], 1.0))


def tf_idf_facts(row: Row) -> Prediction:
    """Take as supporting facts the two sentences most similar to the question."""
    best = sorted(range(len(row["sentences"])), key=lambda sentence: -row["relevance"][sentence])[:2]
    return _with_guessed_answer(row, {sentence: row["relevance"][sentence] for sentence in best})


def title_link_facts(row: Row) -> Prediction:
    """Take the first sentence of each paragraph whose title is in the question, and follow titles one hop.

    If the question mentions no title, start from the sentence most similar to it.
    """

    def named_in(text: str) -> list[int]:
        return [
            row["paragraphs"].index(paragraph)
            for paragraph in dict.fromkeys(row["paragraphs"])
            if mentions_title(text, row["plain_titles"][paragraph])
        ]

    firsts = named_in(row["question"]) or [row["relevance"].index(max(row["relevance"]))]
    linked = [other for first in firsts for other in named_in(row["sentences"][first])]
    return _with_guessed_answer(row, dict.fromkeys([*firsts, *linked], 1.0))


def _with_guessed_answer(row: Row, facts: dict[int, float]) -> Prediction:
    """Answer "yes" to a yes-or-no question, and any other question with the title of the last fact."""
    title = short_title(row["plain_titles"][row["paragraphs"][list(facts)[-1]]])
    return extracted(row, facts) | {"answer": "yes" if is_yes_no(row["question"]) else title}


FACT_BASELINES: dict[str, Callable[[Row], Prediction]] = {
    "tf-idf-facts": tf_idf_facts,
    "title-links": title_link_facts,
}
BASELINES: dict[str, Callable[[Row], Prediction]] = {
    "lead3": lead3,
    "first-of-paragraph": first_of_paragraph,
    "question-lead": question_lead,
    "mmr": mmr,
    "oracle": oracle,
}
