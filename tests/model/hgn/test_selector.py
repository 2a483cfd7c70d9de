from dataclasses import replace

import numpy as np
import pytest
import torch
from support import CPU, rows_of

from hopgraph.errors import UserError
from hopgraph.model.data.arrays import stack
from hopgraph.model.graph.edge_types import node_text
from hopgraph.model.graph.edges import typed_edges
from hopgraph.model.hgn.node_features import NodeEncoder, node_texts
from hopgraph.model.hgn.selector import Selection, SelectorTask
from hopgraph.model.hgn.settings import paper, small


def selector(language_model, preset=paper, **changes):
    torch.manual_seed(0)
    return SelectorTask(replace(preset().selector, encoder=language_model, width=32, **changes), CPU)


def test_the_text_pairs_are_those_of_section_3_2():
    row = {"question": "Q", "sentences": ["S"], "paragraphs": [1], "plain_titles": ["O", "P"]}
    row |= {"entities": ["E"], "entity_paragraphs": [1]}
    assert node_texts(row, paper().selector) == ["Q", ("Q", "S"), "O", "P", ("P", "E")]
    assert node_texts(row, small().selector) == ["Q", ("Q", "P: S"), "O", "P"]


def test_cached_features_are_each_texts_own_first_token_and_are_computed_once(
    hotpot, language_model, tmp_path, monkeypatch
):
    monkeypatch.setenv("HOPGRAPH_CACHE", str(tmp_path))
    encoder, rows = selector(language_model).encoder, rows_of(hotpot)[:3]
    encoder.fill_cache(rows)
    texts = node_texts(rows[1], encoder.settings)
    alone = [encoder.model(**encoder.tokenizer([text], return_tensors="pt"))[0][0, 0] for text in texts]
    cached = encoder.cache.read(texts)
    assert cached.dtype == np.float16
    np.testing.assert_allclose(cached[:, :-1], torch.stack(alone).detach(), atol=0.03)

    encoded, encode = [], NodeEncoder.encode
    monkeypatch.setattr(
        NodeEncoder, "encode", lambda self, texts: encoded.append(texts) or encode(self, texts)
    )
    changed = rows[0] | {"question": "Another?"}
    selector(language_model).encoder.fill_cache([*rows, changed])
    assert encoded == [node_texts(changed, encoder.settings)]

    encoder.cache.path.write_bytes(b"damaged" * 100)
    with pytest.raises(UserError, match="Delete it"):
        encoder.fill_cache(rows)


def test_a_paragraph_starts_as_its_title_plus_its_sentences(hotpot, language_model):
    system, row = selector(language_model), rows_of(hotpot)[0]
    system.encoder.fill_cache([row])
    batch = system.batcher.training_batch(stack([system.batcher.encode(row)]))
    vectors, states = batch.vectors.float(), system.network.eval()._first_states(batch)
    # Node 14 is the paragraph whose sentences are nodes 3 and 4.
    torch.testing.assert_close(states[14], vectors[14] + vectors[3] + vectors[4], atol=1e-3, rtol=1e-3)
    torch.testing.assert_close(states[3], vectors[3], atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize("preset", [paper, small])
def test_batch_neighbours_and_labels_do_not_change_a_score(hotpot, language_model, preset):
    system, rows = selector(language_model, preset), rows_of(hotpot)[:4]
    together = list(system.select(rows))[1]
    (alone,) = system.select([rows[1] | {"support": [], "answer": []}])
    np.testing.assert_allclose(together.scores, alone.scores, atol=1e-6)


def test_edge_types_can_be_merged_or_dropped(hotpot, language_model):
    row, edges = rows_of(hotpot)[0], {}
    for choice in ("typed", "untyped", "none"):
        system = selector(language_model, edges=choice)
        system.encoder.fill_cache([row])
        edges[choice] = system.batcher.encode(row)["edges"].T
    assert set(edges["typed"][0]) == set(range(8))
    assert {(t, j, i) for t, i, j in edges["typed"].T} == {(t, i, j) for t, i, j in edges["typed"].T}
    assert set(edges["untyped"][0]) == {0}
    assert (edges["untyped"][1:] == edges["typed"][1:]).all()
    assert (edges["none"][1] == edges["none"][2]).all()


@pytest.mark.parametrize(("uses_search", "keeps_links"), [(False, True), (True, False)])
def test_no_edges_drops_the_link_features_only_in_a_run_with_a_search(
    hotpot, language_model, uses_search, keeps_links
):
    row, features = rows_of(hotpot)[0], {}
    for choice in ("typed", "none"):
        system = selector(language_model, small, edges=choice)
        system.batcher.uses_search = uses_search
        system.encoder.fill_cache([row])
        features[choice] = system.batcher.example(system.batcher.part(row, ()))["features"]
    assert np.array_equal(features["typed"], features["none"]) == keeps_links


def test_facts_are_those_above_the_threshold_and_at_least_two():
    selection = Selection(np.array([0.2, 0.9, 0.6, 0.7]), False)
    assert [selection.above(threshold) for threshold in (0.5, 0.95)] == [[1, 3, 2], [1, 3]]


def test_every_hop_gives_a_fact_and_only_the_chain_is_read():
    selection = Selection(np.array([0.9, 0.8, 0, 0.1, 0.2]), False, [[3, 4], [0, 1]])
    assert (selection.above(0.85), selection.above(0.85, given=[3])) == ([0, 4], [0, 3])
    assert (selection.to_read(2), selection.to_read(9)) == ([0, 4], [0, 4, 1, 3])


def test_the_subgraph_of_a_chain_has_its_own_texts_labels_and_edges(hotpot, language_model):
    row, batcher = rows_of(hotpot)[0], selector(language_model, small).batcher
    part = batcher.part(row, [row["paragraphs"][index] for index in row["support"]])
    assert [part.row["sentences"][index] for index in part.row["support"]] == [
        row["sentences"][index] for index in row["support"]
    ]
    assert [node_text(part.row, index) for index in range(len(part.nodes))] == [
        node_text(row, index) for index in part.nodes
    ]
    names = batcher.settings.edge_names
    inside = {(t, i, j) for t, i, j in typed_edges(row, names) if {i, j} <= set(part.nodes)}
    assert {(t, *part.nodes[[i, j]]) for t, i, j in part.edges} == inside

    # The band is the one entity that both paragraphs name, so every entity bridge leads to it.
    band = next(text for text in part.row["sentences"] if "recorded" in text).split()[-1].rstrip(".")
    bridges = [sorted(ends) for kind, *ends in part.edges if kind == names.index("entity-bridge")]
    assert {node_text(part.row, entity) for _, entity in bridges} == {band}
    first_entity = len(part.nodes) - len(part.row["entities"])
    assert all(
        part.row["paragraphs"][index - 1] != part.row["entity_paragraphs"][entity - first_entity]
        for index, entity in bridges
    )
