"""How far a quote extends beyond its passage. These tests need no pretrained model."""

from types import SimpleNamespace

import numpy as np
import pytest
from support.indexes import Lengths, index_of

from hopgraph.search.chain import Route
from hopgraph.search.index.tables import join_sentences
from hopgraph.search.query import Query
from hopgraph.search.quoting import quote

PLANS = "| Plan | Price |\n|---|---|\n| Solo | $5 |\n| Team | $40 |\n| Firm | $90 |"


def paragraph(word, words):
    return f"{word.title()} " + f"{word} " * (words - 2) + "ends."


def quoted(text, opening, question="Why?", stop_at=""):
    """Return the quote for the passage that contains `opening`, and that passage's own text.

    The stand-in ranker prefers sentences with the question's words.
    """
    index = index_of({"a.md": text})
    query, passages = Query(question, index, Lengths()), list(map(index.passage, range(len(index))))
    ranker = SimpleNamespace(score=lambda pairs: np.array([len(query.found_in(text)) for _, text in pairs]))
    route, other = (
        Route(next(passage for passage in passages if words in passage.text), question, None)
        for words in (opening, stop_at or opening)
    )
    cited = quote(ranker, query, route, [other.passage.id])
    return join_sentences([one.sentence for one in cited]), route.passage.text


def test_it_goes_on_to_the_end_of_a_section_that_it_opens_and_no_further():
    section = f"{paragraph('one', 95)}\n\n{paragraph('two', 95)}"
    text, passage = quoted(f"# A\n\n## B\n\n{section}\n\n## C\n\nOther words.", "One")
    assert (text, passage) == (section, paragraph("one", 95))


def test_it_ends_between_paragraphs_within_250_words():
    paragraphs = [paragraph(word, 95) for word in ("one", "two", "three")]
    assert quoted("\n\n".join(paragraphs), "One")[0] == "\n\n".join(paragraphs[:2])


def test_it_does_not_go_on_into_prose_from_the_middle_of_a_section():
    paragraphs = [paragraph(word, 95) for word in ("one", "two", "three", "four")]
    text, passage = quoted("\n\n".join(paragraphs), "Three")
    assert text == passage == paragraphs[2]


def test_it_takes_in_the_start_of_its_section_if_all_of_that_fits():
    section = f"{paragraph('one', 95)}\n\n{paragraph('two', 95)}"
    assert quoted(f"# A\n\nOther words.\n\n## B\n\n{section}", "Two") == (section, paragraph("two", 95))
    assert quoted(section, "Two", stop_at="One")[0] == paragraph("two", 95)


def test_it_stops_at_a_passage_that_is_quoted_too():
    text, passage = quoted(f"{paragraph('one', 95)}\n\n{paragraph('two', 95)}", "One", stop_at="Two")
    assert text == passage


def test_a_list_is_quoted_to_its_end():
    items = "\n".join(f"- {paragraph(f'item{number}', 30)}" for number in range(6))
    before, after = (paragraph(word, 40) for word in ("before", "after"))
    text, passage = quoted(
        f"{paragraph('one', 99)}\n\n{before}\n\nPack these:\n\n{items}\n\n{after}", "Pack these:"
    )
    assert "Item5" not in passage
    assert text.endswith(f"Pack these:\n\n{items}")


def test_it_does_not_go_on_to_an_introduction_without_its_listing():
    listing = "\n".join(["make all"] * 45)
    first = paragraph("one", 95) + " " + paragraph("more", 50)
    text, _ = quoted(f"{first}\n\n{paragraph('two', 30)}\n\nThen run:\n\n```\n{listing}\n```", "One")
    assert text.endswith("two ends.")


@pytest.mark.parametrize(
    ("question", "plans"),
    [
        ("What is the price of the Team plan?", ["Team"]),
        ("What do Solo and Firm cost?", ["Solo", "Firm"]),
        ("Which plans are there?", ["Solo", "Team", "Firm"]),
    ],
)
def test_a_table_gives_the_rows_that_match(question, plans):
    text, _ = quoted(PLANS, "Solo", question)
    assert [plan for plan in ("Solo", "Team", "Firm") if plan in text] == plans
