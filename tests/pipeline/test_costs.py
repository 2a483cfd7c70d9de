"""Documents that could take quadratic time or space. The tests count work, and do not time it."""

import pytest

from hopgraph.model.graph.edges import adjacency
from hopgraph.pipeline.annotate.coreference import load_resolver
from hopgraph.pipeline.annotate.hierarchy import build_hierarchy
from hopgraph.pipeline.annotate.tokens import split_example
from hopgraph.pipeline.example import Rejected
from hopgraph.pipeline.user_input import example_of


@pytest.fixture(scope="module")
def resolve():
    return load_resolver("rules")


def test_a_long_chain_of_pronouns_stays_whole_and_costs_in_proportion(resolve, monkeypatch):
    rules, pairs = resolve.annotator.rules_analyzer, []
    is_pair = rules.is_potential_anaphoric_pair
    monkeypatch.setattr(
        rules, "is_potential_anaphoric_pair", lambda *a, **k: pairs.append(1) or is_pair(*a, **k)
    )
    costs = []
    for length in (250, 750):
        ((clusters, _),) = resolve([["Why?", "The dog ran.", *["It sat."] * length]])
        assert [len(cluster) for cluster in clusters] == [length + 1]
        costs.append(len(pairs) - sum(costs))
    assert costs[1] < 5 * costs[0]  # three times the length; quadratic growth would give 9


def test_a_very_long_sentence_leaves_the_other_clusters_intact(resolve):
    endless = "The dog saw the cat" + " and the cat" * 299 + " and it ran."
    ((clusters, _),) = resolve([["Why?", "Mary came.", "She sat.", endless]])
    assert [[mention.node for mention in cluster] for cluster in clusters] == [[1, 2]]


def test_a_long_documents_cliques_keep_their_nearest_edges():
    (linked,) = adjacency({"topics": [0] * 2_001}, 2_000, ["topical"])
    assert linked[0].all()
    assert (linked == linked.T).all()
    assert linked[1_000].nonzero()[0].tolist() == [0, *range(936, 1_065)]
    assert adjacency({"topics": [0] * 257}, 256, ["topical"]).all()


def test_a_title_that_every_paragraph_has_and_mentions_gets_few_links():
    document = split_example(example_of("Why?", [("Tea", "Tea is hot.\n\n" * 500)]))
    assert max(map(len, build_hierarchy(document, [])["edge_sources"])) <= 32 * 500


def test_too_many_paragraphs_are_refused():
    with pytest.raises(Rejected, match="60,001 paragraphs; the limit is 2,000"):
        split_example(example_of("Why?", [("", "So.\n\n" + "-\n\n" * 60_000)]))
