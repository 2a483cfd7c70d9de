"""The whole pipeline, through Beam."""

import json
import re
import shutil

import pytest
from support import SAMPLE, read_json_lines, rows_of, vocabulary_of
from support.raw import quick_preprocess, write_wikihow

from hopgraph.errors import UserError
from hopgraph.model.data.splits import TrainingData
from hopgraph.pipeline.launch import preprocess
from hopgraph.pipeline.sharding import beam_graph, staging
from hopgraph.pipeline.shards import ShardFolder, read_rows
from hopgraph.report.statistics import describe_counts

TEXT = " Rinse the beans. Soak them overnight.\n, Boil the beans in a pan."


def run(input, output, **options):
    """Preprocesses WikiHow input on threads in this process, which start faster than worker processes."""
    options = {"coreference": "lexical", "workers": 1} | options
    flags = ["--direct_running_mode=multi_threading"]
    return preprocess(dataset="wikihow", input=str(input), output=str(output), beam_flags=flags, **options)


def articles(path, count):
    return write_wikihow(path, [("Soak the beans.", f"How to Cook {n} Beans", TEXT) for n in range(count)])


def test_the_manifest_describes_the_folder(shards):
    manifest = json.loads((shards / "manifest.json").read_text())
    assert manifest["format_version"] == 4
    assert manifest["counts"] == {"read": 28, "written": 28, "rejected": 0, "skipped": 0}
    assert {"apache-beam", "nltk", "gensim"} <= set(manifest["libraries"])
    assert {s["path"]: s["size"] for s in manifest["shards"]} == {
        str(path.relative_to(shards)): path.stat().st_size for path in shards.glob("*/*.parquet")
    }
    names = {path.name for path in shards.iterdir()}
    assert names == {"train", "dev", "test", "fitted", "manifest.json", "rejects.jsonl"}


def test_a_row(shards):
    row = rows_of(shards)[0]
    assert row["question"] == "How to Brew Green Tea"
    assert row["paragraphs"] == [0, 0, 1, 1, 2, 2]
    assert row["answer"] == [
        "Heat the water.",
        "Steep the leaves for two minutes.",
        "Strain the tea into a cup.",
    ]
    assert [vocabulary_of(shards).words[word] for word in row["word_ids"][4]] == ["a", "timer", "helps", "."]
    assert set(row["oracles"][0]) <= {0, 2, 4}
    assert [0, 5] in [[mention["node"] for mention in cluster] for cluster in row["clusters"]]  # tea


def test_only_the_training_split_is_fitted_on(shards):
    words = vocabulary_of(shards).words
    assert "kettle" in words
    assert "potato" not in words  # dev
    assert "pasta" not in words  # test


def test_one_worker_writes_the_same_bytes_as_two(shards, tmp_path):
    assert run(SAMPLE, tmp_path).manifest == ShardFolder(str(shards)).manifest


def test_every_record_is_accounted_for(tmp_path, monkeypatch):
    resolve = beam_graph.load_resolver("lexical")

    def fail_on_one(examples, with_terms):
        return 1 / 0 if any("Crash" in nodes[0] for nodes in examples) else resolve(examples)

    monkeypatch.setattr(beam_graph, "load_resolver", lambda mode: fail_on_one)
    rows = [
        ("Go.", "Good", TEXT),
        ("Go.", "Empty", ""),
        (TEXT, "Long", TEXT),
        ("Go.", "Huge", "Go. " * 2_001),
    ]
    write_wikihow(tmp_path / "a.csv", [*rows, ("Go.", "Crash", TEXT), ("Go.", "Fine", TEXT)])
    (tmp_path / "all_test.txt").write_text("")
    folder = run(tmp_path / "a.csv", tmp_path / "out")
    assert folder.manifest["counts"] == {"read": 6, "written": 2, "rejected": 3, "skipped": 1}
    assert [row["id"] for row in rows_of(tmp_path / "out")] == ["Good", "Fine"]
    assert [
        (r["source"], r["position"], r["reason"]) for r in read_json_lines(tmp_path / "out/rejects.jsonl")
    ] == [
        (str(tmp_path / "a.csv"), "line 4", "empty_document"),
        (str(tmp_path / "a.csv"), "line 8", "too_long"),
        (str(tmp_path / "a.csv"), "line 9", "annotator_failed"),
    ]


def test_chunks_become_shards_and_a_limit_ignores_the_inputs_order(tmp_path, monkeypatch):
    monkeypatch.setattr(staging, "CHUNK_SIZE", 3)
    rows = [("Soak the beans.", f"How to Cook {n} Beans", TEXT) for n in range(100)]
    forward = run(write_wikihow(tmp_path / "a.csv", rows), tmp_path / "a", limit=4)
    run(write_wikihow(tmp_path / "b.csv", rows[::-1]), tmp_path / "b", limit=4)
    assert forward.manifest["counts"] == {"read": 100, "written": 12, "rejected": 0, "skipped": 88}
    assert [shard.rows for shard in forward.shards("train")] == [3, 1]
    assert rows_of(tmp_path / "a") == rows_of(tmp_path / "b")[::-1]


def test_input_with_no_training_record_needs_fitted(run_folder_or_shards, tmp_path):
    articles(tmp_path / "a.csv", 1)
    (tmp_path / "all_test.txt").write_text("HowtoCook0Beans\n")
    with pytest.raises(UserError, match="--fitted"):
        run(tmp_path / "a.csv", tmp_path / "out")
    folder = run(tmp_path / "a.csv", tmp_path / "out", fitted=str(run_folder_or_shards))
    assert len(rows_of(tmp_path / "out", "test")) == 1
    assert folder.fitted_files()["lda.npy"] == (run_folder_or_shards / "fitted/lda.npy").read_bytes()


