"""One run on MuSiQue-Full and a user's own records: chains of two to four hops, and declining."""

import json

import numpy as np
import pytest
from scipy.special import logit
from support import CPU, evaluate, read_json_lines, rows_of
from support.multihop import musique_question
from support.raw import quick_preprocess

from hopgraph.answer import Answerer
from hopgraph.model.data.splits import TrainingData
from hopgraph.model.hgn.chain.options import STOP, Options
from hopgraph.model.hgn.chain.ranker import ChainResult
from hopgraph.model.hgn.chain.shortlist import ShortlistTask
from hopgraph.model.hgn.settings import small
from hopgraph.pipeline.shards import SECOND_ID_SUFFIX, ShardFolder
from hopgraph.train import train


def write_json_lines(path, records):
    path.write_text("".join(f"{json.dumps(record)}\n" for record in records))
    return str(path)


def own_record(number):
    """A MuSiQue question as a user's own record. One in eight does not name its support."""
    record = musique_question(number)
    texts = [f"{paragraph['title']} {paragraph['paragraph_text'][3:]}" for paragraph in record["paragraphs"]]
    support = [
        text
        for text, paragraph in zip(texts, record["paragraphs"], strict=True)
        if paragraph["is_supporting"]
    ]
    fields = {"question": record["question"], "document": texts, "answer": record["answer"]}
    return fields | {
        "support": support if number % 8 else None,
        "split": "dev" if number % 3 == 0 else "train",
    }


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    """Shards of MuSiQue-Full, where each question has an unanswerable twin, and of a user's records."""
    raw = tmp_path_factory.mktemp("musique")
    for split, numbers in {"train": range(72), "dev": range(100, 112)}.items():
        records = [
            musique_question(n, 2 + n % 3, answerable)
            for n in numbers
            for answerable in (n % 2 == 0, n % 2 == 1)
        ]
        write_json_lines(raw / f"musique_full_v1.0_{split}.jsonl", records)
    musique = quick_preprocess(dataset="musique", input=str(raw), output=str(raw / "shards")).path
    custom = write_json_lines(tmp_path_factory.mktemp("own") / "own.jsonl", map(own_record, range(200, 212)))
    return musique, quick_preprocess(
        dataset="custom", input=custom, output=str(raw / "own"), fitted=musique
    ).path


@pytest.fixture(scope="module")
def run(folders, language_model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    train(
        model="hgn",
        data=list(folders),
        output=folder,
        selector_encoder=str(language_model),
        reader_encoder=str(language_model),
        ranker_epochs=1,
        reader_strategy="full",
        reader_learning_rate=1e-3,
        reader_epochs=8,
        reader_dropout=0.0,
        ranker_precision="fp32",
        selector_precision="fp32",
        reader_precision="fp32",
    )
    return folder


def test_it_learns_when_to_stop_and_when_to_decline(folders, run, tmp_path):
    metrics, predictions = evaluate(folders[0], tmp_path, "--run", run)
    assert {kind: scores["sp_em"] for kind, scores in metrics["by_type"].items()} == {
        f"{n} hops": 100 for n in (2, 3, 4)
    }
    assert (metrics["scored"], metrics["unanswerable"]["scored"]) == (12, 12)
    assert min(metrics["answer_f1"], metrics["unanswerable"]["declined"]) > 80
    assert metrics["group_support_sufficiency_f1"] > 60
    official = read_json_lines(tmp_path / "musique_predictions.jsonl")
    assert [line["id"] for line in official] == [
        f"{2 + n % 3}hop__{n}" for n in range(100, 112) for _ in range(2)
    ]
    assert [line["predicted_answerable"] for line in official] == [
        bool(line["answer"]) for line in predictions
    ]


def test_a_declined_question_is_explained_as_one(run):
    record = musique_question(300, answerable=False)
    texts = {paragraph["title"]: paragraph["paragraph_text"] for paragraph in record["paragraphs"]}
    explanation = Answerer(run).explain(record["question"], texts)
    assert explanation.prediction["answer"] == ""
    assert "The documents do not say." in explanation.text()
    assert "do not say" in explanation.page()


def test_own_records_are_scored_by_their_facts_for_hgn_and_by_rouge_otherwise(folders, run, tmp_path):
    facts, _ = evaluate(folders[1], tmp_path / "hgn", "--run", run, "--split", "dev")
    rouge, _ = evaluate(folders[1], tmp_path / "lead", "--baseline", "lead3", "--split", "dev")
    assert "sp_f1" in facts
    assert "rouge1" in rouge
    assert ShardFolder(folders[1]).labels == ["answer", "support"]
    alone = TrainingData.read([ShardFolder(folders[1])], 9, "support")
    assert (len(list(alone.rows())), len(alone.left_out), len(alone.dev_rows)) == (6, 2, 4)


def test_twins_are_held_out_together_and_only_a_reader_that_declines_sees_the_unanswerable(folders):
    data, plain = (
        TrainingData.read([ShardFolder(folders[0])], 99, "support", keeps) for keeps in (True, False)
    )
    held_out = [row["id"].removesuffix(SECOND_ID_SUFFIX) for row in data.dev_rows]
    assert (len(held_out), len(set(held_out)), len(list(data.rows()))) == (18, 9, 126)
    assert [row["answerable"] for row in plain.rows()] == [True] * 63


def test_the_ranker_is_shown_the_bridge_and_one_hop_sees_nothing_of_the_chain(folders):
    row = rows_of(folders[0])[0]
    chained, alone = Options(row, follows_edges=True), Options(row, follows_edges=False)
    song, band = sorted(
        chained.correct([]), key=lambda option: row["plain_titles"][option] not in row["question"]
    )
    titles = [row["plain_titles"][option] for option in (song, band)]
    assert chained.text_pair([song], band)[0] == "{} {}: It was by {}.".format(row["question"], *titles)
    assert alone.text_pair([song], band)[0] == row["question"]
    assert STOP not in chained.available([])
    assert chained.correct([song]) == [band]
    assert chained.correct([song, band]) == [STOP]

    other = next(option for option in chained.available([]) if option not in (song, band))
    for options, is_equal in ((chained, False), (alone, True)):
        after_song, after_other = (
            options.features([option])[options.available([option]).index(band)] for option in (song, other)
        )
        assert np.array_equal(after_song, after_other) == is_equal


def test_a_paragraph_that_is_taken_later_is_no_rival():
    hops = [
        {0: 0.5, 1: 0.4, 2: 0.09, 3: 0.01},
        {1: 0.6, 2: 0.05, 3: 0.3, STOP: 0.05},
        {2: 0.1, 3: 0.1, STOP: 0.8},
    ]
    found = ChainResult.of(hops)
    assert found.chain == [0, 1]
    assert found.odds == pytest.approx({0: logit(0.9), 1: logit(0.6), 2: logit(0.1), 3: logit(0.3)})
    assert (found.with_rivals([0, 1], 1), found.with_rivals([2], 2)) == ([0, 1, 3], [2, 0, 1])
    assert found.in_order([3, 1, 0]) == [0, 1, 3]


def test_the_shortlists_dev_score_is_of_the_rows_that_it_is_given(folders):
    task, rows = ShortlistTask(small().ranker, CPU), [row for row in rows_of(folders[0]) if row["support"]]
    first, second = (task.dev_score([row]) for row in rows[:2])
    assert first != second
    assert task.dev_score(rows[:2]) == pytest.approx((first * second) ** 0.5, rel=1e-4)
