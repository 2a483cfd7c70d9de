"""Downloading each data set from a local stand-in server, and then preprocessing what was downloaded."""

import io
import json
import zipfile
from collections import Counter
from urllib.parse import urlsplit

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import SAMPLE, evaluate, hopgraph, python, read_json_lines, rows_of
from support.multihop import musique_question, question
from support.raw import quick_preprocess

from hopgraph.model.data.splits import TrainingData
from hopgraph.model.gmqs import decision
from hopgraph.pipeline.datasets import DATASETS
from hopgraph.pipeline.sharding import staging
from hopgraph.pipeline.shards import ShardFolder
from hopgraph.pipeline.sources.hotpotqa import split_by_name

# Runs `hopgraph download` with the host of every URL replaced by the stand-in's.
DOWNLOAD = """
import dataclasses, os, re, sys
from hopgraph.cli import main
from hopgraph.pipeline.datasets import DATASETS
for name, dataset in DATASETS.items():
    moved = [re.sub("https://[^/]+", os.environ["HF_ENDPOINT"], address) for address in dataset.addresses]
    DATASETS[name] = dataclasses.replace(dataset, addresses=moved)
main(["download", *sys.argv[1:]])
"""
FINDINGS = {"yes": "It significantly rose.", "no": "It did not change.", "maybe": "Only some had it."}


