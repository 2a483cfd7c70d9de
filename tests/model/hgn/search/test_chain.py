"""The search, with its real pretrained models."""

import pytest
from document_support import HANDBOOK

from hopgraph.model.hgn.search.answering import best_answer, bridges
from hopgraph.model.hgn.search.chain import ChainSearch
from hopgraph.model.hgn.search.query import follow_up
from hopgraph.model.hgn.search.readers import Reply
from hopgraph.pipeline.index.in_memory import rows_of_paths
from hopgraph.pipeline.index.passages import file_row

QUESTION = "Which team maintains the service that turns invoices into PDF files?"
BRIDGE = "Invoices are turned into PDF files by Quillpress."


@pytest.fixture
def system(handbook):
    return handbook._search


def route_to(source, found):
    return next((own for own in found.taken if own.passage.source == source), None)


def test_without_the_bridge_sentence_the_second_hop_goes(system):
    rows, _ = rows_of_paths([str(HANDBOOK)])
    found = system.find(QUESTION, system.index_of(rows))
    assert found.taken[1] is route_to("services/quillpress.md", found)
    assert [cited.text for cited in bridges(found.taken[1])] == [BRIDGE]

    text = (HANDBOOK / "billing.md").read_text().replace(BRIDGE, "")
    rows = [file_row("billing.md", text.encode()) if own["source"] == "billing.md" else own for own in rows]
    route = route_to("services/quillpress.md", system.find(QUESTION, system.index_of(rows)))
    assert route is None or route.link is None


def test_without_edges_every_passage_comes_from_the_question(system, handbook):
    search = ChainSearch(handbook._index, system.embedder, system.cross_encoder, edges=())
    assert [route.link for route in search.search(QUESTION).taken] == [None] * 5


def test_copies_of_a_passage_are_taken_once(handbook):
    passages = handbook.retrieve("What boils?", ["The kettle boils.", "The kettle boils.", "Rain fell."])
    assert [own["text"] for own in passages] == ["The kettle boils.", "Rain fell."]


def test_what_was_found_gives_way_to_the_bridge():
    asked = follow_up("When did the director of Heat die?", {"director", "heat"}, "Michael Mann")
    assert asked == "When did the Michael Mann of die?"


def test_an_answer_echoed_from_a_bridge_is_cited_where_it_first_stands(handbook, system):
    class Echoing:
        """It finds the word in every passage, and is surest of the linked one."""

        def read(self, prompts):
            return [self.reply(own.context, own.sentences[0][0], own.sentences[-1][1]) for own in prompts]

        def reply(self, context, start, end):
            if (at := context.find("Quillpress", start, end)) < 0:
                return Reply("", None, 0, 0)
            return Reply("Quillpress", (at, at + 10), 0, 8 if "port 8443" in context else 0)

    answer = best_answer(system.find(QUESTION, handbook._index), Echoing())
    assert [cited.text for cited in answer.evidence] == [BRIDGE]