@pytest.fixture(params=["run", "shards"])
def run_folder_or_shards(request):
    return request.getfixturevalue(request.param)


def test_nothing_is_overwritten_unasked(shards, tmp_path):
    out = shutil.copytree(shards, tmp_path / "out")
    mine = [
        out / name
        for name in ("notes.txt", "train/2024-my.parquet", "dev/00007.parquet", "unfinished/todo.txt")
    ]
    for path in mine:
        path.parent.mkdir(exist_ok=True)
        path.write_text("mine")
    source = articles(tmp_path / "a.csv", 1)
    with pytest.raises(UserError, match="--overwrite"):
        run(source, out)
    with pytest.raises(UserError, match="not shards"):
        run(source, tmp_path, overwrite=True)
    with pytest.raises(UserError, match="None of the 1 records"):
        run(write_wikihow(tmp_path / "bad.csv", [("", "", "?")]), out, overwrite=True)
    assert rows_of(out) == rows_of(shards)

    run(source, out, overwrite=True)
    assert len(set(out.glob("*/*.parquet")) - set(mine)) == 1
    assert {path.read_text() for path in mine} == {"mine"}


def test_a_document_in_train_and_in_test_is_warned_of(tmp_path):
    rows = [("Go.", "A", TEXT), ("Go.", "B", TEXT.upper()), ("Go.", "C", "Another text that is long enough.")]
    (tmp_path / "all_test.txt").write_text("B\nC\n")
    described = describe_counts(run(write_wikihow(tmp_path / "a.csv", rows), tmp_path / "out"))
    assert "Warning: the document of 1 test examples is also in train" in described


def test_requests_that_cannot_work_are_refused_at_once(tmp_path):
    with pytest.raises(UserError, match="at most 1,000"):
        run(SAMPLE, tmp_path, topics=10**8)
    with pytest.raises(UserError, match="image lacks the weights"):
        preprocess(
            dataset="wikihow", input="a", output="b", coreference="neural", beam_flags=["--runner=Dataflow"]
        )


def test_a_folders_name_is_not_a_pattern(tmp_path):
    folder = shutil.copytree(SAMPLE, tmp_path / "data [2026] *")
    shutil.copytree(SAMPLE, tmp_path / "data (2026] b")
    assert run(folder, tmp_path / "out").manifest["counts"]["read"] == 28
    with pytest.raises(UserError, match="for a pattern"):
        run(folder, tmp_path / "ou*")


@pytest.mark.parametrize(("name", "message"), [("a.xls", r"must end in \.csv"), ("b.csv", "does not exist")])
def test_input_that_is_not_data_is_refused(tmp_path, name, message):
    (tmp_path / "a.xls").touch()
    with pytest.raises(UserError, match=message):
        run(tmp_path / name, tmp_path / "out")


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        (
            "--runner=DataflowRunner",
            "needs --project, --region, --temp_location, --sdk_container_image, --output in",
        ),
        ("--runner=Steam", "Unexpected pipeline runner"),
        ("--no_wait_until_finish", "press Ctrl-C"),
        ("--limt=3", "neither hopgraph nor Beam"),
        ("--runner=Dask", "drops"),
        ("second.csv", "give --input their folder"),
    ],
)
def test_bad_beam_options_are_refused_before_any_work(tmp_path, flag, message):
    with pytest.raises(UserError, match=message):
        preprocess(dataset="wikihow", input=str(SAMPLE), output=str(tmp_path / "out"), beam_flags=[flag])
    assert not (tmp_path / "out").exists()


def test_damaged_and_newer_shards_are_refused(shards, tmp_path):
    out = shutil.copytree(shards, tmp_path / "out")
    (out / "dev/00000.parquet").write_bytes((out / "test/00000.parquet").read_bytes())
    with pytest.raises(UserError, match=r"dev/00000\.parquet is damaged"):
        rows_of(out, "dev")
    (out / "manifest.json").write_text('{"format_version": 5}')
    with pytest.raises(UserError, match="Upgrade hopgraph"):
        ShardFolder(str(out))


@pytest.mark.parametrize(("limit", "expected"), [(4, [0, 5, 10, 15]), (1, [0]), (99, list(range(20)))])
def test_a_limit_on_reading_spreads_over_the_split(shards, limit, expected):
    everything = rows_of(shards)
    limited = read_rows(ShardFolder(str(shards)).shards("train"), limit=limit)
    assert [everything.index(row) for row in limited] == expected


def test_a_small_input_is_cut_for_the_workers_in_its_order_and_progress_counts_records(tmp_path, capsys):
    decisions = ["yes", "no"] * 49 + ["maybe"] * 2
    records = [
        {
            "id": n,
            "question": "Is it so?",
            "document": f"It is {n}.",
            "answer": "So.",
            "decision": decision,
            "split": "train",
        }
        for n, decision in enumerate(decisions)
    ]
    (tmp_path / "a.json").write_text(json.dumps(records))
    folder = quick_preprocess(dataset="custom", input=tmp_path / "a.json", output=tmp_path / "out")
    assert {shard.rows for shard in folder.shards("train")} == {8, 9}
    assert [row["id"] for row in rows_of(folder.path)] == list(map(str, range(100)))
    assert re.search(r"annotating: 100%.* 100/100 .* records/s", capsys.readouterr().err)
    # The trainer takes shards with no "maybe" for rule-labelled. It must judge whole chunks, and not pieces.
    assert TrainingData(folder.shards("train"), frozenset(), []).ids_by_preference()[1] == []
