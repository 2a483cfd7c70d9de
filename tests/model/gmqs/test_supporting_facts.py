"""gmqs-ext on supporting facts, where only the graph can find the second hop."""

import json

import numpy as np
import pytest
from support import evaluate, hopgraph, rows_of
from support.multihop import question
from support.raw import quick_preprocess

from hopgraph.ablate import ablate
from hopgraph.answer import Answerer
from hopgraph.model.decoding.selection import select_facts
from hopgraph.model.graph.edges import adjacency
from hopgraph.model.systems import load_predictor
from hopgraph.model.training.run import Run
from hopgraph.report.run import NO_PATH_NOTE
from hopgraph.train import train


@pytest.fixture(scope="module")
def hotpot(tmp_path_factory):
    folder = tmp_path_factory.mktemp("facts")
    (folder / "raw").mkdir()
    for split, numbers in {"train": range(96), "dev": range(100, 124)}.items():
        (folder / f"raw/{split}.json").write_text(json.dumps(list(map(question, numbers))))
    quick_preprocess(dataset="hotpotqa", input=str(folder / "raw"), output=str(folder / "shards"))
    return folder / "shards"


@pytest.fixture(scope="module")
def runs(hotpot):
    paths = {module: hotpot.parent / module for module in ("rgat", "none")}
    for module, path in paths.items():
        train(
            model="gmqs-ext", data=[str(hotpot)], output=str(path), preset="tiny", epochs=10, multi_hop=module
        )
    return paths


def test_the_graph_finds_facts_that_no_sentence_gives_away(hotpot, runs, tmp_path):
    on, off = (evaluate(hotpot, tmp_path, "--run", run)[0]["sp_f1"] for run in runs.values())
    assert on > 95 > 85 > off


def test_a_path_is_shown_only_where_cutting_it_lowers_the_score(hotpot, runs):
    record = question(100)
    document = {title: "".join(sentences) for title, sentences in record["context"]}
    with_graph, without = (Answerer(run).explain(record["question"], document) for run in runs.values())
    assert any(with_graph.run.paths.values())
    for node, path in with_graph.run.paths.items():
        trace = with_graph.run.trace
        assert not path or trace.rescore(trace.edges_of(path))[node - 1] < trace.scores[node - 1]
    assert "Without this path it scores" in with_graph.text()
    for shown in (without.text(), without.page()):
        assert shown.count(NO_PATH_NOTE) == len(without.run.paths) > 0
    assert "<h2>The graph</h2>" in with_graph.page()
    assert "<h2>The graph</h2>" not in without.page()


def test_cutting_edges_scores_as_a_document_without_them_does(hotpot, runs):
    system, row = load_predictor(Run(str(runs["rgat"])), {}), rows_of(hotpot, "dev")[0]
    unlinked = row | {"neighbours": [[99] * len(nearest) for nearest in row["neighbours"]]}
    whole, bare = system.trace(row)[1], system.trace(unlinked)[1]
    joins_sentences = (whole.sources != whole.targets) & (whole.sources > 0) & (whole.targets > 0)
    rescored = whole.rescore((whole.relations == "semantic") & joins_sentences)
    assert rescored == pytest.approx(bare.scores, rel=2e-5)
    assert rescored != pytest.approx(whole.scores, rel=2e-4)


def test_title_edges_lead_from_the_question_to_the_song_and_on_to_its_band(hotpot):
    row = rows_of(hotpot, "dev")[0]
    linked = adjacency(row, len(row["sentences"]), ["title"])[0]
    song, city = sorted(row["support"], key=lambda index: "recorded" not in row["sentences"][index])
    assert np.flatnonzero(linked[0]).tolist() == [0, song + 1, song + 2]
    assert np.flatnonzero(linked[song + 1]).tolist() == sorted([0, song + 1, city, city + 1])


@pytest.mark.parametrize(
    ("chances", "chosen"), [([0.1, 0.9, 0.8, 0.2], [1, 2]), ([0.9, 0.1], [0]), ([0.6] * 3, [0, 1, 2])]
)
def test_facts_are_taken_while_the_expected_f1_rises(chances, chosen):
    assert select_facts(np.array(chances)) == chosen


def test_facts_need_their_labels_and_no_generator(hotpot, shards, tmp_path):
    for model, data in {"gmqs-ext": shards, "gmqs-abs": hotpot}.items():
        with pytest.raises(SystemExit, match="--supporting-facts needs"):
            hopgraph("train", "--model", model, "--data", data, "--output", tmp_path, "--supporting-facts")


def test_an_ablation_of_facts_is_scored_by_them(hotpot, tmp_path):
    flags = {"model": "gmqs-ext", "preset": "tiny", "max_steps": 2, "seeds": 1, "vary": "no-graph"}
    table = ablate(data=hotpot, output=tmp_path, **flags)
    metrics, _ = evaluate(hotpot, tmp_path / "dev", "--run", tmp_path / "seed-0/full")
    assert table.startswith("| | Support F1 |")
    assert f"| Full model | {metrics['sp_f1']:.2f} " in table
    assert table.endswith("leave out the spread between seeds.")


def test_own_records_with_titles_train_with_title_edges(shards, tmp_path):
    records = [question(number) | {"split": "dev" if number < 2 else "train"} for number in range(8)]
    (tmp_path / "a.json").write_text(json.dumps(records))
    own = quick_preprocess(
        dataset="custom", input=tmp_path / "a.json", output=tmp_path / "own", document_column="context"
    )
    for data, has_title in ((own.path, True), (shards, False)):
        train(
            model="gmqs-ext", data=data, output=tmp_path / "run", preset="tiny", max_steps=1, overwrite=True
        )
        assert ("title" in Run(str(tmp_path / "run")).description["settings"]["relations"]) == has_title