@pytest.fixture
def download(hub, tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HOME", str(tmp_path / "home"))
    monkeypatch.delenv("HF_TOKEN", raising=False)
    return lambda name, folder: python("-c", DOWNLOAD, name, "--output", folder)


def paths_of(name):
    dataset = DATASETS[name]
    paths = [f"/datasets/{dataset.hub_repository}/resolve/main/{file}" for file in dataset.hub_files]
    return paths + [
        urlsplit(address)._replace(scheme="", netloc="").geturl() for address in dataset.addresses
    ]


def shards_of(name, raw, limit=None):
    quick_preprocess(dataset=name, input=str(raw), output=str(raw / "../shards"), limit=limit)
    return raw.parent / "shards"


def test_each_files_name_gives_its_split():
    for name in ("2wiki", "hotpotqa", "musique"):
        files = DATASETS[name].hub_files or DATASETS[name].unzipped
        assert {split_by_name(file.replace("/", "-")) for file in files} == {"train", "dev"}


@pytest.mark.parametrize(("name", "files"), [("musique", 2), ("pubmedqa", 3)])
def test_a_data_set_arrives_whole_or_the_message_says_what_to_get(name, files, hub, download, tmp_path):
    served, folder = {path: path.encode() for path in paths_of(name)}, tmp_path / "raw"
    hub.files.update(list(served.items())[:-1])
    failed = download(name, folder)
    assert (failed.returncode, folder.exists(), "Traceback" in failed.stderr) == (1, False, False)
    assert all(wanted in failed.stderr for wanted in (*served, f"put them in {folder}"))

    hub.files.update(served)
    if name == "pubmedqa":  # a link to an empty folder on another disk
        (tmp_path / "disk").mkdir()
        folder.symlink_to(tmp_path / "disk")
    assert download(name, folder).returncode == 0
    assert sorted(path.read_text() for path in folder.iterdir()) == sorted(served)
    assert len(served) == files
    assert "holds files already" in download(name, folder).stderr


def test_the_sample_is_copied_out_but_not_over_a_users_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    hopgraph("download", "sample")
    records = tmp_path / "sample/tutorial/records.csv"
    assert records.read_bytes() == (SAMPLE / "tutorial/records.csv").read_bytes()
    records.write_text("edited")
    with pytest.raises(SystemExit, match="holds files already"):
        hopgraph("download", "sample")
    assert records.read_text() == "edited"


def test_wikihow_names_its_files_and_their_place(tmp_path):
    with pytest.raises(SystemExit, match=rf"wikihowAll\.csv.*all_test\.txt.*put them in {tmp_path}"):
        hopgraph("download", "wikihow", "--output", tmp_path)


def abstracts(first_id, decisions):
    records = [
        {
            "pubid": id,
            "question": "Does tea help?",
            "context": {"contexts": [FINDINGS[label]]},
            "long_answer": "So it is.",
            "final_decision": label,
        }
        for id, label in enumerate(decisions, start=first_id)
    ]
    pq.write_table(pa.Table.from_pylist(records), file := io.BytesIO())
    return file.getvalue()


@pytest.mark.parametrize("limit", [None, 4, 30])
def test_pubmedqa_is_tested_on_its_official_ids_and_learns_maybe(
    hub, download, tmp_path, monkeypatch, capsys, limit
):
    """PubMedQA and the limits at 1/200 scale. As in the real data, PQA-A is first, 93% yes, never maybe."""
    monkeypatch.setattr(staging, "CHUNK_SIZE", 10)
    monkeypatch.setattr(decision, "_MAX_EXAMPLES", 100)
    monkeypatch.setattr(decision, "_MIN_OTHERS", 20)
    artificial = abstracts(1_000, (["yes"] * 13 + ["no"]) * 75)
    labelled = abstracts(0, ["yes", "maybe", "no", "yes"] * 5)
    test_ids = json.dumps(dict.fromkeys(map(str, range(10)), "yes")).encode()
    hub.files.update(zip(paths_of("pubmedqa"), (artificial, labelled, test_ids), strict=True))
    assert download("pubmedqa", tmp_path / "raw").returncode == 0
    shards = shards_of("pubmedqa", tmp_path / "raw", limit)
    assert [row["id"] for row in rows_of(shards, "test")] == list(map(str, range(10)))

    kept = {split: [int(row["id"]) for row in rows_of(shards, split)] for split in ("train", "dev")}
    assert sorted(id for id in kept["train"] + kept["dev"] if id < 1_000) == list(range(10, 20))
    experts = sorted(id for id in kept["train"] if id < 1_000)
    assert not limit or len(kept["train"]) == max(limit, len(experts))

    data = TrainingData.read([ShardFolder(str(shards))], 1)
    calibrating, others = map(list, decision.rows_to_fit(data))
    assert sorted(int(row["id"]) for row in calibrating) == experts
    counts = Counter(row["decision"] for row in others)
    assert limit or counts == {"yes": 10, "no": 10}
    hopgraph(
        "train",
        "--model",
        "gmqs-ext",
        "--preset",
        "tiny",
        "--max-steps",
        1,
        "--dev-examples",
        1,
        "--data",
        shards,
        "--output",
        tmp_path / "run",
    )
    metrics, _ = evaluate(shards, tmp_path / "test", "--run", tmp_path / "run")
    assert metrics["accuracy"] >= 70
    for text in (capsys.readouterr().out, (tmp_path / "test" / "report.html").read_text()):
        assert "Split: the official test ids" in text


def test_pubmedqa_without_its_ids_says_that_its_split_is_not_the_official_one(tmp_path):
    (raw := tmp_path / "raw").mkdir()
    (raw / "all.parquet").write_bytes(abstracts(0, ["yes"] * 40))
    metrics, _ = evaluate(shards_of("pubmedqa", raw), tmp_path / "test", "--baseline", "lead3")
    assert "not the official one" in metrics["split_method"]


def test_2wikis_aliases_count_after_a_download(hub, download, tmp_path):
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        for split in ("train", "dev", "test"):
            records = [question(len(split)) | {"answer_id": "Q1"}]
            archive.writestr(f"data_ids/{split}.json", json.dumps(records))
            archive.writestr(f"__MACOSX/data_ids/._{split}.json", "?")
        archive.writestr(
            "data_ids/id_aliases.json", '{"Q_id": "Q1", "aliases": ["Old Town"], "demonyms": []}'
        )
    hub.files[paths_of("2wiki")[0]] = file.getvalue()
    raw = tmp_path / "raw"
    assert download("2wiki", raw).returncode == 0
    assert sorted(path.name for path in raw.iterdir()) == ["dev.json", "id_aliases.json", "train.json"]
    assert [row["aliases"] for row in rows_of(shards_of("2wiki", raw), "dev")] == [["Old Town"]]


def test_musiques_predictions_are_in_the_gold_files_order_with_its_rejects(tmp_path, monkeypatch):
    monkeypatch.setattr(staging, "CHUNK_SIZE", 2)
    gold = [musique_question(number) for number in (9, 3, 7, 1, 8, 2, 5)]
    for place in (0, 3):
        gold[place]["question"] = ""
    (raw := tmp_path / "raw").mkdir()
    for split, records in {"train": [musique_question(20)], "dev": gold}.items():
        (raw / f"{split}.jsonl").write_text("".join(f"{json.dumps(record)}\n" for record in records))
    metrics, _ = evaluate(shards_of("musique", raw), tmp_path / "dev", "--baseline", "title-links")
    predicted = read_json_lines(tmp_path / "dev" / "musique_predictions.jsonl")
    assert ([line["id"] for line in predicted], metrics["rejected"]) == ([record["id"] for record in gold], 2)
